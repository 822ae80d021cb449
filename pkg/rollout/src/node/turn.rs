//! One rollout's turn on one node: facts, phase, step.

use super::{
    apply,
    catch_up::{CaughtUp, Reboot, catch_up},
    facts::{self, Facts, Surroundings, drain::Polling},
    health::{self, Work},
    idle, journal, leftovers,
    phase::Phase,
    pull,
    show::{self, status::Conclusion},
    step::TicketStep,
    summary::{Claim, Summary},
    unreadable,
};
use crate::{
    api::{own::report::Flag, peer::state::Entries},
    changes::{
        draft::Draft,
        node_state::{DrainState, NodeState},
    },
    handover::prefix,
    observe::situation::Situation,
    rules::load::Load,
};

/// `earlier_rollout` is the first before this one that is unfinished on the node.
pub(super) fn take<'a>(
    situation: &Situation<'a>,
    earlier_rollout: Option<&'a str>,
    polling: &mut Polling,
    draft: &mut Draft<'a>,
) -> Summary<'a> {
    if situation.node.newer_records.iter().any(|rollout| rollout == situation.rollout.name) {
        return unreadable::newer_record(situation, draft);
    }
    let at_work = is_at_work(situation, draft);
    let summary = if at_work || concerns_idle_node(situation) {
        match prefix::entries(situation.rollout, situation.node.value()) {
            Ok(entries) => work(situation, &Before { at_work, entries, earlier_rollout }, polling, draft),
            Err(refusal) => {
                let summary = Summary {
                    selected: situation.selected,
                    skipped: situation.skipped,
                    active: at_work,
                    ..Summary::default()
                };
                unreadable::entries(situation, summary, refusal, draft)
            }
        }
    } else {
        Summary { skipped: situation.skipped, ..Summary::default() }
    };

    let is_through_with_node = !situation.selected || (situation.rollout.deleting && summary.done);
    if let Some(config_map) = situation.config_map.filter(|_| is_through_with_node) {
        draft.writes.push(config_map.delete());
    }
    if is_written_off(situation, &summary) { written_off(summary) } else { summary }
}

/// Whether the node is down, and the rollout has no more use for it.
fn is_written_off(situation: &Situation<'_>, summary: &Summary<'_>) -> bool {
    // A deletion gives the node a while, so that it can still remove its keys after an uninstall's reboot.
    let holds_only_deletion = situation.rollout.deleting
        && summary.phase == Some(Phase::Verifying)
        && show::health::until_overdue(situation).is_none();
    situation.node.down_since.is_some() && (!situation.selected || holds_only_deletion)
}

/// Such a node holds nothing back. Its cordon and its pods wait for its return, and count again then.
fn written_off(mut summary: Summary<'_>) -> Summary<'_> {
    summary.flags.retain(|flag| *flag != Flag::Uncleaned);
    Summary { active: false, working: false, claim: None, ..summary }
}

/// Whether the node counts against the budget. A pod does until it is gone, and a Job while it is live.
fn is_at_work(situation: &Situation<'_>, draft: &Draft<'_>) -> bool {
    situation.stored.is_some_and(|record| record.is_at_work())
        || draft.names_cordon_holder(situation)
        || situation.pods.iter().any(|pod| pod.is_live() || !pod.is_job)
}

fn concerns_idle_node(situation: &Situation<'_>) -> bool {
    let has_record_to_clean = situation.rollout.deleting && situation.stored.is_some();
    situation.selected || has_record_to_clean || !situation.pods.is_empty() || !situation.tickets.is_empty()
}

/// How the turn finds the node.
struct Before<'a> {
    at_work: bool,
    entries: Option<&'a Entries>,
    earlier_rollout: Option<&'a str>,
}

fn work<'a>(
    situation: &Situation<'a>,
    before: &Before<'a>,
    polling: &mut Polling,
    draft: &mut Draft<'a>,
) -> Summary<'a> {
    let Before { at_work, entries, earlier_rollout } = *before;
    prefix::move_keys(situation.rollout, &situation.node, &mut draft.edit);
    let CaughtUp { mut state, tasks, settled, reboot, withheld, mut flags } =
        catch_up(situation, load(situation, entries, draft), draft);
    let unfinished: Vec<_> = tasks.reachable.iter().map(|task| task.name).collect();
    let work = if unfinished.is_empty() && tasks.cut_off.is_none() { Work::Over } else { Work::Left };
    health::judge(situation, work, &mut state, polling, draft);
    let is_only_ill = !at_work && state.record.has_fallen_ill();
    let at_work = at_work || is_only_ill;
    let load = idle::load(situation, &state.record, &tasks.reachable, polling);
    let images = pull::images(situation, &tasks.reachable);
    pull::follow(situation, &images, &mut state.record, draft);
    let owes_pull = pull::is_owed(&state.record, &images);

    let around = Surroundings { draft, polling, earlier_rollout, at_work, load: &load, owes_pull };
    let facts = facts::gather(situation, state, tasks, &around);

    let phase = Phase::of(&facts);
    let step = phase.step(&facts);

    let wants_cordon = facts.needs_cordon() && step.ticket == TicketStep::Want && !owes_pull;
    let wants_slots = wants_cordon && facts.gates.rollout.is_none();
    let is_due = phase == Phase::Queued && facts.gates.leave_it_due();
    let load = if is_due { load } else { Load::NoMatter };
    let awaits_its_wave = facts.awaits_its_wave();
    let Facts { mut state, gates, .. } = facts;
    flags.extend(apply::apply(situation, &gates, &step, &mut state, polling, draft));

    if step.pull {
        pull::keep_pulling(situation, &images, draft);
    }
    idle::keep_counting(situation, &load, polling, draft);
    draft.is_due |= idle::wants_taint(situation, &load, &state.record);
    withheld.restore(&unfinished, &mut state);
    journal::keep(situation, entries, phase, &mut state);
    if let Some(left) = show::health::until_overdue(situation).filter(|_| at_work) {
        draft.look_again_in(left);
    }

    let conclusion = Conclusion {
        was_at_work: at_work,
        is_only_ill,
        awaits_its_wave,
        is_due,
        load,
        stored_entries: entries,
        phase,
        step: &step,
        gates: &gates,
        state: &state,
        settled,
        flags,
        claim: show::status::claim(situation, &state, draft).map(|claim| Claim { wanted: wants_slots, ..claim }),
    };
    let summary = show::status::summarize(situation, conclusion);
    store(situation, state, reboot, summary, draft)
}

/// Puts the state into the Node's write. Returns the summary, with what only that can tell.
fn store<'a>(
    situation: &Situation<'a>,
    mut state: NodeState,
    reboot: Reboot,
    mut summary: Summary<'a>,
    draft: &mut Draft<'a>,
) -> Summary<'a> {
    if situation.rollout.deleting && summary.done {
        leftovers::settle_waivers(&mut state);
    }
    show::keys::store_entries(situation, &state, summary.entries, reboot, draft);
    let is_cleaned = leftovers::clean_up(situation, &state, &mut summary, draft);
    if !is_cleaned {
        show::keys::store(situation, state, &mut summary, draft);
    }
    summary
}

fn load(situation: &Situation<'_>, entries: Option<&Entries>, draft: &Draft<'_>) -> NodeState {
    NodeState {
        entries: entries.cloned().unwrap_or_default(),
        record: situation.stored.cloned().unwrap_or_default(),
        drain: DrainState::read(&draft.edit, &situation.rollout.keys),
    }
}
