//! The three kinds of Lease, as stored and as the protocol reads them.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::Timestamp,
};
use kube::ResourceExt;

use crate::{ShardCount, ShardId};

pub(super) const RING: &str = "shoal.dev/ring";
pub(super) const ROLE: &str = "shoal.dev/role";
pub(super) const SHARDS: &str = "shoal.dev/shards";
pub(super) const DECLINES: &str = "shoal.dev/declines";
const STATE: &str = "shoal.dev/state";
const MEMBER: &str = "shoal.dev/member";
const MEMBER_UID: &str = "shoal.dev/member-uid";

/// One consistent read of a ring's Leases.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Listing {
    pub ring: Option<RingRecord>,
    /// By the member Lease's UID.
    pub members: BTreeMap<String, Member>,
    pub shards: BTreeMap<ShardId, ShardLease>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct RingRecord {
    pub seen: Seen,
    /// `None` after an edit that left no valid count.
    pub count: Option<ShardCount>,
}

/// The preconditions for changing a Lease.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Seen {
    pub uid: String,
    pub version: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Member {
    pub name: String,
    pub version: String,
    /// Differs after every renewal. It is compared for equality only, never as a time.
    pub beat: i128,
    pub duration: Duration,
    pub declines: BTreeSet<ShardId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct ShardLease {
    pub seen: Seen,
    pub epoch: i32,
    pub duration: Duration,
    pub state: State,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum State {
    /// Claimed by the member Lease with this UID, in a ring of `count`.
    Held { member: String, count: ShardCount },
    /// Let go by a holder that had stopped acting.
    Free { count: ShardCount },
    /// Nobody can vouch for its past: it is new, retired by a reshard, or edited by hand.
    Tombstone,
}

impl State {
    pub fn count(&self) -> Option<ShardCount> {
        match self {
            Self::Held { count, .. } | Self::Free { count } => Some(*count),
            Self::Tombstone => None,
        }
    }
}

impl Listing {
    /// The count in force.
    pub fn count(&self) -> Option<ShardCount> {
        self.ring.as_ref()?.count
    }

    /// The member that owns `shard` under the count in force.
    pub fn owner(&self, shard: ShardId) -> Option<&str> {
        match &self.shards.get(&shard)?.state {
            State::Held { member, count } if Some(*count) == self.count() && self.members.contains_key(member) => {
                Some(member)
            }
            State::Held { .. } | State::Free { .. } | State::Tombstone => None,
        }
    }
}

/// The names and contents of one ring's Leases.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub ring: String,
}

pub(super) enum Role {
    Ring,
    Member,
    Shard(ShardId),
}

impl Layout {
    pub fn selector(&self) -> String {
        format!("{RING}={}", self.ring)
    }

    pub fn ring_name(&self) -> String {
        format!("{}-ring", self.ring)
    }

    pub fn shard_name(&self, shard: ShardId) -> String {
        format!("{}-shard-{shard}", self.ring)
    }

    /// Random, so that two processes with one identity are two members.
    pub fn new_member_name(&self) -> String {
        format!("{}-member-{:010x}", self.ring, fastrand::u64(..1 << 40))
    }

    /// By name, because that is the one thing that nobody can edit.
    pub fn role(&self, lease: &Lease) -> Option<Role> {
        let rest = lease.metadata.name.as_deref()?.strip_prefix(&self.ring)?;
        if let Some(number) = rest.strip_prefix("-shard-") {
            let shard = ShardId(number.parse().ok()?);
            return (shard.to_string() == number).then_some(Role::Shard(shard));
        }
        (rest == "-ring").then_some(Role::Ring).or_else(|| rest.starts_with("-member-").then_some(Role::Member))
    }

    pub fn read(&self, leases: &[Lease]) -> Listing {
        let mut listing = Listing::default();
        for lease in leases {
            match self.role(lease) {
                Some(Role::Ring) => listing.ring = Some(RingRecord { seen: seen(lease), count: count(lease) }),
                Some(Role::Member) => drop(listing.members.insert(seen(lease).uid, member(lease))),
                Some(Role::Shard(shard)) => drop(listing.shards.insert(shard, shard_lease(lease))),
                None => {}
            }
        }
        listing
    }

    fn lease(&self, name: String, role: &str, seen: Option<&Seen>) -> Lease {
        let metadata = ObjectMeta {
            name: Some(name),
            // Without the UID, an update would re-create a deleted Lease.
            uid: seen.map(|seen| seen.uid.clone()),
            resource_version: seen.map(|seen| seen.version.clone()),
            labels: Some([(RING.into(), self.ring.clone()), (ROLE.into(), role.into())].into()),
            ..ObjectMeta::default()
        };
        Lease { metadata, spec: Some(LeaseSpec::default()) }
    }

    pub fn ring_lease(&self, count: ShardCount, seen: Option<&Seen>) -> Lease {
        let mut lease = self.lease(self.ring_name(), "ring", seen);
        lease.annotations_mut().insert(SHARDS.into(), count.to_string());
        lease
    }

    pub fn member_lease(&self, me: &Holder) -> Lease {
        let spec = LeaseSpec { renew_time: Some(MicroTime(Timestamp::now())), ..me.spec() };
        Lease { spec: Some(spec), ..self.lease(me.member.clone(), "member", None) }
    }

    pub fn shard_lease(&self, shard: ShardId, from: Option<&ShardLease>, to: &State, me: &Holder) -> Lease {
        let mut lease = self.lease(self.shard_name(shard), "shard", from.map(|lease| &lease.seen));
        let epoch = from.map_or(0, |lease| lease.epoch);
        let mut spec = LeaseSpec {
            lease_transitions: Some(epoch),
            lease_duration_seconds: me.spec().lease_duration_seconds,
            ..LeaseSpec::default()
        };
        let annotations = lease.annotations_mut();
        annotations.extend(to.count().map(|count| (SHARDS.into(), count.to_string())));
        let state = match to {
            State::Held { member, .. } => {
                annotations.extend([(MEMBER.into(), me.member.clone()), (MEMBER_UID.into(), member.clone())]);
                spec = LeaseSpec { lease_transitions: Some(epoch.saturating_add(1)), ..me.spec() };
                "held"
            }
            State::Free { .. } => "free",
            State::Tombstone => "tombstone",
        };
        annotations.insert(STATE.into(), state.into());
        Lease { spec: Some(spec), ..lease }
    }
}

/// This process, as its Leases name it.
#[derive(Clone)]
pub(super) struct Holder {
    pub identity: String,
    pub member: String,
    pub duration: Duration,
}

impl Holder {
    fn spec(&self) -> LeaseSpec {
        LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: i32::try_from(self.duration.as_secs()).ok(),
            acquire_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        }
    }
}

