//! Queued: the node has work, and no ticket.

use crate::{
    api::own::wait::WaitReason,
    node::{
        facts::{Facts, ticket::Admission},
        step::{Step, TicketStep},
    },
};

pub(super) fn applies(facts: &Facts<'_>) -> bool {
    !matches!(facts.admission, Admission::Admitted(_))
}

pub(super) fn step<'a>(facts: &Facts<'a>) -> Step<'a> {
    if facts.admission == Admission::MustRequeue {
        return Step { ticket: TicketStep::GiveBack, ..Step::hold() };
    }
    let closed_gate = facts.gates.start.as_ref().or(facts.gates.compartment.as_ref());
    Step::wait(closed_gate.cloned().unwrap_or(WaitReason::Budget.into()))
}
