//! How a ring's records are stored in Leases. Every name and key here is stored data.
//!
//! Replicas of several releases share these Leases. So each change is a merge patch, which keeps what
//! this release does not know, and a Lease with a newer format version is not read at all.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::Timestamp,
};
use kube::{
    ResourceExt,
    core::{Expression, Selector},
};
use serde_json::{Value, json};

use super::records::{Listing, MemberLease, RingLease, Role, Seen, ShardLease, State, Unreadable};
use crate::ring::{ShardCount, ShardId};

// Labels.
pub(super) const RING: &str = "shoal.dev/ring";
const ROLE: &str = "shoal.dev/role";

// Annotations.
pub(super) const SHARDS: &str = "shoal.dev/shards";
const FORMAT_VERSION: &str = "shoal.dev/format-version";
const DECLINES: &str = "shoal.dev/declines";
const STATE: &str = "shoal.dev/state";
const MEMBER: &str = "shoal.dev/member";
const MEMBER_UID: &str = "shoal.dev/member-uid";

/// Raise it only for a change that an earlier release would misread. A Lease without one has version 1.
const CURRENT_FORMAT: u64 = 1;

/// A longer duration in a Lease is not believed.
const LONGEST_DURATION_SECONDS: i32 = 3600;

/// This process, as its Leases name it.
#[derive(Clone)]
pub(super) struct Holder {
    pub identity: String,
    pub member_lease: String,
    pub duration: Duration,
}

impl Holder {
    fn duration_seconds(&self) -> Option<i32> {
        self.duration.as_secs().try_into().ok()
    }
}

/// The names and contents of one ring's Leases.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub ring: String,
}

impl Layout {
    pub fn selector(&self) -> Selector {
        Expression::Equal(RING.into(), self.ring.clone()).into()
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
        let suffix = lease.metadata.name.as_deref()?.strip_prefix(&self.ring)?;
        if suffix == "-ring" {
            return Some(Role::Ring);
        }
        if suffix.starts_with("-member-") {
            return Some(Role::Member);
        }
        let number = suffix.strip_prefix("-shard-")?;
        let shard = ShardId(number.parse().ok()?);
        (shard.to_string() == number).then_some(Role::Shard(shard))
    }

    pub fn read(&self, leases: &[Lease]) -> Listing {
        let mut listing = Listing::default();
        for lease in leases {
            let Some(role) = self.role(lease) else { continue };
            if let Some(format_version) = newer_format(lease) {
                listing.unreadable.push(Unreadable {
                    role,
                    name: lease.name_any(),
                    uid: seen(lease).uid,
                    format_version,
                });
                continue;
            }
            match role {
                Role::Ring => listing.ring = Some(read_ring(lease)),
                Role::Member => {
                    listing.members.insert(seen(lease).uid, read_member(lease));
                }
                Role::Shard(shard) => {
                    listing.shards.insert(shard, read_shard(lease));
                }
            }
        }
        listing
    }

    fn labels(&self, role: Role) -> BTreeMap<String, String> {
        let role = match role {
            Role::Ring => "ring",
            Role::Member => "member",
            Role::Shard(_) => "shard",
        };
        [(RING.into(), self.ring.clone()), (ROLE.into(), role.into())].into()
    }

    fn lease(&self, name: String, role: Role, seen: Option<&Seen>, spec: LeaseSpec) -> Lease {
        let metadata = ObjectMeta {
            name: Some(name),
            uid: seen.map(|seen| seen.uid.clone()),
            resource_version: seen.map(|seen| seen.version.clone()),
            labels: Some(self.labels(role)),
            annotations: Some([(FORMAT_VERSION.into(), CURRENT_FORMAT.to_string())].into()),
            ..ObjectMeta::default()
        };
        Lease { metadata, spec: Some(spec) }
    }

    pub fn ring_lease(&self, count: ShardCount, seen: Option<&Seen>) -> Lease {
        let mut lease = self.lease(self.ring_name(), Role::Ring, seen, LeaseSpec::default());
        annotate(&mut lease, SHARDS, count);
        lease
    }

