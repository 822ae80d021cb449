//! Which member should own each shard.

use std::{cmp::Reverse, collections::BTreeSet};

use crate::{ShardCount, ShardId, ring};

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
    let order = ring::candidates(&members.iter().map(|member| member.name).collect::<Vec<_>>(), count);
    let owned = |member| owners.iter().filter(|owner| **owner == Some(member)).count();

    // The remainder goes to those who hold most, so that it causes no move.
    let mut by_load: Vec<usize> = (0..members.len()).collect();
    by_load.sort_by_cached_key(|&member| (Reverse(owned(member)), members[member].name));
    let mut room = vec![owners.len() / members.len(); members.len()];
    by_load.iter().take(owners.len() % members.len()).for_each(|&member| room[member] += 1);

    let mut target = vec![None; owners.len()];
    for (shard, id) in count.shards().enumerate() {
        let willing = |member: &usize| !members[*member].declines.contains(&id);
        if !order[shard].iter().all(willing) {
            target[shard] = owners[shard].filter(willing).or_else(|| order[shard].iter().copied().find(willing));
            if let Some(member) = target[shard] {
                room[member] = room[member].saturating_sub(1);
            }
        }
    }

    let mut held: Vec<_> = owners.iter().enumerate().filter_map(|(shard, owner)| Some((shard, (*owner)?))).collect();
    held.sort_by_key(|&(shard, owner)| order[shard].iter().position(|member| *member == owner));
    for (shard, owner) in held {
        if target[shard].is_none() && room[owner] > 0 {
            room[owner] -= 1;
            target[shard] = Some(owner);
        }
    }

    let mut place = |shard: usize| {
        let member = order[shard].iter().copied().find(|member| room[*member] > 0).unwrap_or(by_load[0]);
        room[member] = room[member].saturating_sub(1);
        member
    };
    target.iter().enumerate().map(|(shard, member)| member.unwrap_or_else(|| place(shard))).collect()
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
            releases += usize::from(owners[shard].is_some());
            owners[shard] = if owners[shard].is_some() { None } else { Some(target[shard]) };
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
                owners.iter_mut().for_each(|owner| *owner = owner.filter(|member| *member < size));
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
