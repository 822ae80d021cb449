//! Failed: a stage or the drain has failed for good. The node keeps its ticket, and what can still go on does.

use super::{draining, running};
use crate::node::{
    decide::{drain, trouble},
    facts::Facts,
    step::Step,
};

pub(super) fn applies(facts: &Facts<'_>) -> bool {
    let failing = trouble::failing(facts.spec, facts.dialect, &facts.state, &facts.pods);
    let stage_has_failed = failing.is_some_and(|failing| failing.is_for_good && !failing.is_rebooting);
    stage_has_failed || drain::timed_out(facts.spec, &facts.state.drain, facts.now).is_some()
}

pub(super) fn step<'a>(facts: &Facts<'a>) -> Step<'a> {
    if draining::applies(facts) { draining::step(facts) } else { running::step(facts) }
}
