//! Who may start: ends and opens batches, and issues the tickets that the gates allow.
//!
//! The nodes at work are those that the reports call active, plus the tickets that no report has
//! accounted for. That is an upper bound even from old reports, provided that each has seen every
//! ticket issued to its shard, because only a ticket lets work start on a node.

use k8s_openapi::jiff::Timestamp;
use shoal_runtime::Ring;

use super::{
    headcount::NeedsHeadcount,
    intake::Intake,
    tickets::{self, Issuer},
    totals::Totals,
};
use crate::{
    api::{
        own::{
            ledger::{Batch, Compartment, Ledger, Ticket},
            report::Census,
            rollout_policy::Pace,
            wait::{WaitCode, WaitReason},
        },
        peer::{policy::Limits, status::BatchState},
    },
    gates::compartment::{self as gates, Allowance, Coverage, Facts},
    rules::batch,
    settings::RoundSize,
    syntax::time::remaining,
};

/// All that one round of admission goes by, beside the ledger.
pub(crate) struct Round<'a> {
    pub ring: &'a Ring,
    pub ledger_uid: &'a str,
    pub compartments: &'a [(&'a str, Limits)],
    pub totals: &'a Totals<'a>,
    pub coverage: Coverage,
    pub now: Timestamp,
    pub size: RoundSize,
    /// `None` without a policy.
    pub intake: Option<&'a Intake>,
}

impl<'a> Round<'a> {
    fn pace(&self) -> Pace {
        self.intake.map_or(Pace::Batches, |intake| intake.pace)
    }

    fn room_in_wave(&self, ledger: &Ledger) -> Allowance {
        self.intake.map_or(Allowance::Any, |intake| intake.room_left(ledger))
    }

    fn issuer(&self, compartment: &'a str) -> Issuer<'a> {
        let Self { ring, ledger_uid, now, size, intake, .. } = *self;
        Issuer { ring, ledger_uid, compartment, now, size, intake }
    }

    /// A wave's room is shared, so under a policy the compartment whose node is next goes first.
    fn compartments_in_turn(&self) -> Vec<(&'a str, Limits)> {
        let mut compartments = self.compartments.to_vec();
        if self.intake.is_some() && compartments.len() > 1 {
            compartments.sort_by_cached_key(|(name, _)| self.totals.candidates(name).first().copied());
        }
        compartments
    }
}

/// The ledger after the round. It is all or nothing: there is none while a report has yet to account
/// for a ticket, since no count is a bound then, nor while only a headcount is in the way.
pub(crate) fn admit(ledger: &Ledger, round: &Round<'_>) -> Result<Option<Ledger>, NeedsHeadcount> {
    let reports = &round.totals.reports;
    if !tickets::shards_behind(ledger, reports).is_empty() {
        return Ok(None);
    }

    let mut ledger = ledger.clone();
    tickets::retire_accounted(&mut ledger, reports);
    ledger.queueing = false;
    let compartments = round.compartments_in_turn();
    for (name, limits) in &compartments {
        readmit_to(name, *limits, &mut ledger, round)?;
    }
    for (name, limits) in compartments {
        admit_to(name, limits, &mut ledger, round)?;
    }
    Ok(Some(ledger))
}

/// Admits the nodes that count against the budget from an earlier aim. They need room in the wave, but no new place.
fn readmit_to(name: &str, limits: Limits, ledger: &mut Ledger, round: &Round<'_>) -> Result<(), NeedsHeadcount> {
    for placed in round.totals.placed(name) {
        let demand = Demand::of(name, limits, ledger, round);
        let has_room = placed.candidate.precedence.is_exempt() || demand.room_in_wave.cap(1) > 0;
        // More nodes can fall ill than the budget allows to be worked on.
        let has_place = !placed.is_ill || demand.has_place_for_an_ill_node();
        let has_ticket = ledger.ticket_for(&placed.candidate.node).next().is_some();
        if !has_room || !has_place || has_ticket || !round.totals.unknown_values.is_empty() {
            continue;
        }
        if round.coverage == Coverage::Unconfirmed {
            return Err(NeedsHeadcount);
        }
        round.issuer(name).issue(ledger, &[&placed.candidate], 1);
    }
    Ok(())
}

fn admit_to(name: &str, limits: Limits, ledger: &mut Ledger, round: &Round<'_>) -> Result<(), NeedsHeadcount> {
    let demand = Demand::of(name, limits, ledger, round);
    let mut compartment = ledger.compartments.remove(name).unwrap_or_else(|| Compartment::new(BatchState::fresh()));

    match round.pace() {
        Pace::Batches => step_batches(&mut compartment, &demand, ledger.last_ticket + 1)?,
        Pace::Sliding => slide(&mut compartment, &demand),
    }

    let allowance = demand.allowance(&compartment)?;
    let starting = allowance.cap(demand.census.eligible);
    // Most rounds start no node, and then the queue need not be sorted.
    let queue = if starting > 0 { round.totals.candidates(name) } else { Vec::new() };
    let issued = round.issuer(name).issue(ledger, &queue, starting);
    if let Some(batch) = &mut compartment.batch {
        batch.admitted = batch.admitted.saturating_add(issued);
    }

    let is_queueing = demand.census.eligible > starting;
    ledger.queueing |= is_queueing;
    let is_held = is_queueing || !round.totals.placed(name).is_empty();
    compartment.held_by = reason_to_store(allowance).filter(|_| is_held);
    ledger.compartments.insert(name.into(), compartment);
    Ok(())
}

fn step_batches(compartment: &mut Compartment, demand: &Demand<'_>, next_ticket: u64) -> Result<(), NeedsHeadcount> {
    end_batch(compartment, demand)?;
    if compartment.batch.is_none() {
        open_batch(compartment, demand, next_ticket)?;
    }
    widen_unlimited_batch(compartment, demand);
    Ok(())
}

/// At a sliding pace only a strategy needs batches: the open one's size is the number of slots.
fn slide(compartment: &mut Compartment, demand: &Demand<'_>) {
    let Demand { limits, census, .. } = demand;
    if limits.strategy.is_none() {
        compartment.batch = None;
        return;
    }
    compartment.batch =
        compartment.batch.and_then(|open| batch::judge_sliding(*limits, &open, &mut compartment.state, census));
    if compartment.batch.is_none() && census.eligible > 0 {
        batch::recount(&mut compartment.state, census);
        let size =
            batch::size(*limits, &compartment.state, census.members).min(batch::ceiling(*limits, census.members));
        compartment.batch = Some(Batch { size, ..Batch::default() });
    }
}

/// Judges the open batch once none of its nodes is at work and no more can join it.
fn end_batch(compartment: &mut Compartment, demand: &Demand<'_>) -> Result<(), NeedsHeadcount> {
    let Some(batch) = &mut compartment.batch else { return Ok(()) };
    // This costs writes of the ledger, and only a strategy acts on the verdict.
    if demand.limits.strategy.is_some() {
        batch::follow(batch, &mut compartment.state, &demand.census);
    }
    let batch = *batch;

    let is_over = demand.working == 0 && !demand.can_start(compartment)?;
    if is_over {
        compartment.batch = None;
        if !demand.round.totals.all_complete() {
            batch::judge(demand.limits, &batch, &mut compartment.state, &demand.census);
        }
    }
    Ok(())
}

fn open_batch(compartment: &mut Compartment, demand: &Demand<'_>, next_ticket: u64) -> Result<(), NeedsHeadcount> {
    if demand.working > 0 {
        // Nodes at work outside any batch were adopted, or have recovered. They are one.
        batch::recount(&mut compartment.state, &demand.census);
        compartment.batch = Some(Batch { size: demand.working, admitted: demand.working, ..Batch::default() });
    } else if demand.can_start(compartment)? {
        batch::recount(&mut compartment.state, &demand.census);
        let wanted = batch::size(demand.limits, &compartment.state, demand.census.members);
        let size = demand.allowance(compartment)?.cap(wanted);
        compartment.batch = Some(Batch { size, first_ticket: Some(next_ticket), ..Batch::default() });
    }
    Ok(())
}

/// With nothing to protect, a node that joins need not wait for a slow one.
fn widen_unlimited_batch(compartment: &mut Compartment, demand: &Demand<'_>) {
    if let Some(batch) = &mut compartment.batch
        && batch::is_unlimited(demand.limits, demand.census.members)
    {
        batch.size = batch.admitted.saturating_add(demand.census.eligible).max(1);
    }
}

/// The budget comes and goes with every batch, and storing that would wake every shard each time.
fn reason_to_store(allowance: Allowance) -> Option<WaitCode> {
    match allowance {
        Allowance::Any | Allowance::UpTo(_) | Allowance::Closed(WaitReason::Budget) => None,
        Allowance::Closed(reason) => Some(WaitCode::of(&reason)),
    }
}

/// One compartment's nodes, as a round finds them.
struct Demand<'a> {
    round: &'a Round<'a>,
    limits: Limits,
    census: Census,
    /// Tickets that no report counts yet.
    pending: u32,
    /// The nodes and tickets that keep a batch open.
    working: u32,
    room_in_wave: Allowance,
}

