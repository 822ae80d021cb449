//! Lists a node's pods for the policy's pod rules. No replica caches the cluster's pods, so each look is a live read.

use std::{collections::BTreeSet, time::Duration};

use crate::{
    api::own::rollout_policy::Health,
    changes::draft::Draft,
    node::facts::drain::{Polling, live_reads},
    observe::situation::Situation,
    rules::{health, resident::Resident},
    syntax::time::remaining,
};

/// It only spaces the reads of a list that cannot be decoded.
const BASELINE_POLL: Duration = Duration::from_secs(2);

/// The rules that a pod matches now, before any is evicted. `None` until the list is there.
pub(super) fn before(
    situation: &Situation<'_>,
    rules: &Health,
    polling: &mut Polling,
    draft: &mut Draft<'_>,
) -> Option<BTreeSet<String>> {
    list(situation, BASELINE_POLL, polling, draft).map(|pods| health::pods_before(rules, &pods))
}

/// The list that this pass has, if any. It sees to it that the next comes `poll` after the last.
pub(super) fn list(
    situation: &Situation<'_>,
    poll: Duration,
    polling: &mut Polling,
    draft: &mut Draft<'_>,
) -> Option<Vec<Resident>> {
    let query = live_reads(situation.cx, situation.node_name()).pods;
    let answer = situation.cx.view.answer(situation.node_name(), &query);
    if answer.is_some() {
        polling.last_health_read = Some(situation.now());
    }

    match polling.last_health_read.and_then(|last| remaining(last, poll, situation.now())) {
        Some(left) => draft.look_again_in(left),
        None if draft.asks.contains(&query) => {}
        None => draft.asks.push(query),
    }
    answer?.items().ok()
}