    pub fn member_lease(&self, me: &Holder) -> Lease {
        let now = MicroTime(Timestamp::now());
        let spec = LeaseSpec {
            holder_identity: Some(me.identity.clone()),
            lease_duration_seconds: me.duration_seconds(),
            acquire_time: Some(now.clone()),
            renew_time: Some(now),
            ..LeaseSpec::default()
        };
        self.lease(me.member_lease.clone(), Role::Member, None, spec)
    }

    /// A merge patch that renews the member Lease, and restores whatever of ours was edited.
    pub fn renewal(&self, me: &Holder, uid: Option<&str>, declines: &[ShardId]) -> Value {
        let declines: Vec<_> = declines.iter().map(ToString::to_string).collect();
        let declines = (!declines.is_empty()).then(|| declines.join(","));
        let spec = LeaseSpec {
            holder_identity: Some(me.identity.clone()),
            lease_duration_seconds: me.duration_seconds(),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        };
        let mut metadata = json!({"labels": self.labels(Role::Member), "annotations": {DECLINES: declines}});
        if let Some(uid) = uid {
            metadata["uid"] = json!(uid);
        }
        json!({"metadata": metadata, "spec": spec})
    }

    pub fn shard_lease(&self, shard: ShardId, from: Option<&ShardLease>, to: &State, me: &Holder) -> Lease {
        let epoch = from.map_or(0, |lease| lease.epoch);
        let mut spec = LeaseSpec {
            lease_transitions: Some(epoch),
            lease_duration_seconds: me.duration_seconds(),
            ..LeaseSpec::default()
        };
        if let State::Held { .. } = to {
            spec.lease_transitions = Some(epoch.saturating_add(1));
            spec.holder_identity = Some(me.identity.clone());
            spec.acquire_time = Some(MicroTime(Timestamp::now()));
        }

        let mut lease = self.lease(self.shard_name(shard), Role::Shard(shard), from.map(|lease| &lease.seen), spec);
        match to {
            State::Held { member, count } => {
                annotate(&mut lease, STATE, "held");
                annotate(&mut lease, SHARDS, count);
                annotate(&mut lease, MEMBER, &me.member_lease);
                annotate(&mut lease, MEMBER_UID, member);
            }
            State::Free { count } => {
                annotate(&mut lease, STATE, "free");
                annotate(&mut lease, SHARDS, count);
            }
            State::Tombstone => annotate(&mut lease, STATE, "tombstone"),
        }
        lease
    }
}

/// A merge patch that makes a ring or shard Lease say what `lease` says, if it is still the version that
/// `lease` names. Of what `lease` leaves out, it removes only what this release itself may have set.
pub(super) fn rewrite(lease: &Lease) -> Value {
    let mut patch = json!({"metadata": lease.metadata, "spec": lease.spec});
    for key in [STATE, SHARDS, MEMBER, MEMBER_UID] {
        patch["metadata"]["annotations"][key] = json!(annotation(lease, key));
    }
    let spec = lease.spec.clone().unwrap_or_default();
    patch["spec"]["holderIdentity"] = json!(spec.holder_identity);
    patch["spec"]["acquireTime"] = json!(spec.acquire_time);
    patch
}

/// The Lease's format version, if this release cannot read it.
pub(super) fn newer_format(lease: &Lease) -> Option<u64> {
    annotation(lease, FORMAT_VERSION)?.parse().ok().filter(|version| *version > CURRENT_FORMAT)
}

fn annotate(lease: &mut Lease, key: &str, value: impl ToString) {
    lease.annotations_mut().insert(key.into(), value.to_string());
}

fn annotation<'a>(lease: &'a Lease, key: &str) -> Option<&'a str> {
    lease.annotations().get(key).map(String::as_str)
}

fn seen(lease: &Lease) -> Seen {
    Seen { uid: lease.uid().unwrap_or_default(), version: lease.resource_version().unwrap_or_default() }
}

