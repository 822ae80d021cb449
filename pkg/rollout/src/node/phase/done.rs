//! Done: every package reached its goal earlier, or the rollout has no more use for the node.

use crate::node::{facts::Facts, step::Step};

pub(super) fn applies(facts: &Facts<'_>) -> bool {
    facts.is_finished() && !facts.has_just_finished()
}

pub(super) fn step<'a>(_: &Facts<'a>) -> Step<'a> {
    Step::release()
}
