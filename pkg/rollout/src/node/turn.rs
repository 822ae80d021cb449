//! One rollout's turn on one node: facts, phase, step.

use super::{
    apply, catch_up,
    facts::{self, drain::Polling},
    leftovers,
    phase::Phase,
    show::{self, status::Conclusion},
    step::TicketStep,
    summary::{Claim, Summary},
    unreadable,
};
use crate::{
    api::peer::state::Entries,
    changes::{
        draft::Draft,
        node_state::{DrainState, NodeState},
    },
    handover::prefix,
    observe::situation::Situation,
};

/// `earlier_rollout` is the first before this one that is unfinished on the node.
pub(super) fn take<'a>(
    situation: &Situation<'a>,
    earlier_rollout: Option<&'a str>,
    polling: &mut Polling,
    draft: &mut Draft<'a>,
) -> Summary<'a> {
    let mut summary =
        Summary { selected: situation.selected, active: is_at_work(situation, draft), ..Summary::default() };
    if situation.node.newer_records.iter().any(|rollout| rollout == situation.rollout.name) {
        return unreadable::newer_record(situation, draft);
    }
    if summary.active || concerns_idle_node(situation) {
        summary = match prefix::entries(situation.rollout, situation.node.value()) {
            Ok(entries) => work(situation, Summary { entries, ..summary }, earlier_rollout, polling, draft),
            Err(refusal) => unreadable::entries(situation, summary, refusal, draft),
        };
    }
    let is_through_with_node = !situation.selected || (situation.rollout.deleting && summary.done);
    if let Some(config_map) = situation.config_map.filter(|_| is_through_with_node) {
        draft.writes.push(config_map.delete());
    }
    summary
}

/// Whether the node counts against the budget. A pod does until it is gone, and a Job while it is live.
fn is_at_work(situation: &Situation<'_>, draft: &Draft<'_>) -> bool {
    situation.stored.is_some_and(|record| record.is_at_work())
        || draft.names_cordon_holder(situation)
        || situation.pods.iter().any(|pod| pod.is_live() || !pod.is_job)
}

fn concerns_idle_node(situation: &Situation<'_>) -> bool {
    let rollout = situation.rollout;
    let is_offered_ticket =
        || rollout.ledger().is_some_and(|ledger| ledger.ticket_for(situation.node_name()).count() > 0);
    let has_record_to_clean = rollout.deleting && situation.stored.is_some();
    situation.selected || has_record_to_clean || !situation.pods.is_empty() || is_offered_ticket()
}

/// `before` has what was known before the turn: whether the node is at work, and its stored entries.
fn work<'a>(
    situation: &Situation<'a>,
    before: Summary<'a>,
    earlier_rollout: Option<&'a str>,
    polling: &mut Polling,
    draft: &mut Draft<'a>,
) -> Summary<'a> {
    prefix::move_keys(situation.rollout, &situation.node, &mut draft.edit);
    let caught_up = catch_up::catch_up(situation, load(situation, before.entries, draft), draft);
    let surroundings = facts::Surroundings { draft, polling, earlier_rollout, at_work: before.active };
    let facts = facts::gather(situation, caught_up.state, caught_up.tasks, &surroundings);

    let phase = Phase::of(&facts);
    let step = phase.step(&facts);

    let wants_slots = facts.needs_cordon() && step.ticket == TicketStep::Want && facts.gates.rollout.is_none();
    let facts::Facts { mut state, gates, .. } = facts;
    let mut flags = caught_up.flags;
    flags.extend(apply::apply(situation, &gates, &step, &mut state, polling, draft));
    let claim = show::status::claim(situation, &state, draft).map(|claim| Claim { wanted: wants_slots, ..claim });

    let before = Summary { flags, claim, settled: caught_up.settled, ..before };
    let mut summary =
        show::status::conclude(situation, before, &Conclusion { phase, step: &step, gates: &gates, state: &state });
    let is_leaving = situation.rollout.deleting && summary.done;
    if is_leaving {
        leftovers::settle_waivers(&mut state);
    }
    show::keys::store_entries(situation, &state, summary.entries, caught_up.reboot, draft);
    if leftovers::clean_up(situation, &state, &mut summary, draft) {
        return summary;
    }
    show::keys::store(situation, state, &mut summary, draft);
    summary
}

fn load(situation: &Situation<'_>, entries: Option<&Entries>, draft: &Draft<'_>) -> NodeState {
    NodeState {
        entries: entries.cloned().unwrap_or_default(),
        record: situation.stored.cloned().unwrap_or_default(),
        drain: DrainState::read(&draft.edit, &situation.rollout.keys),
    }
}
