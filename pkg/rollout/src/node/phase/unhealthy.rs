//! Unhealthy: the node stopped being Ready soon after its work. It counts against the budget again, so that
//! a package that kills nodes stops itself.

use crate::node::{
    facts::Facts,
    step::{BatchStep, Step, TicketStep},
};

pub(super) fn applies(facts: &Facts<'_>) -> bool {
    facts.state.record.has_fallen_ill()
}

pub(super) fn step<'a>(_: &Facts<'a>) -> Step<'a> {
    Step { ticket: TicketStep::GiveBack, batch: BatchStep::GoOnWithout, ..Step::hold() }
}
