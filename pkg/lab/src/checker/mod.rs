//! The invariant checker. It sees only watches of Nodes and pods, and shares no logic with shoal.

mod facts;
mod host;
mod log;
mod replay;
mod rules;
mod verdict;

use std::sync::Arc;

use anyhow::{Result, ensure};
use k8s_openapi::{
    api::core::v1::{Container, Pod, PodSpec},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use self::{facts::Facts, log::Log};
pub use self::{
    rules::Rules,
    verdict::{Run, Verdict, Violation},
};
use crate::{
    api::{self, Api},
    wait::eventually,
};

const NODES: &str = "/api/v1/nodes";
const PODS: &str = "/api/v1/pods";

type Watch = AbortOnDropHandle<Result<()>>;

pub struct Checker {
    api: Api,
    log: Arc<Mutex<Log>>,
    watches: [Watch; 2],
}

impl Checker {
    pub async fn start(api: Api) -> Result<Self> {
        let log = Arc::new(Mutex::new(Log::default()));
        let nodes = watch(&api, NODES, Facts::of_node, log.clone()).await?;
        let pods = watch(&api, PODS, Facts::of_pod, log.clone()).await?;
        Ok(Self { api, log, watches: [nodes, pods] })
    }

    /// How many nodes show a rollout as complete, as far as the watch has got.
    pub fn complete(&self, rollout: &str) -> usize {
        self.log.lock().nodes().filter(|node| node.complete.contains_key(rollout)).count()
    }

    /// How many nodes are cordoned, as far as the watch has got.
    pub fn cordoned(&self) -> usize {
        self.log.lock().nodes().filter(|node| node.unschedulable).count()
    }

    /// Judges all that has happened up to now.
    pub async fn verdict(&self, rules: &Rules) -> Result<Verdict> {
        let now = self.catch_up().await?;
        let sightings = self.log.lock().up_to(now);
        Ok(replay::judge(&sightings, rules))
    }

    /// One watch may be behind the other. A marker pod fixes a version that both must have reached.
    async fn catch_up(&self) -> Result<u64> {
        let marker = self.api.create(&marker_pod()).await?;
        let nodes = self.api.list(NODES).await?;
        eventually("the checker's watches to catch up", async || {
            ensure!(self.watches.iter().all(|watch| !watch.is_finished()), "a watch lost events");
            let log = self.log.lock();
            ensure!(log.is_present(&marker), "the pod watch is behind");
            ensure!(log.has_seen_nodes(&nodes), "the node watch is behind");
            Ok(())
        })
        .await?;
        self.api.delete(&api::path(&marker)).await?;
        Ok(api::version(&marker))
    }
}

async fn watch(api: &Api, path: &str, read: fn(&Value) -> Option<Facts>, log: Arc<Mutex<Log>>) -> Result<Watch> {
    let watch = api.follow(path, move |deleted, object| {
        if deleted {
            log.lock().note_deletion(&object);
        } else {
            let facts = read(&object);
            log.lock().note(&object, facts);
        }
    });
    Ok(AbortOnDropHandle::new(tokio::spawn(watch.await?)))
}

/// A pod that reaches no node.
fn marker_pod() -> Value {
    let metadata = ObjectMeta {
        name: Some(format!("checker-{:x}", fastrand::u64(..))),
        namespace: Some("default".into()),
        ..ObjectMeta::default()
    };
    let container = Container { name: "marker".into(), image: Some("marker".into()), ..Container::default() };
    let spec = PodSpec { scheduler_name: Some("none".into()), containers: vec![container], ..PodSpec::default() };
    json!(Pod { metadata, spec: Some(spec), status: None })
}
