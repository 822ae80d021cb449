//! For `IdleFirst`: counts the pods of a node that is due, and taints one that is busy so that it empties.
//!
//! No replica caches the cluster's pods, so each due node's are listed now and then from the API server's cache.
//! A count may be old. The drain's own first look is what keeps a busy node from being taken.

use std::time::Duration;

use shoal_runtime::Answer;

use super::{
    catch_up::Task,
    facts::drain::{CountedLoad, Polling, drain_rules, is_protected, live_reads},
};
use crate::{
    api::own::{record::Record, report::MOST_NAMES, rollout_policy::Order},
    changes::draft::Draft,
    observe::situation::Situation,
    rules::{eviction::Verdict, load::Load, resident::Resident},
    syntax::time::remaining,
};

const SHORTEST_PERIOD: Duration = Duration::from_secs(5);
/// So a rollout of any size makes at most 20 such lists a second.
const PERIOD_A_NODE: Duration = Duration::from_millis(50);

/// Takes in the list that the last pass asked for, if it did.
pub(super) fn load(situation: &Situation<'_>, record: &Record, tasks: &[Task<'_>], polling: &mut Polling) -> Load {
    let rollout = situation.rollout.name;
    if !takes_idle_first(situation) || record.is_at_work() || !tasks.iter().any(Task::is_disruptive) {
        return Load::NoMatter;
    }
    let node = situation.node_name();
    let query = live_reads(situation.cx, node).pods;
    let view = situation.cx.view;
    if let Some(answer) = view.answer(node, &query).or_else(|| view.answer(node, &query.cached())) {
        polling.loads.insert(rollout.into(), CountedLoad { at: situation.now(), load: count(situation, answer) });
    }
    polling.loads.get(rollout).map_or(Load::Uncounted, |counted| counted.load.clone())
}

fn takes_idle_first(situation: &Situation<'_>) -> bool {
    situation.rollout.rollout_policy().is_some_and(|policy| policy.order == Order::IdleFirst)
}

fn count(situation: &Situation<'_>, answer: &Answer) -> Load {
    // It goes last, and its drain says what is wrong.
    let Ok(mut pods) = answer.items::<Resident>() else { return Load::Free { evictions: u32::MAX } };
    pods.retain(|pod| !pod.has_ended());

    let rules = drain_rules(situation);
    let evictions =
        pods.iter().filter(|pod| matches!(rules.judge(pod), Verdict::Evict | Verdict::Blocks(_))).count() as u32;
    let protected = pods.iter().filter(|pod| is_protected(situation, pod)).take(MOST_NAMES);
    let protected: Vec<_> = protected.map(|pod| pod.id().to_string()).collect();
    if protected.is_empty() { Load::Free { evictions } } else { Load::Busy { evictions, protected } }
}

/// `load` is that of a node which is due, and [`Load::NoMatter`] for any other.
pub(super) fn keep_counting(situation: &Situation<'_>, load: &Load, polling: &mut Polling, draft: &mut Draft<'_>) {
    let rollout = situation.rollout;
    if *load == Load::NoMatter {
        polling.loads.remove(rollout.name);
        return;
    }
    let nodes = rollout.status.compartment_statuses.values().map(|status| status.matched).fold(0, u32::saturating_add);
    let period = (PERIOD_A_NODE * nodes).max(SHORTEST_PERIOD);
    match polling.loads.get(rollout.name).and_then(|counted| remaining(counted.at, period, situation.now())) {
        Some(left) => draft.look_again_in(left),
        None => draft.asks.push(live_reads(situation.cx, situation.node_name()).pods.cached()),
    }
}

/// The taint outlasts the pods that caused it, until the cordon takes its place. Or the node would fill again.
pub(super) fn wants_taint(situation: &Situation<'_>, load: &Load, record: &Record) -> bool {
    let is_about_to_start = record.open_ticket().is_some_and(|held| !held.started) && !record.cordon;
    match load {
        Load::Busy { .. } => true,
        Load::Uncounted | Load::Free { .. } => situation.node.is_due(),
        Load::NoMatter => situation.node.is_due() && is_about_to_start && takes_idle_first(situation),
    }
}