fn count(lease: &Lease) -> Option<ShardCount> {
    annotation(lease, SHARDS)?.parse().ok()
}

fn duration(lease: &Lease) -> Duration {
    let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or(0);
    Duration::from_secs(seconds.clamp(0, LONGEST_DURATION_SECONDS).unsigned_abs().into())
}

fn read_ring(lease: &Lease) -> RingLease {
    RingLease { seen: seen(lease), count: count(lease) }
}

pub(super) fn read_member(lease: &Lease) -> MemberLease {
    let renewed = lease.spec.as_ref().and_then(|spec| spec.renew_time.as_ref());
    let declines = annotation(lease, DECLINES).unwrap_or_default().split(',');
    MemberLease {
        name: lease.name_any(),
        version: seen(lease).version,
        beat: renewed.map(|time| time.0),
        duration: duration(lease),
        declines: declines.filter_map(|shard| shard.parse().ok()).map(ShardId).collect(),
    }
}

fn read_shard(lease: &Lease) -> ShardLease {
    let spec = lease.spec.clone().unwrap_or_default();
    let names_holder = spec.holder_identity.is_some_and(|identity| !identity.is_empty());
    let state = match (annotation(lease, STATE), count(lease), annotation(lease, MEMBER_UID)) {
        (Some("held"), Some(count), Some(member)) if names_holder => State::Held { member: member.into(), count },
        (Some("free"), Some(count), None) if !names_holder => State::Free { count },
        _ => State::Tombstone,
    };
    ShardLease { seen: seen(lease), epoch: spec.lease_transitions.unwrap_or(0), duration: duration(lease), state }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_round_trip_and_a_hand_edit_reads_as_a_tombstone() {
        let layout = Layout { ring: "r".into() };
        let me =
            Holder { identity: "pod-0".into(), member_lease: "r-member-1".into(), duration: Duration::from_secs(8) };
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

    #[test]
    fn only_a_version_above_ours_makes_a_lease_unreadable() {
        let layout = Layout { ring: "r".into() };
        let read = |version: Option<&str>| {
            let mut lease = layout.ring_lease(ShardCount::ONE, None);
            lease.annotations_mut().remove(FORMAT_VERSION);
            if let Some(version) = version {
                annotate(&mut lease, FORMAT_VERSION, version);
            }
            layout.read(&[lease])
        };
        for version in [None, Some("1"), Some("0"), Some("edited")] {
            assert_eq!(read(version).count(), Some(ShardCount::ONE), "{version:?}");
        }
        let newer = read(Some("2"));
        assert_eq!(newer.count(), None);
        assert_eq!(newer.unreadable_as(Role::Ring).unwrap().format_version, 2);
    }

    #[test]
    fn a_rewrite_is_conditional_and_clears_only_our_own_fields() {
        let layout = Layout { ring: "r".into() };
        let me =
            Holder { identity: "pod-0".into(), member_lease: "r-member-1".into(), duration: Duration::from_secs(8) };
        let count = ShardCount::default();
        let mut stored = json!(layout.shard_lease(ShardId(3), None, &State::Held { member: "u".into(), count }, &me));
        let later = json!({
            "metadata": {"uid": "l", "resourceVersion": "7", "annotations": {"shoal.dev/later": "x"}},
            "spec": {"laterField": true},
        });
        json_patch::merge(&mut stored, &later);

        let held = read_shard(&serde_json::from_value(stored.clone()).unwrap());
        let patch = rewrite(&layout.shard_lease(ShardId(3), Some(&held), &State::Free { count }, &me));
        assert_eq!(patch["metadata"]["uid"], "l");
        assert_eq!(patch["metadata"]["resourceVersion"], "7");
        json_patch::merge(&mut stored, &patch);
        let annotations = json!({FORMAT_VERSION: "1", STATE: "free", SHARDS: "16", "shoal.dev/later": "x"});
        assert_eq!(stored["metadata"]["annotations"], annotations);
        assert_eq!(stored["spec"], json!({"leaseDurationSeconds": 8, "leaseTransitions": 1, "laterField": true}));
    }
}
