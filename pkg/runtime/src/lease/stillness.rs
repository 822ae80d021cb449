//! Since when each Lease of a ring has stood still, by this process's own clock.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::records::{Beat, Listing, Seen, ShardLease, State};
use crate::ring::ShardId;

/// A reading of this process's monotonic clock.
pub(super) type Tick = Duration;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Unchanged<T> {
    value: T,
    since: Tick,
}

impl<T: PartialEq> Unchanged<T> {
    fn observe(before: Option<Self>, value: T, now: Tick) -> Self {
        before.filter(|before| before.value == value).unwrap_or(Self { value, since: now })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Stillness {
    ring: Option<Unchanged<Seen>>,
    beats_by_uid: BTreeMap<String, Unchanged<Beat>>,
    /// Deleted members whose final renewal is known, and since when that was seen.
    deleted_by_uid: BTreeMap<String, Tick>,
    /// Shard Leases with no live holder.
    vacant: BTreeMap<ShardId, Unchanged<Seen>>,
}

impl Stillness {
    pub fn saw_beat(&mut self, uid: &str, beat: Beat, now: Tick) {
        let beat = Unchanged::observe(self.beats_by_uid.remove(uid), beat, now);
        self.beats_by_uid.insert(uid.into(), beat);
    }

    pub fn saw_deleted(&mut self, uid: &str, beat: Beat, now: Tick) {
        let last_beat = Unchanged::observe(self.beats_by_uid.get(uid).cloned(), beat, now);
        self.deleted_by_uid.entry(uid.into()).or_insert(last_beat.since);
    }

    pub fn observe(&mut self, listing: &Listing, now: Tick) {
        self.ring = listing.ring.as_ref().map(|ring| Unchanged::observe(self.ring.take(), ring.seen.clone(), now));

        for (uid, member) in &listing.members {
            self.saw_beat(uid, member.beat, now);
        }
        let holders: BTreeSet<_> = listing.shards.values().filter_map(|lease| lease.state.holder()).collect();
        let matters = |uid: &str| listing.has_member(uid) || holders.contains(uid);
        self.beats_by_uid.retain(|uid, _| matters(uid));
        self.deleted_by_uid.retain(|uid, _| matters(uid));

        let mut before = std::mem::take(&mut self.vacant);
        for (shard, lease) in &listing.shards {
            let has_live_holder = lease.state.holder().is_some_and(|uid| listing.has_member(uid));
            if !has_live_holder {
                self.vacant.insert(*shard, Unchanged::observe(before.remove(shard), lease.seen.clone(), now));
            }
        }
    }

    /// Since when a member has not been seen to renew.
    pub fn silent_since(&self, uid: &str) -> Option<Tick> {
        self.beats_by_uid.get(uid).map(|beat| beat.since)
    }

    /// When nobody can be acting under a shard Lease any more; `None` while a member holds it.
    pub fn quiet_at(&self, shard: ShardId, lease: &ShardLease, wait: Duration) -> Option<Tick> {
        let vacant_since = self.vacant.get(&shard)?.since;
        let still_since = match &lease.state {
            State::Free { .. } => return Some(Tick::ZERO),
            State::Held { member, .. } => {
                self.deleted_by_uid.get(member).map_or(vacant_since, |last_beat| vacant_since.min(*last_beat))
            }
            State::Tombstone => vacant_since,
        };
        Some(still_since.max(self.ring.as_ref()?.since) + wait)
    }
}
