//! What a rollout is allowed to do, but its author may not mean.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;
use shoal_runtime::ObjectId;

use crate::{
    api::peer::{policy::Policy, spec::Spec},
    inspect::rehearsal::log::Log,
    lookup::{
        json::{id_of, items, text},
        progress::Progress,
    },
    rules::{eviction::outlasts_drains, resident::Resident},
};

/// The pods that a drain does badly by.
pub(super) struct Workloads {
    /// Nothing would create these again.
    bare: BTreeSet<ObjectId>,
    /// These tolerate the cordon. Each has its node's name.
    tolerating: BTreeMap<ObjectId, String>,
}

impl Workloads {
    pub fn of(objects: &[Value]) -> Self {
        let pods = || objects.iter().filter(|object| object["kind"] == "Pod");
        let bare = pods().filter(|pod| items(&pod["metadata"]["ownerReferences"]).is_empty());
        let tolerating = pods().filter(|pod| Resident::deserialize(*pod).is_ok_and(|pod| outlasts_drains(&pod)));
        Self {
            bare: bare.map(id_of).collect(),
            tolerating: tolerating.map(|pod| (id_of(pod), text(&pod["spec"]["nodeName"]).into())).collect(),
        }
    }
}

/// `end` is where the rehearsal left the rollout.
pub(super) fn warnings(
    spec: &Spec,
    policy: Option<&Policy>,
    end: &Progress,
    log: &Log,
    workloads: &Workloads,
) -> Vec<String> {
    [
        about_selection(spec, end),
        about_budget(spec, log),
        policy.and_then(about_safety_limit),
        about_evictions(log, &workloads.bare),
        about_tolerations(log, &workloads.tolerating),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn about_selection(spec: &Spec, end: &Progress) -> Option<String> {
    if spec.node_selectors.is_empty() {
        Some("nodeSelectors is empty, so it selects every node, the control plane's too".into())
    } else if end.nodes == 0 {
        Some("nodeSelectors matches no node".into())
    } else {
        None
    }
}

fn about_budget(spec: &Spec, log: &Log) -> Option<String> {
    if spec.interruption_budget.is_set() || spec.has_policy() {
        return None;
    }
    let warning = "there is no interruptionBudget or deploymentPolicy";
    let at_once = log.stages_by_node.len();
    if at_once <= 1 {
        return Some(warning.into());
    }
    let verb = if log.reboots.is_empty() { "start" } else { "reboot" };
    Some(format!("{warning}, so {at_once} nodes may {verb} at once"))
}

fn about_safety_limit(policy: &Policy) -> Option<String> {
    let strategies =
        policy.compartments.iter().map(|compartment| compartment.strategy).chain([policy.default.strategy]);
    let halting =
        strategies.flatten().map(|strategy| strategy.parameters()).filter(|of| of.failure_threshold.is_some());
    let limit = halting.map(|of| of.safety_limit).filter(|limit| *limit < 100).min()?;
    Some(format!(
        "failureThreshold is ignored once {limit}% of a compartment has finished or failed; set safetyLimit: 100 to keep it to the end"
    ))
}

fn about_evictions(log: &Log, bare_pods: &BTreeSet<ObjectId>) -> Option<String> {
    let lost = log.evicted.intersection(bare_pods).count();
    (lost > 0).then(|| format!("{lost} of the evicted pods have no controller, and will not come back"))
}

fn about_tolerations(log: &Log, nodes_by_pod: &BTreeMap<ObjectId, String>) -> Option<String> {
    let staying: Vec<_> = nodes_by_pod.iter().filter(|(_, node)| log.interrupted.contains(*node)).collect();
    let (first, _) = staying.first()?;
    Some(format!(
        "{} pod(s) tolerate the cordon, so no drain can keep them off a node that is interrupted, such as {first}",
        staying.len()
    ))
}
