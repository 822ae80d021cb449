//! The coordinator's side of the ticket protocol: issuing tickets, and retiring those that reports account for.

use std::{fmt::Display, time::Duration};

use k8s_openapi::jiff::Timestamp;
use sha2::{Digest, Sha256};
use shoal_runtime::{Ring, ShardId};

use super::intake::Intake;
use crate::{
    api::own::{
        ledger::{Ledger, Ticket},
        report::{Candidate, Report},
    },
    settings::RoundSize,
    syntax::time::whole_seconds,
};

/// After this long, a ticket that cannot be taken keeps its place under the budget, but not its batch open.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);
/// What a stored ticket takes beside the names of its node and its compartment.
const OVERHEAD_BYTES: usize = 220;
/// The most that a ticket's pass takes.
const PASS_BYTES: usize = 220;

/// The shards whose report does not account for every ticket ever issued to them. `reports` is by shard.
pub(super) fn shards_behind(ledger: &Ledger, reports: &[&Report]) -> Vec<ShardId> {
    let is_listed = |number: &u64| ledger.tickets.iter().any(|ticket| ticket.number == *number);
    let is_current = |shard: ShardId, report: &Report| {
        let has_seen_all = ledger.issued.len() == reports.len() && report.seen == ledger.issued_to(shard);
        has_seen_all && report.pending.iter().all(is_listed)
    };
    let by_shard = (0..).map(ShardId).zip(reports);
    by_shard.filter(|(shard, report)| !is_current(*shard, report)).map(|(shard, _)| shard).collect()
}

/// Drops the tickets that their nodes have taken or declined. No shard may be [behind](shards_behind).
pub(super) fn retire_accounted(ledger: &mut Ledger, reports: &[&Report]) {
    ledger.tickets.retain(|ticket| reports.iter().any(|report| report.pending.contains(&ticket.number)));
}

pub(super) struct Issuer<'a> {
    pub ring: &'a Ring,
    pub ledger_uid: &'a str,
    pub compartment: &'a str,
    pub now: Timestamp,
    pub size: RoundSize,
    /// `None` without a policy.
    pub intake: Option<&'a Intake>,
}

impl Issuer<'_> {
    /// Gives a ticket to each of the first `most` candidates, as far as the ledger has room. Returns how many it issued.
    pub fn issue(&self, ledger: &mut Ledger, candidates: &[&Candidate], most: u32) -> u32 {
        let pass_bytes = if self.intake.is_some() { PASS_BYTES } else { 0 };
        let bytes_for = |node: &str| node.len() + self.compartment.len() + OVERHEAD_BYTES + pass_bytes;
        let mut bytes: usize = ledger.tickets.iter().map(|ticket| bytes_for(&ticket.node)).sum();

        let mut issued = 0;
        for candidate in candidates.iter().take(most as usize) {
            bytes += bytes_for(&candidate.node);
            if bytes > self.size.ticket_bytes {
                break;
            }
            self.issue_one(ledger, candidate);
            issued += 1;
        }
        issued
    }

    fn issue_one(&self, ledger: &mut Ledger, candidate: &Candidate) {
        let number = ledger.last_ticket + 1;
        ledger.tickets.push(Ticket {
            number,
            node: candidate.node.clone(),
            uid: candidate.uid.clone(),
            compartment: self.compartment.into(),
            order: ledger.next_order,
            at: whole_seconds(self.now),
            traceparent: traceparent(self.ledger_uid, &number),
            pass: self.intake.map(|intake| intake.pass_for(candidate)),
            ..Ticket::default()
        });
        ledger.last_ticket = number;
        ledger.next_order += 1;
        ledger.issued[usize::from(self.ring.shard_of(&candidate.node).0)] = number;
    }
}

/// Derived rather than random, so that planning stays a pure function.
pub(super) fn traceparent(ledger_uid: &str, what: &impl Display) -> String {
    let hash = Sha256::digest(format!("{ledger_uid}/{what}"));
    format!("00-{}-{}-01", hex::encode(&hash[..16]), hex::encode(&hash[16..24]))
}