impl<'a> Demand<'a> {
    fn of(name: &str, limits: Limits, ledger: &Ledger, round: &'a Round<'a>) -> Self {
        // A ticket from a compartment that has since gone could be in any.
        let exists = |compartment: &str| round.compartments.iter().any(|(known, _)| *known == compartment);
        let may_be_ours = |ticket: &&Ticket| ticket.compartment == name || !exists(&ticket.compartment);
        let is_fresh = |ticket: &&Ticket| remaining(ticket.at, tickets::PATIENCE, round.now).is_some();

        let census = round.totals.census(name);
        let pending = ledger.tickets.iter().filter(may_be_ours);
        let working = census.working.saturating_add(pending.clone().filter(is_fresh).count() as u32);
        Self {
            round,
            limits,
            census,
            pending: pending.count() as u32,
            working,
            room_in_wave: round.room_in_wave(ledger),
        }
    }

    fn has_place_for_an_ill_node(&self) -> bool {
        let worked_on = self.census.active.saturating_sub(self.census.ill).saturating_add(self.pending);
        worked_on < batch::ceiling(self.limits, self.census.members)
    }

    fn allowance(&self, compartment: &Compartment) -> Result<Allowance, NeedsHeadcount> {
        let allowance = gates::allowance(&Facts {
            limits: self.limits,
            census: &self.census,
            pending: self.pending,
            state: *compartment.state,
            batch: compartment.batch,
            coverage: self.round.coverage,
            has_unknown_values: !self.round.totals.unknown_values.is_empty(),
            pace: self.round.pace(),
            room_in_wave: &self.room_in_wave,
        });
        let lacks_only_a_count = allowance == Allowance::Closed(WaitReason::Uncounted) && self.census.eligible > 0;
        if lacks_only_a_count { Err(NeedsHeadcount) } else { Ok(allowance) }
    }

    /// Whether some node is ready, and the gates would let it start.
    fn can_start(&self, compartment: &Compartment) -> Result<bool, NeedsHeadcount> {
        Ok(self.allowance(compartment)?.cap(self.census.eligible) > 0)
    }
}