fn seen(lease: &Lease) -> Seen {
    Seen { uid: lease.uid().unwrap_or_default(), version: lease.resource_version().unwrap_or_default() }
}

fn count(lease: &Lease) -> Option<ShardCount> {
    lease.annotations().get(SHARDS)?.parse().ok()
}

fn duration(lease: &Lease) -> Duration {
    let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or(0);
    Duration::from_secs(seconds.clamp(0, 3600).unsigned_abs().into())
}

pub(super) fn member(lease: &Lease) -> Member {
    let declines = lease.annotations().get(DECLINES).into_iter().flat_map(|list| list.split(','));
    Member {
        name: lease.name_any(),
        version: seen(lease).version,
        beat: lease.spec.as_ref().and_then(|spec| spec.renew_time.as_ref()).map_or(0, |time| time.0.as_nanosecond()),
        duration: duration(lease),
        declines: declines.filter_map(|shard| shard.parse().ok().map(ShardId)).collect(),
    }
}

fn shard_lease(lease: &Lease) -> ShardLease {
    let spec = lease.spec.clone().unwrap_or_default();
    let annotation = |key| lease.annotations().get(key).map(String::as_str);
    let named = spec.holder_identity.is_some_and(|identity| !identity.is_empty());
    let state = match (annotation(STATE), count(lease), annotation(MEMBER_UID), named) {
        (Some("held"), Some(count), Some(member), true) => State::Held { member: member.into(), count },
        (Some("free"), Some(count), None, false) => State::Free { count },
        _ => State::Tombstone,
    };
    let epoch = spec.lease_transitions.unwrap_or(0);
    ShardLease { seen: seen(lease), epoch, duration: duration(lease), state }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_round_trip_and_a_hand_edit_reads_as_a_tombstone() {
        let layout = Layout { ring: "r".into() };
        let me = Holder { identity: "pod-0".into(), member: "r-member-1".into(), duration: Duration::from_secs(8) };
        let count = ShardCount::default();
        let held = State::Held { member: "u".into(), count };
        let read = |lease| layout.read(&[lease]).shards[&ShardId(3)].state.clone();
        for state in [held.clone(), State::Free { count }, State::Tombstone] {
            assert_eq!(read(layout.shard_lease(ShardId(3), None, &state, &me)), state);
        }
        let mut edited = layout.shard_lease(ShardId(3), None, &held, &me);
        edited.spec.as_mut().unwrap().holder_identity = None;
        assert_eq!(read(edited), State::Tombstone);
    }
}
