//! No scheduler places stage pods, so this gate stands in for its check of taints.

use k8s_openapi::api::core::v1::Taint;

use super::facts::Facts;
use crate::{
    api::{
        own::wait::{Wait, WaitReason},
        peer::node_keys::{ABSENCE_TAINTS, CORDON_TAINT},
    },
    syntax::toleration::tolerates,
};

pub(super) fn gate(facts: &Facts<'_>) -> Option<Wait> {
    let taint = facts.taints.iter().find(|taint| !is_tolerated(facts, taint))?;
    let since = taint.time_added.as_ref().map(|time| time.0);
    Some(Wait::from(WaitReason::Taint { key: taint.key.clone() }).since(since))
}

fn is_tolerated(facts: &Facts<'_>, taint: &Taint) -> bool {
    let is_from_own_reboot = facts.at_work && ABSENCE_TAINTS.contains(&taint.key.as_str());
    // It keeps no pod off a node, and autoscalers set it routinely.
    let is_only_preference = taint.effect == "PreferNoSchedule";
    taint.key == CORDON_TAINT
        || is_only_preference
        || is_from_own_reboot
        || facts.settings.is_runtime_taint(taint)
        || facts.spec.additional_tolerations.iter().any(|toleration| tolerates(toleration, taint))
}
