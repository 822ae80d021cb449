//! The invariant checker. It sees only watches of Nodes and pods, and shares no logic with shoal.

mod judge;

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

pub use self::judge::{Rules, Run, Verdict, Violation};
use crate::{
    api::{self, Api, items, text},
    eventually,
    fleet::{StagePod, WORKLOAD_LABEL, variable},
};

#[derive(Clone, Debug, Default, PartialEq)]
struct NodeFacts {
    unschedulable: bool,
    boot_id: String,
    /// The rollouts whose `cordon_` annotation it has.
    cordons: Vec<String>,
    /// By rollout, for those that it shows as complete: package, version and last stage.
    complete: BTreeMap<String, Vec<[String; 3]>>,
    has_state: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Facts {
    Node(NodeFacts),
    Stage { purpose: StagePod, succeeded: bool, order: String },
    Workload { node: String },
}

/// One change that the watches showed.
#[derive(Clone, Debug)]
struct Sighting {
    /// Nodes and pods share one etcd, so versions put both in one order.
    version: u64,
    at: Instant,
    name: String,
    uid: String,
    /// `None` once it is deleted.
    facts: Option<Facts>,
}

fn node_facts(node: &Value) -> Option<Facts> {
    let annotations = node["metadata"]["annotations"].as_object().into_iter().flatten();
    let own: Vec<_> =
        annotations.filter_map(|(key, value)| Some((key.split_once(".nvidia.com/")?.1, text(value)))).collect();
    let named =
        |prefix: &'static str| own.iter().filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, *value)));
    let complete = named("status_").filter(|(_, status)| *status == "complete").map(|(rollout, _)| {
        let state = named("nodeState_")
            .find(|(name, _)| *name == rollout)
            .and_then(|(_, state)| serde_json::from_str(state).ok());
        let entries: BTreeMap<String, Value> = state.unwrap_or_default();
        let entries = entries.values().filter(|entry| entry["state"] == "complete");
        (
            rollout.into(),
            entries.map(|entry| ["name", "version", "stage"].map(|field| text(&entry[field]).into())).collect(),
        )
    });
    Some(Facts::Node(NodeFacts {
        unschedulable: node["spec"]["unschedulable"] == true,
        boot_id: text(&node["status"]["nodeInfo"]["bootID"]).into(),
        cordons: named("cordon_").map(|(rollout, _)| rollout.into()).collect(),
        complete: complete.collect(),
        has_state: named("nodeState_").next().is_some(),
    }))
}

/// `None` for a pod that is on no node, or is neither a package's nor a workload.
fn pod_facts(pod: &Value) -> Option<Facts> {
    let node = pod["spec"]["nodeName"].as_str()?;
    if !pod["metadata"]["labels"][WORKLOAD_LABEL].is_null() {
        return Some(Facts::Workload { node: node.into() });
    }
    let last = items(&pod["status"]["initContainerStatuses"]).last();
    let succeeded = last.is_some_and(|last| last["state"]["terminated"]["exitCode"] == 0);
    Some(Facts::Stage { purpose: StagePod::of(pod)?, succeeded, order: variable(pod, "SKYHOOK_NODE_ORDER").into() })
}

#[derive(Default)]
struct Log {
    sightings: Vec<Sighting>,
    /// By UID, for objects that exist.
    present: BTreeMap<String, Option<Facts>>,
}

pub struct Checker {
    api: Api,
    log: Arc<Mutex<Log>>,
    watches: Vec<AbortOnDropHandle<Result<()>>>,
}

type Reader = fn(&Value) -> Option<Facts>;
const WATCHED: [(&str, Reader); 2] = [("/api/v1/nodes", node_facts), ("/api/v1/pods", pod_facts)];

impl Checker {
    pub async fn start(api: Api) -> Result<Self> {
        let (log, mut watches) = (Arc::new(Mutex::new(Log::default())), Vec::new());
        for (path, read) in WATCHED {
            let log = log.clone();
            let watch = api.follow(path, move |deleted, object| {
                let (uid, facts) = (text(&object["metadata"]["uid"]).to_owned(), read(&object).filter(|_| !deleted));
                let mut log = log.lock();
                let before =
                    if deleted { log.present.remove(&uid) } else { log.present.insert(uid.clone(), facts.clone()) };
                if before.flatten() != facts {
                    let (version, name) = (api::version(&object), api::name(&object).into());
                    log.sightings.push(Sighting { version, at: Instant::now(), name, uid, facts });
                }
            });
            watches.push(AbortOnDropHandle::new(tokio::spawn(watch.await?)));
        }
        Ok(Self { api, log, watches })
    }

    /// How many nodes show a rollout as complete, as far as the watch has got.
    pub fn complete(&self, rollout: &str) -> usize {
        let log = self.log.lock();
        log.present
            .values()
            .filter(|facts| matches!(facts, Some(Facts::Node(node)) if node.complete.contains_key(rollout)))
            .count()
    }

    /// How many nodes are cordoned, as far as the watch has got.
    pub fn cordoned(&self) -> usize {
        self.log
            .lock()
            .present
            .values()
            .filter(|facts| matches!(facts, Some(Facts::Node(node)) if node.unschedulable))
            .count()
    }

    /// Judges all that has happened up to now.
    pub async fn verdict(&self, rules: &Rules) -> Result<Verdict> {
        // One watch may be behind the other. A marker pod fixes a point that both must have reached.
        let marker = format!("checker-{:x}", fastrand::u64(..));
        let pod = serde_json::json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": marker, "namespace": "default"},
            "spec": {"schedulerName": "none", "containers": [{"name": "marker", "image": "marker"}]},
        });
        let pod = self.api.create(&pod).await?;
        let upto = api::version(&pod);
        let nodes = self.api.list(WATCHED[0].0).await?;
        eventually("the checker's watches to catch up", async || {
            ensure!(self.watches.iter().all(|watch| !watch.is_finished()), "a watch lost events");
            let log = self.log.lock();
            ensure!(log.present.contains_key(text(&pod["metadata"]["uid"])), "the pod watch is behind");
            let latest: BTreeMap<_, _> = log.sightings.iter().map(|one| (one.uid.as_str(), one.version)).collect();
            let seen = |node: &Value| {
                let uid = text(&node["metadata"]["uid"]);
                log.present.get(uid) == Some(&node_facts(node))
                    || latest.get(uid).is_some_and(|version| *version >= api::version(node))
            };
            ensure!(nodes.iter().all(seen), "the node watch is behind");
            Ok(())
        })
        .await?;
        self.api.delete(&api::path(&pod)).await?;
        let mut sightings: Vec<_> =
            self.log.lock().sightings.iter().filter(|one| one.version <= upto).cloned().collect();
        sightings.sort_by_key(|one| one.version);
        Ok(judge::judge(&sightings, rules))
    }
}
