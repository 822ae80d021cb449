//! The `ignore` label keeps every rollout off a node.

use super::facts::Facts;
use crate::api::own::wait::{Wait, WaitReason};

pub(super) fn gate(facts: &Facts<'_>) -> Option<Wait> {
    facts.node.is_ignored().then(|| WaitReason::Ignored.into())
}
