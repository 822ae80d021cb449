//! Verifying: the last stage is over, and the node is not Ready. It keeps its cordon and its ticket until it is.

use crate::{
    api::own::wait::{Wait, WaitReason},
    node::{
        facts::{Facts, ticket::Admission},
        step::Step,
    },
};

/// Also for a node that the rollout has no more use for, so it comes before `Done`.
pub(super) fn applies(facts: &Facts<'_>) -> bool {
    let has_ticket = matches!(&facts.admission, Admission::Admitted(admitted) if admitted.is_stored);
    facts.tasks.is_empty() && facts.node.down_since.is_some() && (has_ticket || facts.holds_cordon)
}

pub(super) fn step<'a>(facts: &Facts<'a>) -> Step<'a> {
    Step::wait(Wait::from(WaitReason::NotReady).since(facts.node.down_since))
}
