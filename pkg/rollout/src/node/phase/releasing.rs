//! Releasing: the node's last stage has just ended. It gives up its cordon and its ticket.

use crate::node::{facts::Facts, step::Step};

pub(super) fn applies(facts: &Facts<'_>) -> bool {
    facts.has_just_finished()
}

pub(super) fn step<'a>(_: &Facts<'a>) -> Step<'a> {
    Step::release()
}
