//! Interrupting: a reboot or a restart of services is under way. Nothing starts beside it.

use crate::node::{decide::stages::Next, facts::Facts, step::Step};

pub(super) fn applies(facts: &Facts<'_>) -> bool {
    facts.is_interrupting()
}

pub(super) fn step<'a>(facts: &Facts<'a>) -> Step<'a> {
    Next::of(facts).into_step()
}
