//! Paused: the node has a ticket, and a `rollout` gate is closed. It keeps what it has and starts nothing.

use crate::node::{facts::Facts, step::Step};

pub(super) fn applies(facts: &Facts<'_>) -> bool {
    facts.gates.rollout.is_some()
}

pub(super) fn step<'a>(_: &Facts<'a>) -> Step<'a> {
    Step::hold()
}
