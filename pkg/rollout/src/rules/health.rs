//! Whether a node whose stages are over is healthy.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::resident::Resident;
use crate::{
    api::own::{
        rollout_policy::{Health, PodRule, Truth},
        visit::Baseline,
        wait::{Particulars, Wait, WaitReason},
    },
    syntax::quantity::Quantity,
};

/// The first listed condition that the node does not meet. `found` gives the node's own.
pub(crate) fn of_conditions(health: &Health, found: impl Fn(&str) -> Option<Truth>) -> Option<Wait> {
    let mut listed = health.conditions.iter().filter(|(condition, _)| *condition != "Ready");
    listed.find_map(|(condition, wanted)| match found(condition) {
        None => Some(WaitReason::ConditionMissing { condition: condition.clone() }.into()),
        Some(truth) if truth == *wanted => None,
        Some(truth) => {
            Some(WaitReason::ConditionUnmet { condition: condition.clone(), status: truth.to_string() }.into())
        }
    })
}

pub(crate) fn allocatable_before<'n>(
    health: &Health,
    found: impl Fn(&str) -> Option<&'n str>,
) -> BTreeMap<String, String> {
    health.allocatable.iter().filter_map(|resource| Some((resource.clone(), found(resource)?.into()))).collect()
}

/// The first listed resource of which the node has less than before.
pub(crate) fn of_allocatable<'n>(
    health: &Health,
    before: &Baseline,
    found: impl Fn(&str) -> Option<&'n str>,
) -> Option<Wait> {
    let amount = |text: &str| Quantity::try_from(Value::from(text)).map_or(0.0, |quantity| quantity.amount);
    health.allocatable.iter().find_map(|resource| {
        let had = before.allocatable.get(resource)?;
        let has = found(resource).unwrap_or("0");
        let reason = WaitReason::AllocatableLow { resource: resource.clone() };
        (amount(has) < amount(had)).then(|| reason.with(Particulars::Message(format!("it has {has}, and had {had}"))))
    })
}

/// The keys of the rules that one of the node's pods matches.
pub(crate) fn pods_before(health: &Health, pods: &[Resident]) -> BTreeSet<String> {
    let matched = health.pods.iter().filter(|rule| pods.iter().any(|pod| matches(rule, pod)));
    matched.map(PodRule::key).collect()
}

/// The rules that bind this node, since it had such a pod before.
pub(crate) fn pod_rules<'h>(health: &'h Health, before: &Baseline) -> Vec<&'h PodRule> {
    health.pods.iter().filter(|rule| before.pods.as_ref().is_some_and(|had| had.contains(&rule.key()))).collect()
}

/// The first of those rules that no Ready pod matches.
pub(crate) fn of_pods(rules: &[&PodRule], pods: &[Resident]) -> Option<Wait> {
    let unmet = rules.iter().find(|rule| !pods.iter().any(|pod| matches(rule, pod) && pod.is_ready()))?;
    Some(WaitReason::PodNotReady { pods: unmet.key() }.into())
}

fn matches(rule: &PodRule, pod: &Resident) -> bool {
    let has_labels = rule.match_labels.iter().all(|(key, value)| pod.labels().get(key) == Some(value));
    pod.namespace() == rule.namespace && has_labels && !pod.has_ended()
}
