//! Notices when a rollout waits because its nodes are not all accounted for.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use shoal_runtime::ShardId;

use super::{
    decision::Decision,
    evidence::Evidence,
    headcount::{Headcount, Reading},
    tickets,
};
use crate::{
    api::own::condition::NODES_UNCOUNTED,
    observe::{context::Context, rollout::RolloutView},
    syntax::time::remaining,
};

/// Every edit, new node and failover stalls a rollout for a moment. This is longer than any of them.
const GRACE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Stall {
    pub cause: Cause,
    /// The cause may have changed since then, but never went away.
    pub since: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// These shards have no report on the rollout as it is now.
    ReportsMissing(Vec<ShardId>),
    /// These shards' reports do not account for their tickets.
    ReportsStale(Vec<ShardId>),
    CountMismatch {
        live: usize,
        reported: usize,
    },
    CountUnreadable(String),
    /// A count is being asked for, so there is nothing new to say.
    CountAwaited,
}

impl Stall {
    pub fn grace_left(&self, now: Timestamp) -> Option<Duration> {
        remaining(self.since, GRACE, now)
    }

    pub fn is_lasting(&self, now: Timestamp) -> bool {
        self.grace_left(now).is_none()
    }
}

/// `began` is the start of the stall that the last pass found. A new coordinator takes it from status.
pub(super) fn find(
    cx: &Context<'_>,
    rollout: &RolloutView<'_>,
    evidence: &Evidence<'_>,
    decision: &Decision,
    began: Option<Timestamp>,
) -> Option<Stall> {
    let cause = cause(rollout, evidence, decision)?;
    let shown = || Some(rollout.object.status.as_ref()?.condition(NODES_UNCOUNTED)?.last_transition_time);
    Some(Stall { cause, since: began.or_else(shown).unwrap_or(cx.now) })
}

fn cause(rollout: &RolloutView<'_>, evidence: &Evidence<'_>, decision: &Decision) -> Option<Cause> {
    if !evidence.silent.is_empty() {
        return Some(Cause::ReportsMissing(evidence.silent.clone()));
    }
    let behind = tickets::shards_behind(rollout.ledger()?, &evidence.totals.as_ref()?.reports);
    if !behind.is_empty() {
        return Some(Cause::ReportsStale(behind));
    }
    decision.needs_headcount.then(|| cause_in(&evidence.headcount))
}

fn cause_in(headcount: &Headcount) -> Cause {
    match (&headcount.reading, headcount.mismatch) {
        (Reading::Failed(error), _) => Cause::CountUnreadable(error.clone()),
        (_, Some(mismatch)) => Cause::CountMismatch { live: mismatch.live, reported: mismatch.reported },
        (_, None) => Cause::CountAwaited,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_count_is_the_cause_before_an_earlier_mismatch() {
        let differs = Headcount::compare(4, 3, None, Timestamp::UNIX_EPOCH);
        let failed = Headcount { reading: Reading::Failed("forbidden".into()), ..differs.clone() };

        assert_eq!(cause_in(&Headcount::not_taken(None)), Cause::CountAwaited);
        assert_eq!(cause_in(&Headcount::not_taken(differs.mismatch)), Cause::CountMismatch { live: 4, reported: 3 });
        assert_eq!(cause_in(&failed), Cause::CountUnreadable("forbidden".into()));
    }
}
