//! A node's status and wait, and its part in its batch, after its step.

use k8s_openapi::jiff::Timestamp;
use shoal_runtime::Item;

use super::health;
use crate::{
    api::{
        own::{
            report::Flag,
            wait::{Particulars, Wait, WaitReason},
        },
        peer::{
            node_keys::ABSENCE_TAINTS,
            state::{Entries, Status},
        },
    },
    changes::{draft::Draft, node_state::NodeState},
    node::{
        decide::{
            drain,
            trouble::{self, Failing},
        },
        facts::{Gates, ticket::holds_cordon},
        phase::Phase,
        step::{BatchStep, Step, TicketStep},
        summary::{Claim, Summary},
    },
    observe::situation::Situation,
    rules::load::Load,
};

/// What a turn came to.
pub(crate) struct Conclusion<'c, 'a> {
    /// The node counted against the budget when the turn began.
    pub was_at_work: bool,
    /// That was only because it had fallen ill.
    pub is_only_ill: bool,
    /// See [`Facts::awaits_its_wave`](crate::node::facts::Facts::awaits_its_wave).
    pub awaits_its_wave: bool,
    /// See [`Summary::is_due`].
    pub is_due: bool,
    pub load: Load,
    /// The entries that the Node has now.
    pub stored_entries: Option<&'a Entries>,
    pub phase: Phase,
    pub step: &'c Step<'a>,
    pub gates: &'c Gates,
    /// With the step applied.
    pub state: &'c NodeState,
    /// Packages that are finished and have no pod.
    pub settled: Vec<&'a str>,
    /// Those that catching up and applying have raised.
    pub flags: Vec<Flag>,
    pub claim: Option<Claim>,
}

/// What has gone wrong on a node.
struct Trouble {
    /// When the drain that has run out of time began.
    drain_timed_out: Option<Timestamp>,
    failing: Option<Failing>,
    /// By its policy, and it has not recovered.
    has_failed: bool,
}

impl Trouble {
    fn of(situation: &Situation<'_>, state: &NodeState) -> Self {
        let rollout = situation.rollout;
        let pods: Vec<_> = situation.pods.iter().map(Item::value).collect();
        let is_admitted = state.record.open_ticket().is_some();
        Self {
            drain_timed_out: drain::timed_out(rollout.spec, &state.drain, situation.now()).filter(|_| is_admitted),
            failing: trouble::failing(rollout.spec, rollout.dialect(), state, &pods),
            has_failed: health::visit(situation, &state.record).is_some_and(|visit| visit.is_failing()),
        }
    }

    fn is_erroring(&self) -> bool {
        let stage_has_failed = self.failing.as_ref().is_some_and(|failing| failing.is_for_good);
        self.drain_timed_out.is_some() || stage_has_failed || self.has_failed
    }

    /// Its batch waits for it no longer.
    fn ends_its_part(&self) -> bool {
        let may_be_rebooting = self.failing.as_ref().is_some_and(|failing| failing.is_rebooting);
        self.drain_timed_out.is_some() || (self.is_erroring() && !may_be_rebooting)
    }
}

