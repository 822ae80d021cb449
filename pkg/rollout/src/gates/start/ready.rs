//! A node that is not Ready could run no pod, and would only hold up its batch.

use k8s_openapi::api::core::v1::Taint;

use super::facts::Facts;
use crate::{
    api::{
        own::wait::{Wait, WaitReason},
        peer::node_keys::NOT_READY_TAINT,
    },
    syntax::toleration::tolerates,
};

pub(super) fn gate(facts: &Facts<'_>) -> Option<Wait> {
    let since = facts.node.down_since?;
    // A package may be what the node needs to become Ready.
    let not_ready = Taint { key: NOT_READY_TAINT.into(), effect: "NoSchedule".into(), ..Taint::default() };
    let is_tolerated =
        facts.rollout.spec.additional_tolerations.iter().any(|toleration| tolerates(toleration, &not_ready));
    (!is_tolerated).then(|| Wait::from(WaitReason::NotReady).since(Some(since)))
}
