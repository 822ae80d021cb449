//! A node's status and wait, and its part in its batch, after its step.

use k8s_openapi::jiff::Timestamp;
use shoal_runtime::Item;

use crate::{
    api::{
        own::{
            report::Flag,
            wait::{Particulars, Wait, WaitReason},
        },
        peer::state::Status,
    },
    changes::{draft::Draft, node_state::NodeState},
    node::{
        decide::{
            drain,
            trouble::{self, Failing},
        },
        facts::{Gates, ticket::holds_cordon},
        phase::Phase,
        step::{Step, TicketStep},
        summary::{Claim, Summary},
    },
    observe::situation::Situation,
};

/// What a turn came to.
pub(crate) struct Conclusion<'c> {
    pub phase: Phase,
    pub step: &'c Step<'c>,
    pub gates: &'c Gates,
    /// With the step applied.
    pub state: &'c NodeState,
}

/// What has gone wrong on a node.
struct Trouble {
    /// When the drain that has run out of time began.
    drain_timed_out: Option<Timestamp>,
    failing: Option<Failing>,
}

impl Trouble {
    fn of(situation: &Situation<'_>, state: &NodeState) -> Self {
        let rollout = situation.rollout;
        let pods: Vec<_> = situation.pods.iter().map(Item::value).collect();
        let is_admitted = state.record.open_ticket().is_some();
        Self {
            drain_timed_out: drain::timed_out(rollout.spec, &state.drain, situation.now()).filter(|_| is_admitted),
            failing: trouble::failing(rollout.spec, rollout.dialect(), state, &pods),
        }
    }

    fn is_erroring(&self) -> bool {
        self.drain_timed_out.is_some() || self.failing.as_ref().is_some_and(|failing| failing.is_for_good)
    }

    /// Its batch waits for it no longer.
    fn ends_its_part(&self) -> bool {
        let may_be_rebooting = self.failing.as_ref().is_some_and(|failing| failing.is_rebooting);
        self.drain_timed_out.is_some() || (self.is_erroring() && !may_be_rebooting)
    }
}

/// Fills in the rest of `summary`, which has what was known before the step.
pub(crate) fn conclude<'a>(situation: &Situation<'a>, mut summary: Summary<'a>, turn: &Conclusion<'_>) -> Summary<'a> {
    let Conclusion { phase, step, gates, state } = *turn;
    let trouble = Trouble::of(situation, state);
    summary.phase = Some(phase);
    summary.done = phase == Phase::Done;
    summary.status = status(situation, turn, &trouble);
    summary.blockers.clone_from(&state.drain.blockers);

    let is_getting_on = gates.proceed.is_empty() && !trouble.ends_its_part();
    summary.working = summary.active && (summary.done || is_getting_on);
    // A ticket that this pass takes or declines must be in a report before the node asks again.
    let ticket_is_settled = state.record.ticket.as_ref() == situation.stored.and_then(|record| record.ticket.as_ref());
    let asks_for_ticket = step.ticket == TicketStep::Want && phase == Phase::Queued && gates.start.is_none();
    summary.eligible = asks_for_ticket && !summary.active && ticket_is_settled;
    summary.deferred = summary.eligible && summary.entries.is_none() && is_admitted_soon(situation, gates);

    summary.wait = (!summary.done).then(|| wait(turn, trouble));
    summary.flags.extend(gates.proceed.iter().chain(&summary.wait).filter_map(|wait| flag(&wait.reason)));
    if state.record.rejected.is_some() {
        summary.flags.push(Flag::PodRejected);
    }
    summary
}

/// A new node that is about to be admitted is spared a write that says `waiting`.
fn is_admitted_soon(situation: &Situation<'_>, gates: &Gates) -> bool {
    let rollout = situation.rollout;
    let is_new = !situation.node.annotations.contains_key(&rollout.keys.status);
    is_new && gates.rollout.is_none() && rollout.ledger().is_some_and(|ledger| !ledger.queueing)
}

/// The status that the peer would give it.
fn status(situation: &Situation<'_>, turn: &Conclusion<'_>, trouble: &Trouble) -> Status {
    let rollout = situation.rollout;
    let is_done = turn.phase == Phase::Done;
    let all_are_complete = is_done && rollout.ledger().is_some_and(|ledger| ledger.complete.is_some());
    if rollout.intent.paused {
        Status::Paused
    } else if rollout.intent.disabled && !all_are_complete {
        Status::Disabled
    } else if is_done {
        Status::Complete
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
fn wait(turn: &Conclusion<'_>, trouble: Trouble) -> Wait {
    let Conclusion { step, gates, state, .. } = *turn;
    let closed_gate = gates.rollout.as_ref().or(gates.proceed.first());
    closed_gate
        .cloned()
        .or_else(|| trouble.drain_timed_out.map(|since| Wait::from(WaitReason::DrainTimedOut).since(Some(since))))
        .or_else(|| trouble.failing.map(|failing| failing.wait))
        .or_else(|| trouble::stuck(state))
        .or_else(|| rejected(state))
        .or_else(|| drain_blocked(state))
        .or_else(|| drain_error(state))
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
        _ => None,
    }
}

/// The claim by which the node's stored ticket keeps the slots that it has.
pub(crate) fn claim(situation: &Situation<'_>, state: &NodeState, draft: &Draft<'_>) -> Option<Claim> {
    let held = situation.stored_ticket()?;
    let is_ours = held.drained || holds_cordon(situation, state, draft);
    Some(Claim { id: held.claim(), wanted: false, disrupted: situation.node.unschedulable && is_ours })
}
