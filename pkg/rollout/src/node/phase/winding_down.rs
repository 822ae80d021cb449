//! WindingDown: nothing is left to do, but a pod that the spec no longer asks for has yet to end.

use crate::node::{facts::Facts, step::Step};

pub(super) fn applies(facts: &Facts<'_>) -> bool {
    facts.tasks.is_empty()
}

pub(super) fn step<'a>(_: &Facts<'a>) -> Step<'a> {
    Step::release()
}
