//! Draining: a pod is due that needs the node empty, and no live read shows it so. Other stages go on.

use crate::node::{
    decide::{drain, stages::Next},
    facts::{Facts, drain::Look},
    step::{CordonStep, DrainStep, Step},
};

pub(super) fn applies(facts: &Facts<'_>) -> bool {
    facts.needs_cordon() && facts.drain.look != Look::Empty && Next::of(facts).needs_drain()
}

pub(super) fn step<'a>(facts: &Facts<'a>) -> Step<'a> {
    // That look is moments away, and the write that follows it can begin the other stages too.
    let step = if awaits_first_look(facts) {
        Step { cordon: CordonStep::On, ..Step::hold() }
    } else {
        Next::of(facts).without_drain().into_step()
    };
    let draining = drain::go_on(facts);
    Step { wait: draining.polling.found.clone().or(step.wait), drain: Some(DrainStep::GoOn(draining.into())), ..step }
}

fn awaits_first_look(facts: &Facts<'_>) -> bool {
    let has_started = facts.state.record.open_ticket().is_some_and(|held| held.started);
    let has_tried =
        facts.drain.polling.looks > 0 || facts.drain.has_failures || facts.state.record.drain_error.is_some();
    facts.drain.look == Look::Unread && !has_tried && !has_started && facts.state.record.runs().next().is_none()
}
