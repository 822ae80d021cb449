//! Rollouts work on a node one after another, by priority and then by name.

use super::facts::Facts;
use crate::api::own::wait::{Wait, WaitReason};

pub(super) fn gate(facts: &Facts<'_>) -> Option<Wait> {
    // A slot's holder finishes, or an earlier rollout could wait for that very slot for ever.
    let earlier = facts.earlier_rollout.filter(|_| !facts.has_slot)?;
    Some(WaitReason::EarlierRollout { rollout: earlier.into() }.into())
}
