//! When shoal may take the peer's leader Lease, and what it writes there.

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::Lease,
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::Timestamp,
};

/// The name of the peer's leader Lease.
pub(super) const PEER_LEASE: &str = "3c22c1ae.nvidia.com";
/// All replicas hold it under one name.
const SHOAL: &str = "shoal";
/// The peer's own duration, after which it takes the Lease from a silent holder.
const DURATION: Duration = Duration::from_secs(15);
const RENEW_AFTER: Duration = Duration::from_secs(4);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Holder {
    Shoal,
    /// With its identity.
    Peer(String),
}

/// What this process knows of the Lease.
pub(super) struct Sighting<'a> {
    pub lease: Option<&'a Lease>,
    /// For how long it has been seen at this version, or been absent.
    pub unchanged_for: Duration,
    /// The last live holder that was seen is the peer.
    pub peer_had_it: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    Keep,
    Renew,
    /// There is no Lease, and no sign of the peer.
    Create,
    /// Someone else had it, so the ledgers may describe a past that the peer has since changed.
    TakeOver,
    Yield {
        to: String,
    },
}

pub(super) fn next_step(seen: &Sighting<'_>) -> Step {
    let take_over_after = |duration: Duration, holder: &str| {
        if seen.unchanged_for >= duration { Step::TakeOver } else { Step::Yield { to: holder.into() } }
    };
    let Some(lease) = seen.lease else {
        // Deleting the Lease does not stop its holder.
        return if seen.peer_had_it { take_over_after(DURATION, "whose Lease was deleted") } else { Step::Create };
    };
    match holder_of(lease) {
        Some(SHOAL) if seen.unchanged_for < RENEW_AFTER => Step::Keep,
        Some(SHOAL) => Step::Renew,
        Some(peer) => take_over_after(duration_of(lease), peer),
        None => Step::TakeOver,
    }
}

fn holder_of(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|identity| !identity.is_empty())
}

fn duration_of(lease: &Lease) -> Duration {
    let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
    seconds.map_or(DURATION, |seconds| Duration::from_secs(seconds.unsigned_abs().into()))
}

/// The Lease before anyone has held it.
pub(super) fn blank() -> Lease {
    Lease { metadata: ObjectMeta { name: Some(PEER_LEASE.into()), ..ObjectMeta::default() }, spec: None }
}

/// The Lease once shoal has taken or renewed it.
pub(super) fn held(mut lease: Lease, now: Timestamp) -> Lease {
    let changes_hands = holder_of(&lease) != Some(SHOAL);
    let spec = lease.spec.get_or_insert_default();
    if changes_hands {
        spec.holder_identity = Some(SHOAL.into());
        spec.acquire_time = Some(MicroTime(now));
        spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
    }
    spec.renew_time = Some(MicroTime(now));
    spec.lease_duration_seconds = Some(DURATION.as_secs() as i32);
    lease
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::coordination::v1::LeaseSpec;

    use super::*;

    fn held_by(identity: &str) -> Lease {
        let spec = LeaseSpec {
            holder_identity: Some(identity.into()),
            lease_duration_seconds: Some(30),
            lease_transitions: Some(2),
            ..LeaseSpec::default()
        };
        Lease { spec: Some(spec), ..blank() }
    }

    #[test]
    fn a_lease_is_taken_only_when_free_or_silent_for_its_own_duration() {
        for (identity, seconds, expected) in [
            (SHOAL, 3, Step::Keep),
            (SHOAL, 4, Step::Renew),
            ("", 0, Step::TakeOver),
            ("peer-0", 29, Step::Yield { to: "peer-0".into() }),
            ("peer-0", 30, Step::TakeOver),
        ] {
            let lease = held_by(identity);
            let seen =
                Sighting { lease: Some(&lease), unchanged_for: Duration::from_secs(seconds), peer_had_it: false };
            assert_eq!(next_step(&seen), expected, "{identity:?} after {seconds} s");
        }
    }

    #[test]
    fn a_lease_that_is_deleted_under_the_peer_is_waited_out() {
        let first_sight = Sighting { lease: None, unchanged_for: Duration::ZERO, peer_had_it: false };
        assert_eq!(next_step(&first_sight), Step::Create);
        let just_deleted = Sighting { peer_had_it: true, ..first_sight };
        assert!(matches!(next_step(&just_deleted), Step::Yield { .. }));
        assert_eq!(next_step(&Sighting { unchanged_for: DURATION, ..just_deleted }), Step::TakeOver);
    }

    #[test]
    fn only_a_change_of_hands_counts_as_a_transition() {
        let transitions = |lease| held(lease, Timestamp::UNIX_EPOCH).spec.unwrap().lease_transitions;
        assert_eq!(transitions(blank()), Some(0));
        assert_eq!(transitions(held_by(SHOAL)), Some(2));
        assert_eq!(transitions(held_by("peer-0")), Some(3));
    }
}
