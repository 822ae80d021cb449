//! Checks [`Protocol`] itself, over every interleaving of two members within small bounds.
//!
//! A member that never takes another turn has crashed; one that takes none for a while is paused.

use std::time::Duration;

use stateright::{Checker, Model, Property};

use super::{
    protocol::{Action, Phase, Protocol, Tick},
    records::{Listing, Member, RingRecord, Seen, ShardLease, State},
};
use crate::{ShardCount, ShardId};

const DURATION: Duration = Duration::from_secs(8);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Process {
    protocol: Protocol,
    joins: u8,
    /// A listing that it has read and not yet decided on.
    stale: Option<(Listing, Tick)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct World {
    now: Tick,
    leases: Listing,
    members: [Process; 2],
    /// Sent, and yet to land.
    late: Vec<Action>,
    creates: u8,
    may_stall: bool,
    may_delete: bool,
    may_reshard: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Tick,
    /// Renew, list, decide and write, with no delay.
    Round(usize),
    Drain(usize),
    /// List now, and decide later. What that sends lands later still.
    Look(usize),
    Decide(usize),
    Land(usize),
    DeleteMember(usize),
    DeleteShard,
    DeleteRing,
    Reshard,
}

#[derive(Clone)]
struct Bounds {
    seconds: u64,
    stall: bool,
    delete: bool,
    reshard: bool,
    /// Whether a holder looks at its deadline before it writes.
    deadline_check: bool,
}

fn bump(seen: &mut Seen) {
    seen.version.push('+');
}

impl World {
    fn renew(&mut self, index: usize) {
        let process = &mut self.members[index];
        let known =
            process.protocol.member_uid().filter(|uid| self.leases.members.contains_key(*uid)).map(str::to_owned);
        process.joins += u8::from(known.is_none());
        let uid = known.unwrap_or(format!("m{index}-{}", process.joins));
        let (beat, version) = (self.now.as_secs().into(), self.now.as_secs().to_string());
        self.leases
            .members
            .insert(uid.clone(), Member { name: uid.clone(), version, beat, duration: DURATION, ..Member::default() });
        process.protocol.renewed(&uid, self.now, self.now);
    }

    fn round(&mut self, index: usize) {
        self.renew(index);
        let round = self.members[index].protocol.step(&self.leases, self.now, self.now);
        round.actions.into_iter().for_each(|action| self.apply(action));
    }

    fn created(&mut self) -> Seen {
        self.creates += 1;
        Seen { uid: self.creates.to_string(), version: String::new() }
    }

    fn delete_member(&mut self, uid: &str) {
        if let Some(member) = self.leases.members.remove(uid) {
            self.members.iter_mut().for_each(|process| process.protocol.saw_deleted(uid, member.beat, self.now));
        }
    }

    /// What the API server does with a request.
    fn apply(&mut self, action: Action) {
        match action {
            Action::SeedRing { count, .. } if self.leases.ring.is_none() => {
                self.leases.ring = Some(RingRecord { seen: self.created(), count: Some(count) });
            }
            Action::Revoke { seen, .. }
                if self.leases.members.get(&seen.uid).is_some_and(|one| one.version == seen.version) =>
            {
                self.delete_member(&seen.uid);
            }
            Action::Remove { shard, seen } if self.leases.shards.get(&shard).is_some_and(|one| one.seen == seen) => {
                self.leases.shards.remove(&shard);
            }
            Action::Set { shard, from, to } if self.leases.shards.get(&shard) == from.as_ref() => {
                let mut lease = from.unwrap_or_else(|| ShardLease {
                    seen: self.created(),
                    epoch: 0,
                    duration: DURATION,
                    state: State::Tombstone,
                });
                bump(&mut lease.seen);
                lease.epoch += i32::from(matches!(to, State::Held { .. }));
                self.leases.shards.insert(shard, ShardLease { state: to, ..lease });
            }
            Action::SeedRing { .. } | Action::Revoke { .. } | Action::Remove { .. } | Action::Set { .. } => {}
        }
    }

    fn acting(&self, index: usize, deadline_check: bool) -> Vec<(ShardId, ShardCount)> {
        let protocol = &self.members[index].protocol;
        let may = |shard| protocol.deadline(shard).is_some_and(|deadline| !deadline_check || self.now < deadline);
        protocol
            .holds()
            .iter()
            .filter(|(shard, hold)| hold.phase != Phase::Drained && may(**shard))
            .map(|(shard, hold)| (*shard, hold.count))
            .collect()
    }
}

impl Model for Bounds {
    type State = World;
    type Action = Step;

    /// Member 0 holds the only shard, and member 1 has just joined.
    fn init_states(&self) -> Vec<World> {
        let process = Process { protocol: Protocol::new(DURATION, ShardCount::ONE), joins: 0, stale: None };
        let (may_stall, may_delete, may_reshard) = (self.stall, self.delete, self.reshard);
        let members = [process.clone(), process];
        let mut world = World {
            now: Tick::ZERO,
            leases: Listing::default(),
            members,
            late: Vec::new(),
            creates: 0,
            may_stall,
            may_delete,
            may_reshard,
        };
        (0..3).for_each(|_| world.round(0));
        world.now = DURATION;
        [0, 0, 1, 0].into_iter().for_each(|index| world.round(index));
        assert_eq!(world.acting(0, true).len(), 1);
        vec![world]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        steps.extend((world.now < DURATION + Duration::from_secs(self.seconds)).then_some(Step::Tick));
        for (index, process) in world.members.iter().enumerate() {
            steps.push(if process.stale.is_some() { Step::Decide(index) } else { Step::Round(index) });
            steps.extend(
                process
                    .protocol
                    .holds()
                    .values()
                    .any(|hold| hold.phase == Phase::Draining)
                    .then_some(Step::Drain(index)),
            );
            steps.extend(world.may_stall.then_some(Step::Look(index)));
            steps.extend(world.may_delete.then_some(Step::DeleteMember(index)));
        }
        steps.extend((0..world.late.len()).map(Step::Land));
        steps.extend([Step::DeleteShard, Step::DeleteRing].into_iter().filter(|_| world.may_delete));
        steps.extend(world.may_reshard.then_some(Step::Reshard));
    }

    fn next_state(&self, before: &World, step: Step) -> Option<World> {
        let mut world = before.clone();
        world.may_delete &= !matches!(step, Step::DeleteMember(_) | Step::DeleteShard | Step::DeleteRing);
        match step {
            Step::Tick => world.now += DURATION / 2,
            Step::Round(index) => world.round(index),
            Step::Drain(index) => {
                let protocol = &mut world.members[index].protocol;
                let draining =
                    protocol.holds().iter().filter(|(_, hold)| hold.phase == Phase::Draining).map(|(shard, _)| *shard);
                draining.collect::<Vec<_>>().into_iter().for_each(|shard| protocol.drained(shard));
            }
            Step::Look(index) => {
                world.renew(index);
                (world.may_stall, world.members[index].stale) = (false, Some((world.leases.clone(), world.now)));
            }
            Step::Decide(index) => {
                let (listing, sent) = world.members[index].stale.take()?;
                world.late = world.members[index].protocol.step(&listing, sent, world.now).actions;
            }
            Step::Land(index) => {
                let action = world.late.remove(index);
                world.apply(action);
            }
            Step::DeleteMember(index) => world.delete_member(before.members[index].protocol.member_uid()?),
            Step::DeleteShard => drop(world.leases.shards.remove(&ShardId(0))?),
            Step::DeleteRing => world.leases.ring = None,
            Step::Reshard => {
                let ring = world.leases.ring.as_mut()?;
                bump(&mut ring.seen);
                (ring.count, world.may_reshard) = (2.try_into().ok(), false);
            }
        }
        Some(world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always("one actor for a key", |bounds: &Self, world: &World| {
                let [a, b] = [0, 1].map(|index| world.acting(index, bounds.deadline_check));
                // Under two counts, any two shards may share a key.
                a.iter().all(|(shard, count)| b.iter().all(|(other, its_count)| shard != other && count == its_count))
            }),
            Property::sometimes("the other member takes over", |bounds: &Self, world: &World| {
                world.acting(1, true).iter().any(|(_, count)| bounds.reshard == (count.get() == 2))
            }),
        ]
    }
}

const CALM: Bounds = Bounds { seconds: 12, stall: false, delete: false, reshard: false, deadline_check: true };

fn check(bounds: Bounds) {
    let checker = bounds.checker().spawn_bfs().join();
    println!("{} states", checker.unique_state_count());
    checker.assert_properties();
}

#[test]
fn one_owner_through_pauses_stale_reads_and_late_writes() {
    check(Bounds { stall: true, seconds: 16, ..CALM });
}

#[test]
fn one_owner_when_a_lease_is_deleted_by_hand() {
    check(Bounds { delete: true, ..CALM });
}

#[test]
fn one_owner_through_a_reshard() {
    check(Bounds { reshard: true, ..CALM });
    check(Bounds { reshard: true, stall: true, seconds: 8, ..CALM });
    check(Bounds { reshard: true, delete: true, seconds: 8, ..CALM });
}

#[test]
fn without_the_deadline_check_two_members_act() {
    Bounds { deadline_check: false, ..CALM }.checker().spawn_bfs().join().assert_any_discovery("one actor for a key");
}