pub(crate) fn summarize<'a>(situation: &Situation<'a>, turn: Conclusion<'_, 'a>) -> Summary<'a> {
    let Conclusion { was_at_work, stored_entries, phase, step, gates, state, .. } = turn;
    let trouble = Trouble::of(situation, state);
    let done = phase.is_done();
    let keeps_batch_open = step.batch == BatchStep::KeepOpen && !trouble.ends_its_part();
    let status = status(situation, &turn, &trouble);
    let wait =
        (!done).then(|| health::wait(situation, &state.record).unwrap_or_else(|| wait(situation, &turn, trouble)));

    // A ticket that this pass takes or declines must be in a report before the node asks again.
    let ticket_is_settled = state.record.ticket.as_ref() == situation.stored.and_then(|record| record.ticket.as_ref());
    let asks_for_ticket = phase == Phase::Queued && step.ticket == TicketStep::Want && gates.start.is_none();
    let eligible = asks_for_ticket && !was_at_work && ticket_is_settled;
    let asks_for_wave = phase == Phase::Queued && turn.awaits_its_wave && gates.start.is_none();
    let is_skip = |wait: &Wait| matches!(wait.reason, WaitReason::SkippedNotReady | WaitReason::SkippedCordoned);
    let passed_over = gates.start.as_ref().is_some_and(is_skip);
    let is_kept_off = passed_over || is_kept_off(situation, &turn);
    let is_of_later_wave = gates.start.as_ref().is_some_and(|wait| wait.reason == WaitReason::LaterWave);
    let holds_its_group = situation.selected && !done && !is_kept_off && !is_of_later_wave && !turn.is_only_ill;

    let mut flags = turn.flags;
    flags.extend(gates.proceed.iter().chain(&wait).filter_map(|wait| flag(&wait.reason)));
    if state.record.rejected.is_some() {
        flags.push(Flag::PodRejected);
    }
    Summary {
        // `plan` sets it, for turns that never get here too.
        is_in_ledger: false,
        selected: situation.selected,
        skipped: situation.skipped,
        phase: Some(phase),
        status,
        done,
        // Only writing the keys can tell.
        done_is_unwritten: false,
        active: was_at_work,
        working: was_at_work && (done || keeps_batch_open),
        eligible,
        placed: asks_for_wave && was_at_work && ticket_is_settled,
        is_only_ill: turn.is_only_ill,
        passed_over,
        is_kept_off,
        is_due: turn.is_due,
        load: turn.load,
        holds_its_group,
        carried_over: state
            .record
            .visit
            .as_ref()
            .is_some_and(|visit| visit.carried_over && visit.aim == situation.rollout.aim()),
        wait,
        flags,
        blockers: state.drain.blockers.clone(),
        entries: stored_entries,
        settled: turn.settled,
        claim: turn.claim,
        deferred: eligible && stored_entries.is_none() && is_admitted_soon(situation, gates),
    }
}

/// A node that is only NotReady is not, unless it has been so since its work for an earlier revision.
fn is_kept_off(situation: &Situation<'_>, turn: &Conclusion<'_, '_>) -> bool {
    let keeps_off = |wait: &Wait| match &wait.reason {
        WaitReason::Taint { key } => !ABSENCE_TAINTS.contains(&key.as_str()),
        other => *other == WaitReason::Ignored,
    };
    turn.gates.proceed.iter().any(keeps_off) || (turn.was_at_work && situation.node.down_since.is_some())
}

/// A new node that is about to be admitted is spared a write that says `waiting`.
fn is_admitted_soon(situation: &Situation<'_>, gates: &Gates) -> bool {
    let rollout = situation.rollout;
    let is_new = !situation.node.annotations.contains_key(&rollout.keys.status);
    is_new && gates.rollout.is_none() && rollout.ledger().is_some_and(|ledger| !ledger.queueing)
}

/// The status that the peer would give it.
fn status(situation: &Situation<'_>, turn: &Conclusion<'_, '_>, trouble: &Trouble) -> Status {
    let rollout = situation.rollout;
    let is_done = turn.phase.is_done();
    let all_are_complete = is_done && rollout.ledger().is_some_and(|ledger| ledger.complete.is_some());
    if rollout.intent.paused {
        Status::Paused
    } else if rollout.intent.disabled && !all_are_complete {
        Status::Disabled
    } else if is_done {
        Status::Complete
    } else if turn.state.record.has_fallen_ill() {
        Status::Erroring
    } else if let Some(closed) = turn.gates.proceed.first() {
        // An earlier rollout ends by itself. The other gates need a person.
        if matches!(closed.reason, WaitReason::EarlierRollout { .. }) { Status::Waiting } else { Status::Blocked }
    } else if trouble.is_erroring() {
        Status::Erroring
    } else if turn.state.record.open_ticket().is_some_and(|held| held.started) {
        Status::InProgress
    } else if rollout.policy.is_err() {
        Status::Unknown
    } else {
        Status::Waiting
    }
}

