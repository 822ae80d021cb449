//! Which member should own each shard.

use std::{cmp::Reverse, collections::BTreeSet};

use crate::ring::{self, ShardCount, ShardId};

pub(super) struct Candidate<'a> {
    pub name: &'a str,
    /// Shards that stalled on this member, and should go to another.
    pub declines: &'a BTreeSet<ShardId>,
}

/// For each shard, the index of the member that should own it; empty without members.
///
/// Owners keep their shards, counts end within one of each other, and the ring's candidate
/// order breaks ties. `owners` has the present owner of each shard, if that is a member.
pub(super) fn assign(members: &[Candidate<'_>], owners: &[Option<usize>], count: ShardCount) -> Vec<usize> {
    if members.is_empty() {
        return Vec::new();
    }
    let names: Vec<_> = members.iter().map(|member| member.name).collect();
    let preferences = ring::candidates(&names, count);
    let mut seating = Seating::new(members, owners);

    // A shard that some member declines goes to one that does not, room or not.
    for (shard, id) in count.shards().enumerate() {
        let is_willing = |member: &usize| !members[*member].declines.contains(&id);
        if preferences[shard].iter().all(is_willing) {
            continue;
        }
        let mut choices = owners[shard].into_iter().chain(preferences[shard].iter().copied());
        if let Some(member) = choices.find(is_willing) {
            seating.give(shard, member);
        }
    }

    // Owners keep as many as they have room for, starting with the shards that prefer them most.
    let mut held: Vec<_> = owners.iter().enumerate().filter_map(|(shard, owner)| Some((shard, (*owner)?))).collect();
    held.sort_by_key(|&(shard, owner)| preferences[shard].iter().position(|member| *member == owner));
    for (shard, owner) in held {
        if seating.targets[shard].is_none() && seating.has_room(owner) {
            seating.give(shard, owner);
        }
    }

    // Each of the rest goes to its first choice that has room.
    for (shard, choices) in preferences.iter().enumerate() {
        if seating.targets[shard].is_none() {
            let with_room = choices.iter().copied().find(|member| seating.has_room(*member));
            seating.give(shard, with_room.unwrap_or(seating.busiest));
        }
    }
    seating.targets.into_iter().flatten().collect()
}

/// An assignment in the making.
struct Seating {
    /// By shard, the member that it has been given to.
    targets: Vec<Option<usize>>,
    /// By member, how many more shards it should get.
    room: Vec<usize>,
    busiest: usize,
}

impl Seating {
    fn new(members: &[Candidate<'_>], owners: &[Option<usize>]) -> Self {
        let load = |member| owners.iter().filter(|owner| **owner == Some(member)).count();
        let mut by_load: Vec<usize> = (0..members.len()).collect();
        by_load.sort_by_cached_key(|&member| (Reverse(load(member)), members[member].name));

        // The remainder goes to those who hold most, so that it causes no move.
        let mut room = vec![owners.len() / members.len(); members.len()];
        for &member in &by_load[..owners.len() % members.len()] {
            room[member] += 1;
        }
        Self { targets: vec![None; owners.len()], room, busiest: by_load[0] }
    }

    fn has_room(&self, member: usize) -> bool {
        self.room[member] > 0
    }

    fn give(&mut self, shard: usize, member: usize) {
        self.targets[shard] = Some(member);
        self.room[member] = self.room[member].saturating_sub(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    static NONE: BTreeSet<ShardId> = BTreeSet::new();

    /// Applies one release or claim at a time, in random order, as replicas would. Returns the releases.
    fn settle(members: &[Candidate<'_>], owners: &mut [Option<usize>], rng: &mut fastrand::Rng) -> usize {
        let count = u16::try_from(owners.len()).unwrap().try_into().unwrap();
        let mut releases = 0;
        for _ in 0..owners.len() * 4 {
            let target = assign(members, owners, count);
            let wrong: Vec<_> = (0..owners.len()).filter(|&shard| owners[shard] != Some(target[shard])).collect();
            let Some(shard) = rng.choice(wrong) else { return releases };
            match owners[shard].take() {
                Some(_) => releases += 1,
                None => owners[shard] = Some(target[shard]),
            }
        }
        panic!("the assignment does not settle: {owners:?}");
    }

    #[test]
    fn joins_and_leaves_balance_with_the_fewest_moves() {
        for seed in 0..40 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let names: Vec<_> = (0..rng.usize(2..13)).map(|_| format!("m-{}", rng.u32(..))).collect();
            let members: Vec<_> = names.iter().map(|name| Candidate { name, declines: &NONE }).collect();
            let mut owners = vec![None; rng.usize(1..25)];
            for size in (1..=members.len()).chain((1..members.len()).rev()) {
                let joined = !owners.contains(&Some(size)) && !owners.contains(&Some(size - 1)) && size > 1;
                for owner in &mut owners {
                    owner.take_if(|member| *member >= size);
                }
                let moves = settle(&members[..size], &mut owners, &mut rng);
                assert_eq!(moves, if joined { owners.len() / size } else { 0 }, "seed {seed}");
                let loads: Vec<_> = (0..size).map(|m| owners.iter().filter(|o| **o == Some(m)).count()).collect();
                assert!(loads.iter().max().unwrap() - loads.iter().min().unwrap() <= 1, "seed {seed}: {loads:?}");
            }
        }
    }

    #[test]
    fn a_declined_shard_moves_unless_nobody_else_can_take_it() {
        let declines = BTreeSet::from([ShardId(0)]);
        let members = [Candidate { name: "a", declines: &declines }, Candidate { name: "b", declines: &NONE }];
        let mut owners = [Some(0), Some(0), Some(1), Some(1)];
        settle(&members, &mut owners, &mut fastrand::Rng::with_seed(1));
        assert_eq!(owners[0], Some(1));
        assert_eq!(owners.iter().filter(|owner| **owner == Some(0)).count(), 2);
        assert_eq!(assign(&members[..1], &[None], ShardCount::ONE), [0]);
    }
}
