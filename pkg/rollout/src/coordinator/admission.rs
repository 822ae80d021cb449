//! The coordinator's side of the ticket protocol: who may start.
//!
//! The nodes in use are those that the reports call active, plus the tickets that no report has
//! accounted for. That is an upper bound even from old reports, provided that each has seen every
//! ticket issued to its shard, because only a ticket makes a node active.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use sha2::Digest;
use shoal_runtime::Ring;

use super::totals::Totals;
use crate::{
    api::{
        own::{
            ledger::{Batch, Ledger, Ticket},
            report::{Candidate, Report},
        },
        peer::{policy::Limits, status::BatchState},
    },
    rules::batch,
    syntax::time::{remaining, whole_seconds},
};

/// Keeps the ledger under 100 KB. Tickets leave it once taken, so this is no budget.
const TICKET_BYTES: usize = 72 * 1024;
const TICKET_OVERHEAD: usize = 220;
/// A ticket that cannot be taken keeps its place under the ceiling, but not its batch open.
pub(super) const PENDING_PATIENCE: Duration = Duration::from_secs(60);

/// Whether the reports account for every ticket ever issued.
pub(crate) fn are_current(ledger: &Ledger, reports: &[&Report]) -> bool {
    let listed = |number: &u64| ledger.tickets.iter().any(|ticket| ticket.number == *number);
    ledger.issued.len() == reports.len()
        && reports
            .iter()
            .zip(&ledger.issued)
            .all(|(report, issued)| report.seen == *issued && report.pending.iter().all(listed))
}

pub(crate) struct Round<'a> {
    pub ring: &'a Ring,
    pub ledger_uid: &'a str,
    pub compartments: &'a [(&'a str, Limits)],
    pub totals: &'a Totals<'a>,
    pub now: Timestamp,
}

/// Retires tickets, ends and opens batches, and issues tickets. Does nothing on stale reports.
pub(crate) fn admit(ledger: &mut Ledger, round: &Round<'_>) {
    if !are_current(ledger, &round.totals.reports) {
        return;
    }
    ledger.tickets.retain(|ticket| round.totals.reports.iter().any(|report| report.pending.contains(&ticket.number)));
    ledger.queueing = false;
    let known = |name: &str| round.compartments.iter().any(|(known, _)| *known == name);
    for (name, limits) in round.compartments {
        let census = round.totals.census(name);
        // A ticket from a compartment that has since gone could be in any.
        let pending = ledger.tickets.iter().filter(|ticket| ticket.compartment == *name || !known(&ticket.compartment));
        let fresh = pending.clone().filter(|ticket| remaining(ticket.at, PENDING_PATIENCE, round.now).is_some());
        let working = census.working + fresh.count() as u32;
        let ceiling = limits.budget.ceiling(census.members).max(1);
        let unlimited = limits.strategy.is_none() && ceiling >= census.members;
        let room = if unlimited { u32::MAX } else { ceiling.saturating_sub(census.active + pending.count() as u32) };

        let new = || Batch { state: BatchState::fresh(), ..Batch::default() };
        let mut batch = ledger.compartments.remove(*name).unwrap_or_else(new);
        let can_admit = |batch: &Batch| census.eligible > 0 && room > 0 && !batch.state.should_stop;
        if batch.target > 0 && working == 0 && (batch.admitted >= batch.target || !can_admit(&batch)) {
            if !round.totals.all_complete() {
                batch::evaluate(*limits, &mut batch.state, &census);
            }
            (batch.target, batch.admitted) = (0, 0);
        }
        if batch.target == 0 && (working > 0 || can_admit(&batch)) {
            batch::recount(&mut batch.state, &census);
            // Nodes at work outside any batch were adopted, or have recovered. They are one.
            let size = batch::size(*limits, &batch.state, census.members).min(room);
            (batch.target, batch.admitted) = if working > 0 { (working, working) } else { (size, 0) };
        }
        if unlimited && batch.target > 0 {
            // With nothing to protect, a node that joins need not wait for a slow one.
            batch.target = batch.admitted.saturating_add(census.eligible).max(1);
        }
        let wanted = if can_admit(&batch) { batch.target.saturating_sub(batch.admitted).min(room) } else { 0 };
        ledger.queueing |= census.eligible > wanted;
        batch.admitted += issue(ledger, round, name, wanted);
        ledger.compartments.insert((*name).into(), batch);
    }
}

/// Returns how many tickets it issued.
fn issue(ledger: &mut Ledger, round: &Round<'_>, compartment: &str, wanted: u32) -> u32 {
    let offers = round.totals.reports.iter().filter_map(|report| report.compartments.get(compartment));
    // Past the end of a list that was cut short, an older node may be hiding.
    let cut_short = offers.clone().filter(|census| census.candidates.len() < census.eligible as usize);
    let horizon = cut_short.filter_map(|census| census.candidates.last()).min();
    let all = offers.flat_map(|census| &census.candidates);
    let mut candidates: Vec<&Candidate> = all.filter(|one| horizon.is_none_or(|last| *one <= last)).collect();
    candidates.sort();

    let size = |node: &str| node.len() + compartment.len() + TICKET_OVERHEAD;
    let mut bytes: usize = ledger.tickets.iter().map(|ticket| size(&ticket.node)).sum();
    let mut issued = 0;
    for Candidate { node, uid, .. } in candidates.into_iter().take(wanted as usize) {
        bytes += size(node);
        if bytes > TICKET_BYTES {
            break;
        }
        let (number, order) = (ledger.last_ticket + 1, ledger.next_order);
        (ledger.last_ticket, ledger.next_order) = (number, order + 1);
        ledger.issued[usize::from(round.ring.shard_of(node).0)] = number;
        let (node, uid, compartment) = (node.clone(), uid.clone(), compartment.into());
        let (at, traceparent) = (whole_seconds(round.now), traceparent(round.ledger_uid, number));
        ledger.tickets.push(Ticket { number, node, uid, compartment, order, at, traceparent });
        issued += 1;
    }
    issued
}

/// Derived rather than random, so that planning stays a pure function.
fn traceparent(ledger_uid: &str, ticket: u64) -> String {
    let hash = sha2::Sha256::digest(format!("{ledger_uid}/{ticket}"));
    format!("00-{}-{}-01", hex::encode(&hash[..16]), hex::encode(&hash[16..24]))
}
