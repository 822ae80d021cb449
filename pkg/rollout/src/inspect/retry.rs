//! Orders to a rollout. Each says what it changed, or why it changed nothing.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams, Preconditions},
};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Error, Progress, Target, failed, object_name, progress};
use crate::{
    api::peer::{
        kind::Kind,
        node_keys::NodeKeys,
        state::{State, Status},
        status::BatchState,
    },
    observe::{
        node::ObservedNode,
        stage_pod::{self, StagePod},
    },
};

const PATIENCE: Duration = Duration::from_secs(30);

/// What [`retry`] has set going.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Retried {
    /// The nodes whose failed stage or drain starts over.
    pub nodes: Vec<String>,
    /// The compartments whose halt is cleared.
    pub cleared: Vec<String>,
    /// The compartments that stay halted, because only one node was retried.
    pub halted: Vec<String>,
}

fn objects(client: &Client, kind: Kind) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &kind.resource())
}

fn is_set(kind: Kind, object: &Value, switch: &str) -> bool {
    object["metadata"]["annotations"][kind.key(switch)] == "true"
}

/// Pauses or resumes a rollout. Returns what that means, as a sentence.
pub async fn set_paused(client: &Client, target: &Target, paused: bool) -> Result<String, Error> {
    let ((kind, object), name) = (target.find(client).await?, &target.name);
    let changes = is_set(kind, &object, "pause") != paused;
    if changes {
        let patch = json!({"metadata": {"annotations": {kind.key("pause"): paused.then_some("true")}}});
        objects(client, kind)
            .patch(name, &PatchParams::default(), &Patch::Merge(patch))
            .await
            .map_err(failed(format!("patch {name}")))?;
    }
    let notices = Progress::new(kind, object.clone(), &[]).map(|progress| progress.notices).unwrap_or_default();
    let what = match (paused, changes) {
        (true, false) => "was paused already",
        (true, true) if kind.dialect().pause_stops_pods => "is paused. Its running pods are stopped, and cordons stay",
        (true, true) => "is paused. Its running pods finish, and cordons stay",
        (false, true) => "is resumed",
        (false, false) => "was not paused",
    };
    let but = match () {
        () if paused => String::new(),
        () if is_set(kind, &object, "disable") => {
            format!(". It is disabled: remove its {} annotation", kind.key("disable"))
        }
        () if notices.iter().any(|one| one.kind == "Stopped") => format!(". It is halted: run `shoal retry {name}`"),
        () => notices
            .iter()
            .find(|one| one.blocks())
            .map(|one| format!(". Nothing will run: {}", one.message))
            .unwrap_or_default(),
    };
    Ok(format!("{kind} {name} {what}{but}"))
}

/// Starts failed stages over, on one node or on all. For all, it also clears a halt, and waits until
/// the coordinator has taken that in. If nothing would run, the error says why.
pub async fn retry(client: &Client, namespace: &str, target: &Target, node: Option<&str>) -> Result<Retried, Error> {
    let ((kind, object), name) = (target.find(client).await?, &target.name);
    let refuse = |why: String| Err(Error::Refused(format!("nothing will run: {why}")));
    let now =
        async || progress(client, namespace, Some(target)).await?.pop().ok_or_else(|| Error::NotFound(name.clone()));
    let before = now().await?;
    if is_set(kind, &object, "pause") {
        return refuse(format!("{name} is paused; run `shoal resume {name}` first"));
    } else if is_set(kind, &object, "disable") {
        return refuse(format!("{name} is disabled; remove its {} annotation first", kind.key("disable")));
    } else if let Some(notice) = before.notices.iter().find(|notice| notice.blocks()) {
        return refuse(notice.message.clone());
    }

    let (nodes, keys) = (Api::<Node>::all(client.clone()), NodeKeys::new(kind, name));
    let params = match node {
        Some(node) => {
            ListParams::default().fields(&format!("metadata.name={}", object_name(node).map_err(Error::Refused)?))
        }
        None => ListParams::default().labels(&format!("{}={}", keys.status, Status::Erroring)),
    };
    let listed = nodes.list(&params).await.map_err(failed("list nodes"))?;
    if let Some(node) = node.filter(|_| listed.items.is_empty()) {
        return Err(Error::NotFound(format!("node named {node}")));
    }
    let mut retried = Retried { nodes: Vec::new(), cleared: Vec::new(), halted: halted(&before) };
    for one in listed {
        let node = one.name_any();
        if restart_on_node(&nodes, name, &keys, one).await?
            | delete_failing_pods(client, namespace, kind, name, &node).await?
        {
            retried.nodes.push(node);
        }
    }
    if node.is_none() {
        retried.cleared = std::mem::take(&mut retried.halted);
        clear_halts(client, kind, name, &retried.cleared, now).await?;
    }
    match node {
        _ if !retried.nodes.is_empty() || !retried.cleared.is_empty() => Ok(retried),
        Some(node) => refuse(format!("{node} has no stage of {name} that has given up; see `shoal explain {node}`")),
        None if before.finished => refuse(format!("{name} is complete")),
        None => {
            let groups = before.unfinished.iter().map(|group| format!("; {} node(s): {}", group.count, group.reason));
            refuse(format!("{name} is not halted, and no stage has given up{}", groups.collect::<String>()))
        }
    }
}

