//! Blocked: a `proceed` gate is closed. The node starts no stage, and lets another have an unused ticket.

use crate::node::{
    facts::Facts,
    step::{Step, TicketStep},
};

pub(super) fn applies(facts: &Facts<'_>) -> bool {
    !facts.gates.proceed.is_empty()
}

pub(super) fn step<'a>(facts: &Facts<'a>) -> Step<'a> {
    if facts.tasks.is_empty() {
        return Step::release();
    }
    // Work that has begun keeps its cordon, and with it the ticket.
    Step { ticket: TicketStep::GiveBack, ..Step::hold() }
}
