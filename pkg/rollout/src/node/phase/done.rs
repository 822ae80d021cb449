//! Done: every package has reached its goal.

use crate::node::{facts::Facts, step::Step};

pub(super) fn applies(facts: &Facts<'_>) -> bool {
    // An unbound pod here is a former owner's late one, and must not make a finished node unfinished.
    let has_running_pod = facts.pods.iter().any(|pod| pod.is_live() && pod.bound);
    facts.tasks.is_empty() && !facts.is_cut_off && !has_running_pod
}

pub(super) fn step<'a>(_: &Facts<'a>) -> Step<'a> {
    Step::release()
}