fn halted(progress: &Progress) -> Vec<String> {
    progress.compartments.iter().filter(|one| one.halted && !progress.finished).map(|one| one.name.clone()).collect()
}

/// The planner starts a spent stage over once its entry stops saying `erroring`, and a drain that
/// timed out once its start is forgotten.
async fn restart_on_node(nodes: &Api<Node>, rollout: &str, keys: &NodeKeys, mut node: Node) -> Result<bool, Error> {
    let name = node.name_any();
    loop {
        let (version, info) = (node.resource_version(), ObservedNode::of(&json!(node)));
        let is_spent = |package: &str| {
            info.records.get(rollout).and_then(|one| one.run(package)).is_some_and(|run| run.spent.is_some())
        };
        let stored = info.states.get(&keys.state).and_then(|state| state.clone().ok()).unwrap_or_default();
        let mut entries = stored.clone();
        let spent = entries.values_mut().filter(|entry| entry.state == State::Erroring && is_spent(&entry.name));
        spent.for_each(|entry| entry.state = State::InProgress);
        let mut annotations = serde_json::Map::new();
        if entries != stored {
            annotations.insert(keys.state.clone(), serde_json::to_string(&entries).ok().into());
        }
        let erroring = info.labels.get(&keys.status).is_some_and(|status| Status::parse(status) == Status::Erroring);
        if erroring && info.annotations.contains_key(&keys.drain_start) {
            annotations.insert(keys.drain_start.clone(), Value::Null);
        }
        if annotations.is_empty() {
            return Ok(false);
        }
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": version, "annotations": annotations}}));
        match nodes.patch(&name, &PatchParams::default(), &patch).await {
            Err(kube::Error::Api(status)) if status.is_conflict() => {}
            patched => return patched.map(|_| true).map_err(failed(format!("patch node {name}"))),
        }
        node = nodes.get(&name).await.map_err(failed(format!("read node {name}")))?;
    }
}

/// A Skyhook's pod retries for ever, but up to five minutes apart. A new one starts at once.
/// An interrupt's pod is left alone: it also looks like this while its node reboots.
async fn delete_failing_pods(
    client: &Client,
    namespace: &str,
    kind: Kind,
    rollout: &str,
    node: &str,
) -> Result<bool, Error> {
    if kind.dialect().limits_attempts {
        return Ok(false);
    }
    let pods = Api::<Pod>::namespaced(client.clone(), namespace);
    let params = ListParams::default()
        .labels(&format!("{}={rollout}", kind.key("name")))
        .fields(&format!("spec.nodeName={node}"));
    let mut any = false;
    for pod in pods.list(&params).await.map_err(failed("list pods"))? {
        let (name, uid, work) = (pod.name_any(), pod.uid(), StagePod::of(&json!(pod)));
        if matches!(work.progress, stage_pod::Progress::Failing(_) | stage_pod::Progress::Stuck(_))
            && !work.is_interrupt()
        {
            let params = DeleteParams::default().preconditions(Preconditions { uid, resource_version: None });
            pods.delete(&name, &params).await.map_err(failed(format!("delete pod {name}")))?;
            any = true;
        }
    }
    Ok(any)
}

/// Writes the reset that the peer's plugin writes, until status has stopped saying `Stopped`.
async fn clear_halts(
    client: &Client,
    kind: Kind,
    name: &str,
    compartments: &[String],
    now: impl AsyncFn() -> Result<Progress, Error>,
) -> Result<(), Error> {
    let fresh = json!({"batchState": {"currentBatch": BatchState::fresh().current_batch}});
    let statuses: Value = compartments.iter().map(|one| (one.clone(), fresh.clone())).collect();
    let (patch, start) = (Patch::Merge(json!({"status": {"compartmentStatuses": statuses}})), Instant::now());
    loop {
        let progress = now().await?;
        let mut waiting =
            progress.compartments.iter().filter(|one| one.halted && compartments.contains(&one.name)).peekable();
        if waiting.peek().is_none() {
            return Ok(());
        } else if start.elapsed() > PATIENCE {
            return Err(Error::Refused(format!(
                "the halt is still there after {PATIENCE:?}; see whether replicas run, with `shoal shards`"
            )));
        } else if waiting.any(|one| one.batch != Some(1)) {
            objects(client, kind)
                .patch_status(name, &PatchParams::default(), &patch)
                .await
                .map_err(failed(format!("patch the status of {name}")))?;
        }
        sleep(Duration::from_millis(200)).await;
    }
}