/// Of all that an unfinished node waits for, what a person should hear first.
fn wait(situation: &Situation<'_>, turn: &Conclusion<'_, '_>, trouble: Trouble) -> Wait {
    let Conclusion { step, gates, state, .. } = *turn;
    let closed_gate = gates.rollout.as_ref().or(gates.proceed.first());
    closed_gate
        .cloned()
        .or_else(|| trouble.drain_timed_out.map(|since| Wait::from(WaitReason::DrainTimedOut).since(Some(since))))
        .or_else(|| trouble::refused_by_kubelet(state))
        .or_else(|| trouble.failing.map(|failing| failing.wait))
        .or_else(|| trouble::stuck(state))
        .or_else(|| rejected(state))
        .or_else(|| drain_blocked(state))
        .or_else(|| drain_error(state))
        .or_else(|| lingering_pods(situation, turn.phase))
        .or_else(|| step.wait.clone())
        .or_else(|| running(state))
        .unwrap_or_else(|| between_steps(state))
}

fn rejected(state: &NodeState) -> Option<Wait> {
    Some(WaitReason::PodRejected.with(Particulars::Message(state.record.rejected.clone()?)))
}

fn drain_blocked(state: &NodeState) -> Option<Wait> {
    let reason = WaitReason::DrainBlocked { cause: state.drain.blockers.first()?.reason };
    Some(reason.with(Particulars::Blockers(state.drain.blockers.clone())).since(state.drain.since))
}

fn drain_error(state: &NodeState) -> Option<Wait> {
    let message = state.record.drain_error.as_ref()?.message.clone();
    Some(WaitReason::DrainError.with(Particulars::Message(message)).since(state.drain.since))
}

/// Its own pods keep a node without work from finishing, and one without a ticket from getting another.
fn lingering_pods(situation: &Situation<'_>, phase: Phase) -> Option<Wait> {
    if !matches!(phase, Phase::Queued | Phase::WindingDown) {
        return None;
    }
    let lingering = || situation.pods.iter().filter(|pod| pod.is_live() || !pod.is_job);
    let since = lingering().map(|pod| pod.created).min()?;
    let names = lingering().map(|pod| pod.name.clone()).collect();
    Some(WaitReason::OtherPods.with(Particulars::Pods(names)).since(Some(since)))
}

fn running(state: &NodeState) -> Option<Wait> {
    let (package, run) = state.record.runs().next()?;
    Some(Wait::from(WaitReason::Running { package: package.clone(), stage: run.stage }).since(run.since))
}

/// With a ticket, a node has no other reason to wait than a drain's first live read.
fn between_steps(state: &NodeState) -> Wait {
    match state.record.open_ticket() {
        Some(_) => Wait::from(WaitReason::Draining).since(state.drain.since),
        None => WaitReason::Budget.into(),
    }
}

/// The reasons that a rollout's conditions name nodes for.
fn flag(reason: &WaitReason) -> Option<Flag> {
    match reason {
        WaitReason::Ignored => Some(Flag::Ignored),
        WaitReason::Taint { .. } => Some(Flag::Tainted),
        WaitReason::ProtectedPods => Some(Flag::NonInterruptPods),
        WaitReason::CannotPull { .. } => Some(Flag::ImagePullFailed),
        WaitReason::KubeletRefuses { .. } => Some(Flag::PodRejected),
        _ => None,
    }
}

/// The claim by which the node's stored ticket keeps the slots that it has.
pub(crate) fn claim(situation: &Situation<'_>, state: &NodeState, draft: &Draft<'_>) -> Option<Claim> {
    let held = situation.stored_ticket()?;
    let is_ours = held.drained || holds_cordon(situation, state, draft);
    Some(Claim { id: held.claim(), wanted: false, disrupted: situation.node.unschedulable && is_ours })
}
