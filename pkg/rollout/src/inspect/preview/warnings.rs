//! What a rollout is allowed to do, but its author may not mean.

use std::collections::BTreeSet;

use shoal_runtime::ObjectId;

use crate::{
    api::peer::{policy::Policy, spec::Spec},
    inspect::rehearsal::log::Log,
    lookup::progress::Progress,
};

/// `end` is where the rehearsal left the rollout. `bare_pods` are all those with no controller.
pub(super) fn warnings(
    spec: &Spec,
    policy: Option<&Policy>,
    end: &Progress,
    log: &Log,
    bare_pods: &BTreeSet<ObjectId>,
) -> Vec<String> {
    [
        about_selection(spec, end),
        about_budget(spec, log),
        policy.and_then(about_safety_limit),
        about_evictions(log, bare_pods),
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
