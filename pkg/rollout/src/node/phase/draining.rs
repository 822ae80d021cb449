//! Draining: a pod is due that needs the node empty, and no live read shows it so. Other stages go on.

use crate::node::{
    decide::{drain, stages::Next},
    facts::{Facts, drain::Look},
    step::{DrainStep, Step},
};

pub(super) fn applies(facts: &Facts<'_>) -> bool {
    facts.needs_cordon() && facts.drain.look != Look::Empty && Next::of(facts).needs_drain()
}

pub(super) fn step<'a>(facts: &Facts<'a>) -> Step<'a> {
    let step = Next::of(facts).without_drain().into_step();
    let draining = drain::go_on(facts);
    Step { wait: draining.polling.found.clone().or(step.wait), drain: Some(DrainStep::GoOn(draining.into())), ..step }
}
