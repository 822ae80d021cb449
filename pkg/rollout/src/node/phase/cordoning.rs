//! Cordoning: a package will interrupt the host, and the Node does not show a cordon that it may work under.

use crate::{
    api::own::wait::WaitReason,
    node::{
        facts::{Facts, ticket::Admission},
        step::{CordonStep, Step},
    },
};

pub(super) fn applies(facts: &Facts<'_>) -> bool {
    facts.needs_cordon() && (!facts.node.unschedulable || must_come_first(facts).is_some())
}

pub(super) fn step<'a>(facts: &Facts<'a>) -> Step<'a> {
    match must_come_first(facts) {
        Some(reason) => Step::wait(reason),
        None => Step { cordon: CordonStep::On, ..Step::wait(WaitReason::Cordoning) },
    }
}

fn must_come_first(facts: &Facts<'_>) -> Option<WaitReason> {
    match &facts.admission {
        Admission::Admitted(admitted) if admitted.is_stored => {
            // A node that is disrupted already is given its slots whether or not there is room.
            let is_disrupted = facts.holds_cordon || admitted.was_drained;
            let limit = admitted.missing_slot.filter(|_| !is_disrupted)?;
            Some(WaitReason::DisruptionLimit { limit: limit.into() })
        }
        // The ticket is stored first, so that a late write of it can never be the cordon.
        Admission::Admitted(_) | Admission::None | Admission::MustRequeue => Some(WaitReason::Cordoning),
    }
}
