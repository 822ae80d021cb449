//! No node starts in a compartment that failed batches have halted.

use super::facts::Facts;
use crate::api::own::wait::{Wait, WaitReason};

pub(super) fn gate(facts: &Facts<'_>) -> Option<Wait> {
    let compartment = facts.rollout.ledger()?.compartments.get(facts.rollout.compartment_of(&facts.node.labels))?;
    compartment.state.should_stop.then(|| WaitReason::Halted.into())
}
