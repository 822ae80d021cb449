//! Starts one node's failed stages and timed-out drain over.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions},
};
use serde_json::{Value, json};

use crate::{
    api::peer::{
        node_keys::NodeKeys,
        state::{Entries, State, Status},
    },
    lookup::{
        error::{Error, failed},
        target::StoredRollout,
    },
    observe::{
        node::ObservedNode,
        stage_pod::{Progress, StagePod},
    },
};

/// Returns whether the node had anything to start over.
pub(super) async fn on_node(
    client: &Client,
    namespace: &str,
    rollout: &StoredRollout,
    node: Node,
) -> Result<bool, Error> {
    let name = node.name_any();
    let patched_node = forget_failures(client, rollout, node).await?;
    if rollout.kind.dialect().limits_attempts {
        return Ok(patched_node);
    }
    let deleted_pods = delete_failing_pods(client, namespace, rollout, &name).await?;
    Ok(patched_node || deleted_pods)
}

/// Returns whether the Node had a failure on it.
async fn forget_failures(client: &Client, rollout: &StoredRollout, mut node: Node) -> Result<bool, Error> {
    let nodes = Api::<Node>::all(client.clone());
    let name = node.name_any();
    loop {
        let annotations = annotation_changes(rollout, &ObservedNode::of(&json!(node)));
        if annotations.is_empty() {
            return Ok(false);
        }
        let patch = json!({"metadata": {"resourceVersion": node.resource_version(), "annotations": annotations}});
        match nodes.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await {
            Ok(_) => return Ok(true),
            Err(kube::Error::Api(status)) if status.is_conflict() => {
                node = nodes.get(&name).await.map_err(failed(format!("read node {name}")))?;
            }
            Err(error) => return Err(failed(format!("patch node {name}"))(error)),
        }
    }
}

/// The planner starts a spent stage over once its entry stops saying `erroring`, and a drain that
/// timed out once its start is forgotten. A null removes an annotation.
fn annotation_changes(rollout: &StoredRollout, node: &ObservedNode) -> BTreeMap<String, Value> {
    let keys = NodeKeys::new(rollout.kind, rollout.name());
    let mut changes = BTreeMap::new();

    if let Some(Ok(stored)) = node.states.get(&keys.state) {
        let entries = with_spent_stages_reopened(stored.clone(), node, rollout.name());
        if entries != *stored {
            changes.insert(keys.state, json!(serde_json::to_string(&entries).ok()));
        }
    }

    let is_erroring = node.labels.get(&keys.status).is_some_and(|status| Status::parse(status) == Status::Erroring);
    if is_erroring && node.annotations.contains_key(&keys.drain_start) {
        changes.insert(keys.drain_start, Value::Null);
    }
    changes
}

fn with_spent_stages_reopened(mut entries: Entries, node: &ObservedNode, rollout: &str) -> Entries {
    let Some(record) = node.records.get(rollout) else { return entries };
    for entry in entries.values_mut() {
        let is_spent = record.run(&entry.name).is_some_and(|run| run.spent.is_some());
        if is_spent && entry.state == State::Erroring {
            entry.state = State::InProgress;
        }
    }
    entries
}

/// A Skyhook's pod retries for ever, but up to five minutes apart. A new one starts at once.
/// Returns whether there was such a pod.
async fn delete_failing_pods(
    client: &Client,
    namespace: &str,
    rollout: &StoredRollout,
    node: &str,
) -> Result<bool, Error> {
    let pods = Api::<Pod>::namespaced(client.clone(), namespace);
    let on_node = ListParams::default()
        .labels(&format!("{}={}", rollout.kind.key("name"), rollout.name()))
        .fields(&format!("spec.nodeName={node}"));
    let mut failing = pods.list(&on_node).await.map_err(failed("list pods"))?.items;
    failing.retain(is_failing);

    for pod in &failing {
        let name = pod.name_any();
        let by_uid = DeleteParams::default().preconditions(Preconditions { uid: pod.uid(), resource_version: None });
        pods.delete(&name, &by_uid).await.map_err(failed(format!("delete pod {name}")))?;
    }
    Ok(!failing.is_empty())
}

/// An interrupt's pod never counts: it also looks like a failure while its node reboots.
fn is_failing(pod: &Pod) -> bool {
    let pod = StagePod::of(&json!(pod));
    matches!(pod.progress, Progress::Failing(_) | Progress::Stuck(_)) && !pod.is_interrupt()
}
