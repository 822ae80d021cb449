//! The invariant checker. It sees only what a user could, and shares no logic with shoal.

mod facts;
mod health;
mod host;
mod log;
mod members;
mod policy;
mod replay;
mod revision;
mod rules;
#[cfg(test)]
mod story;
mod verdict;
mod waits;
mod window;

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail, ensure};
use k8s_openapi::{
    api::core::v1::{Container, Pod, PodSpec},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
    jiff::Timestamp,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use self::{
    facts::{Facts, Reader},
    log::Log,
};
pub use self::{
    policy::Policy,
    rules::Rules,
    verdict::{Gap, Gate, Run, Verdict, Violation},
    window::Window,
};
use crate::{
    api::{self, Api},
    wait::{eventually, within},
};

const NODES: &str = "/api/v1/nodes";
const PODS: &str = "/api/v1/pods";

const ROLLOUTS: [&str; 2] =
    ["/apis/nodewright.nvidia.com/v1alpha1/nodewrights", "/apis/skyhook.nvidia.com/v1alpha1/skyhooks"];

pub struct Checker {
    api: Api,
    log: Arc<Mutex<Log>>,
    watches: Mutex<Vec<Watch>>,
    /// What questions have brought out.
    unexplained: Mutex<Vec<Violation>>,
}

struct Watch {
    path: &'static str,
    read: Reader,
    task: AbortOnDropHandle<Result<()>>,
}

impl Checker {
    pub async fn start(api: Api) -> Result<Self> {
        let checker = Self { api, log: Arc::default(), watches: Mutex::default(), unexplained: Mutex::default() };
        checker.watch(NODES, Facts::of_node).await?;
        checker.watch(PODS, Facts::of_pod).await?;
        Ok(checker)
    }

    /// Also judges what rollouts say of themselves. Their CRDs must not change from now on.
    pub async fn watch_rollouts(&self) -> Result<()> {
        for path in ROLLOUTS {
            self.watch(path, Facts::of_rollout).await?;
        }
        Ok(())
    }

    async fn watch(&self, path: &'static str, read: Reader) -> Result<()> {
        let log = self.log.clone();
        let watch = self.api.follow(path, move |deleted, object| {
            if deleted {
                log.lock().note_deletion(&object);
            } else {
                let facts = read(&object);
                log.lock().note(&object, facts);
            }
        });
        let task = AbortOnDropHandle::new(tokio::spawn(watch.await?));
        self.watches.lock().push(Watch { path, read, task });
        Ok(())
    }

    /// Judges what `explain` says of a node's wait (I12). An answer can be wrong while things change,
    /// so only one that stays wrong for `patience` goes into the verdict.
    pub async fn question(
        &self,
        rollout: &str,
        node: &str,
        patience: Duration,
        explain: impl AsyncFn() -> Result<Value>,
    ) -> Result<()> {
        let mut violation = None;
        let answered = within(patience, "an explanation", async || {
            violation = None;
            let answer = explain().await?;
            if let Some(Facts::Node(facts)) = Facts::of_node(&self.api.get(&format!("{NODES}/{node}")).await?)
                && let Some(gap) = waits::gap(rollout, &facts, &answer, Timestamp::now())
            {
                violation = Some(Violation::Unexplained { node: node.into(), gap, answer: answer.to_string() });
                bail!("{gap:?}");
            }
            Ok(())
        })
        .await;
        let Some(violation) = violation else { return answered };
        self.unexplained.lock().push(violation);
        Ok(())
    }

    /// How many nodes show a rollout as complete, as far as the watch has got.
    pub fn complete(&self, rollout: &str) -> usize {
        self.log.lock().nodes().filter(|node| node.complete.contains_key(rollout)).count()
    }

    /// How many nodes there are, as far as the watch has got.
    pub fn nodes(&self) -> usize {
        self.log.lock().nodes().count()
    }

    /// How many nodes are cordoned, as far as the watch has got.
    pub fn cordoned(&self) -> usize {
        self.log.lock().nodes().filter(|node| node.unschedulable).count()
    }

    /// Judges all that has happened up to now.
    pub async fn verdict(&self, rules: &Rules) -> Result<Verdict> {
        let now = self.catch_up().await?;
        let sightings = self.log.lock().up_to(now);
        let mut verdict = replay::judge(&sightings, rules);
        verdict.violations.extend_from_slice(&self.unexplained.lock());
        Ok(verdict)
    }

    /// One watch may be behind another. A marker pod fixes a version that all must have reached.
    async fn catch_up(&self) -> Result<u64> {
        let marker = self.api.create(&marker_pod()).await?;
        self.until_logged(PODS, |log| log.is_present(&marker)).await?;

        let watched: Vec<_> = self.watches.lock().iter().map(|watch| (watch.path, watch.read)).collect();
        for (path, read) in watched.into_iter().filter(|(path, _)| *path != PODS) {
            let objects = self.api.list(path).await?;
            self.until_logged(path, |log| log.has_seen(&objects, read)).await?;
        }
        self.api.delete(&api::path(&marker)).await?;
        Ok(api::version(&marker))
    }

    async fn until_logged(&self, path: &str, has_it: impl Fn(&Log) -> bool) -> Result<()> {
        eventually("the checker's watches to catch up", async || {
            ensure!(self.watches.lock().iter().all(|watch| !watch.task.is_finished()), "a watch lost events");
            ensure!(has_it(&self.log.lock()), "the watch of {path} is behind");
            Ok(())
        })
        .await
    }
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
