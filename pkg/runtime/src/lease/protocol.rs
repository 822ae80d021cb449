//! One member's side of the Lease protocol, as pure decisions.
//!
//! Safety rests on one bound: a holder acts for less than one duration past the *sending* of
//! its last renewal, and of the last listing that showed its shard Lease and the ring unchanged.
//! So whoever has watched either stand still for a whole duration knows that the holder stopped.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    assign::{Candidate, assign},
    records::{Listing, Member, Seen, ShardLease, State},
};
use crate::{ShardCount, ShardId};

/// A reading of this process's monotonic clock.
pub(super) type Tick = Duration;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Action {
    /// Create the ring's record, or repair the one seen.
    SeedRing { seen: Option<Seen>, count: ShardCount },
    /// Delete a member Lease that stood still for a whole duration.
    Revoke { name: String, seen: Seen },
    /// Create a shard Lease, or change it by compare-and-swap.
    Set { shard: ShardId, from: Option<ShardLease>, to: State },
    /// Delete a tombstone beyond the count in force.
    Remove { shard: ShardId, seen: Seen },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Phase {
    Acting,
    /// Told to stop, and finishing the writes in flight.
    Draining,
    /// Stopped; the Lease is yet to be freed.
    Drained,
}

/// One term of ownership.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Hold {
    pub count: ShardCount,
    pub epoch: i32,
    pub phase: Phase,
    lease_uid: String,
    /// When the last listing that confirmed it was sent; `None` once one did not.
    confirmed: Option<Tick>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Membership {
    uid: String,
    /// When the Lease was known to exist; older listings say nothing about it.
    joined: Tick,
    sent: Tick,
    answered: Tick,
    /// Since when renewals have succeeded without a gap.
    healthy_since: Tick,
}

/// A value, and since when it has been seen.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Since<T>(T, Tick);

fn observe<T: PartialEq>(before: Option<Since<T>>, value: T, now: Tick) -> Since<T> {
    before.filter(|before| before.0 == value).unwrap_or(Since(value, now))
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Protocol {
    duration: Duration,
    /// The count to record if the ring has none.
    seed: ShardCount,
    me: Option<Membership>,
    leaving: bool,
    holds: BTreeMap<ShardId, Hold>,
    /// Claims sent, with the epoch that each would begin and the ring record it relied on.
    claims: BTreeMap<ShardId, (i32, Seen)>,
    ring: Option<Since<Seen>>,
    beats: BTreeMap<String, Since<i128>>,
    /// Deleted members whose final renewal is known, and since when it was seen.
    expired: BTreeMap<String, Tick>,
    /// Shard Leases with no live holder.
    vacant: BTreeMap<ShardId, Since<Seen>>,
}

#[derive(Debug, Default)]
pub(super) struct Round {
    pub actions: Vec<Action>,
    /// When a wait ends, if that is all that holds an action back.
    pub wake: Option<Tick>,
}

impl Round {
    fn due(&mut self, at: Tick, now: Tick) -> bool {
        if at > now {
            self.wake = Some(self.wake.map_or(at, |wake| wake.min(at)));
        }
        at <= now
    }
}

impl Protocol {
    pub fn new(duration: Duration, seed: ShardCount) -> Self {
        Self {
            duration,
            seed,
            me: None,
            leaving: false,
            holds: BTreeMap::new(),
            claims: BTreeMap::new(),
            ring: None,
            beats: BTreeMap::new(),
            expired: BTreeMap::new(),
            vacant: BTreeMap::new(),
        }
    }

    pub fn member_uid(&self) -> Option<&str> {
        self.me.as_ref().map(|me| me.uid.as_str())
    }

    pub fn holds(&self) -> &BTreeMap<ShardId, Hold> {
        &self.holds
    }

    /// Until when this member may write for `shard`. An eighth is kept back for clock drift.
    pub fn deadline(&self, shard: ShardId) -> Option<Tick> {
        let confirmed = self.holds.get(&shard)?.confirmed?;
        Some(confirmed.min(self.me.as_ref()?.sent) + self.duration - self.duration / 8)
    }

    /// The member Lease was created or renewed by a request sent at `sent`.
    pub fn renewed(&mut self, uid: &str, sent: Tick, now: Tick) {
        match &mut self.me {
            Some(me) if me.uid == uid => {
                if now.saturating_sub(me.answered) > self.duration / 2 {
                    me.healthy_since = now;
                }
                (me.sent, me.answered) = (sent, now);
            }
            Some(_) | None => {
                self.lost();
                self.me = Some(Membership { uid: uid.into(), joined: now, sent, answered: now, healthy_since: now });
            }
        }
    }

    /// The member Lease is gone.
    pub fn lost(&mut self) {
        self.me = None;
        self.claims.clear();
        self.holds.values_mut().for_each(Hold::void);
    }

    /// Hand every shard over, and claim no more.
    pub fn leave(&mut self) {
        self.leaving = true;
        self.holds.values_mut().for_each(Hold::drain);
    }

    /// Nothing acts for `shard` in this process any more.
    pub fn drained(&mut self, shard: ShardId) {
        if let Some(hold) = self.holds.get_mut(&shard) {
            hold.phase = Phase::Drained;
        }
    }

    /// A member's renewal was seen, by any means: it was sent before `now`.
    pub fn saw_beat(&mut self, uid: &str, beat: i128, now: Tick) {
        let since = observe(self.beats.remove(uid), beat, now);
        self.beats.insert(uid.into(), since);
    }

    /// A member Lease was deleted with `beat` as its last renewal.
    pub fn saw_deleted(&mut self, uid: &str, beat: i128, now: Tick) {
        let since = observe(self.beats.get(uid).cloned(), beat, now).1;
        self.expired.entry(uid.into()).or_insert(since);
    }

    /// Decides on a live listing, whose request was sent at `sent`.
    pub fn step(&mut self, listing: &Listing, sent: Tick, now: Tick) -> Round {
        let mut round = Round::default();
        if self.me.as_ref().is_some_and(|me| me.joined <= sent && !listing.members.contains_key(&me.uid)) {
            self.lost();
        }
        self.observe(listing, now);
        let Some(me) = self.me.clone().filter(|me| listing.members.contains_key(&me.uid)) else { return round };

        let Some(count) = listing.count() else {
            // Holds go unconfirmed until the record is back, and keep their deadlines.
            let count = listing.shards.values().find_map(|lease| lease.state.count()).unwrap_or(self.seed);
            round.actions.push(Action::SeedRing { seen: listing.ring.as_ref().map(|ring| ring.seen.clone()), count });
            return round;
        };
        self.seed = count;
        self.confirm(listing, &me.uid, count, sent);

        // An outage must move nothing, so only time with working renewals counts against others.
        if now.saturating_sub(me.answered) <= self.duration / 2 {
            for (uid, member) in listing.members.iter().filter(|(uid, _)| **uid != me.uid) {
                let since = self.beats.get(uid).map_or(now, |beat| beat.1).max(me.healthy_since);
                if round.due(since + self.duration.max(member.duration), now) {
                    let seen = Seen { uid: uid.clone(), version: member.version.clone() };
                    round.actions.push(Action::Revoke { name: member.name.clone(), seen });
                }
            }
        }
        self.move_shards(listing, &me.uid, count, now, &mut round);
        round
    }

    fn observe(&mut self, listing: &Listing, now: Tick) {
        self.ring = listing.ring.as_ref().map(|ring| observe(self.ring.take(), ring.seen.clone(), now));
        for (uid, member) in &listing.members {
            self.saw_beat(uid, member.beat, now);
        }
        let holders: BTreeSet<&String> = listing.shards.values().filter_map(holder).collect();
        let matters = |uid: &String| listing.members.contains_key(uid) || holders.contains(uid);
        self.beats.retain(|uid, _| matters(uid));
        self.expired.retain(|uid, _| matters(uid));

        let mut before = std::mem::take(&mut self.vacant);
        for (shard, lease) in &listing.shards {
            if holder(lease).is_none_or(|member| !listing.members.contains_key(member)) {
                self.vacant.insert(*shard, observe(before.remove(shard), lease.seen.clone(), now));
            }
        }
    }

    /// Only a listing starts or extends a hold, so a lost or late reply to a claim needs no care.
    fn confirm(&mut self, listing: &Listing, me: &str, count: ShardCount, sent: Tick) {
        let mine = |shard: ShardId| listing.shards.get(&shard).filter(|_| listing.owner(shard) == Some(me));
        for (shard, hold) in &mut self.holds {
            let same = |lease: &ShardLease| lease.seen.uid == hold.lease_uid && lease.epoch == hold.epoch;
            if hold.confirmed.is_some() && hold.count == count && mine(*shard).is_some_and(same) {
                hold.confirmed = Some(sent);
            } else {
                hold.void();
            }
        }
        self.holds.retain(|_, hold| hold.phase != Phase::Drained || hold.confirmed.is_some());

        let ring = listing.ring.as_ref().map(|ring| &ring.seen);
        self.claims.retain(|shard, (epoch, claimed_under)| {
            let Some(lease) = mine(*shard) else { return true };
            if lease.epoch == *epoch && Some(&*claimed_under) == ring {
                let phase = if self.leaving { Phase::Drained } else { Phase::Acting };
                let lease_uid = lease.seen.uid.clone();
                self.holds.insert(*shard, Hold { count, epoch: *epoch, phase, lease_uid, confirmed: Some(sent) });
            }
            false
        });
    }

    fn move_shards(&mut self, listing: &Listing, me: &str, count: ShardCount, now: Tick, round: &mut Round) {
        let targets = targets(listing, count);
        let is_mine = |shard: ShardId| targets.get(usize::from(shard.0)).is_some_and(|uid| *uid == me);
        let foreign = |lease: &ShardLease| lease.state.count().is_some_and(|other| other != count);
        let resharding = listing.shards.values().any(foreign);
        let all_taken = count.shards().all(|shard| listing.owner(shard).is_some());
        // A deleted Lease cannot say how long its holder may act, so take the longest in use.
        let longest = listing.members.values().map(|member| member.duration).fold(self.duration, Duration::max);

        for shard in count.shards().filter(|shard| !listing.shards.contains_key(shard) && is_mine(*shard)) {
            // A create has no precondition, so it must never be a claim.
            round.actions.push(Action::Set { shard, from: None, to: State::Tombstone });
        }
        for (&shard, lease) in &listing.shards {
            let set = |to| Action::Set { shard, from: Some(lease.clone()), to };
            let quiet = self.quiet_at(shard, lease, longest.max(lease.duration));
            if let Some(hold) = self.holds.get_mut(&shard) {
                if !is_mine(shard) {
                    hold.drain();
                }
                if hold.phase == Phase::Drained {
                    round.actions.push(set(State::Free { count }));
                }
            } else if holder(lease).is_some_and(|member| member == me) {
                round.actions.push(set(State::Tombstone));
            } else if let Some(quiet) = quiet {
                if foreign(lease) {
                    if round.due(quiet, now) {
                        round.actions.push(set(State::Tombstone));
                    }
                } else if shard.0 >= count.get() {
                    if all_taken {
                        round.actions.push(Action::Remove { shard, seen: lease.seen.clone() });
                    }
                } else if is_mine(shard) && !resharding && !self.leaving && round.due(quiet, now) {
                    let ring = self.ring.as_ref().map(|ring| ring.0.clone()).unwrap_or_default();
                    self.claims.insert(shard, (lease.epoch.saturating_add(1), ring));
                    round.actions.push(set(State::Held { member: me.into(), count }));
                }
            }
        }
    }

    /// When nobody can be acting under this Lease any more; `None` while a member holds it.
    fn quiet_at(&self, shard: ShardId, lease: &ShardLease, wait: Duration) -> Option<Tick> {
        let vacant = self.vacant.get(&shard)?.1;
        let since = match &lease.state {
            State::Free { .. } => return Some(Tick::ZERO),
            State::Held { member, .. } => self.expired.get(member).map_or(vacant, |expired| vacant.min(*expired)),
            State::Tombstone => vacant,
        };
        Some(since.max(self.ring.as_ref()?.1) + wait)
    }
}

impl Hold {
    fn drain(&mut self) {
        if self.phase == Phase::Acting {
            self.phase = Phase::Draining;
        }
    }

    fn void(&mut self) {
        self.confirmed = None;
        self.drain();
    }
}

fn holder(lease: &ShardLease) -> Option<&String> {
    match &lease.state {
        State::Held { member, .. } => Some(member),
        State::Free { .. } | State::Tombstone => None,
    }
}

/// The UID of the member that should own each shard.
fn targets(listing: &Listing, count: ShardCount) -> Vec<&str> {
    let members: Vec<(&String, &Member)> = listing.members.iter().collect();
    let candidates: Vec<_> = members.iter().map(|(_, m)| Candidate { name: &m.name, declines: &m.declines }).collect();
    let index = |uid: &str| members.iter().position(|(other, _)| *other == uid);
    let owners: Vec<_> = count.shards().map(|shard| listing.owner(shard).and_then(index)).collect();
    assign(&candidates, &owners, count).into_iter().map(|member| members[member].0.as_str()).collect()
}
