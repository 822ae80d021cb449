//! Blocked: a `proceed` gate is closed. The node starts no stage, and lets another have an unused ticket.

use crate::node::{
    facts::Facts,
    step::{BatchStep, CordonStep, Step, TicketStep},
};

pub(super) fn applies(facts: &Facts<'_>) -> bool {
    !facts.gates.proceed.is_empty()
}

pub(super) fn step<'a>(facts: &Facts<'a>) -> Step<'a> {
    // Work that has begun keeps its cordon, and with it the ticket.
    let cordon = if facts.tasks.is_empty() { CordonStep::Release } else { CordonStep::AsItIs };
    Step { ticket: TicketStep::GiveBack, cordon, batch: BatchStep::GoOnWithout, ..Step::hold() }
}
