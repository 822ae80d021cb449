//! Keys to shards. The hash is stored data: labels in running clusters depend on it.

use std::{
    fmt,
    hash::{Hash, Hasher},
    num::NonZeroU16,
    sync::Arc,
};

use consistent_hash::{Node, RingHash, StaticHashRing};
use serde::{Deserialize, Serialize};

/// The most shards that a ring can have.
pub const MAX_SHARDS: u16 = 1024;

const POINTS_PER_SHARD: usize = 256;
const POINTS_PER_MEMBER: usize = 32;

/// One shard of a ring, numbered from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ShardId(pub u16);

impl fmt::Display for ShardId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A number of shards, from 1 to [`MAX_SHARDS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "u16", into = "u16")]
pub struct ShardCount(NonZeroU16);

/// A shard count was out of range, or not a number.
#[derive(Debug, thiserror::Error)]
#[error("a shard count is a whole number from 1 to {MAX_SHARDS}")]
#[non_exhaustive]
pub struct BadShardCount;

impl ShardCount {
    /// A single shard.
    pub const ONE: Self = Self(NonZeroU16::MIN);

    /// The count as a number.
    pub fn get(self) -> u16 {
        self.0.get()
    }

    /// Every shard, in order.
    pub fn shards(self) -> impl Iterator<Item = ShardId> + Clone {
        (0..self.get()).map(ShardId)
    }
}

impl Default for ShardCount {
    fn default() -> Self {
        Self(const { NonZeroU16::new(16).unwrap() })
    }
}

impl TryFrom<u16> for ShardCount {
    type Error = BadShardCount;

    fn try_from(count: u16) -> Result<Self, BadShardCount> {
        NonZeroU16::new(count).filter(|n| n.get() <= MAX_SHARDS).map(Self).ok_or(BadShardCount)
    }
}

impl From<ShardCount> for u16 {
    fn from(count: ShardCount) -> u16 {
        count.get()
    }
}

impl std::str::FromStr for ShardCount {
    type Err = BadShardCount;

    fn from_str(text: &str) -> Result<Self, BadShardCount> {
        text.parse::<u16>().map_err(|_| BadShardCount)?.try_into()
    }
}

impl fmt::Display for ShardCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Maps keys to shards, by the key and the shard count alone.
///
/// ```
/// let ring = shoal_runtime::Ring::new(Default::default());
/// assert!(ring.shard_of("node-1").0 < 16);
/// ```
#[derive(Clone)]
pub struct Ring {
    count: ShardCount,
    points: Arc<StaticHashRing<'static, Text<String>, ShardId, Fnv>>,
}

impl Ring {
    /// The ring of `count` shards.
    pub fn new(count: ShardCount) -> Self {
        let nodes = count.shards().map(|shard| Node::new(hashed_name(shard)).value(shard).quantity(POINTS_PER_SHARD));
        Self { count, points: Arc::new(StaticHashRing::new(Fnv::START, nodes)) }
    }

    /// How many shards it has.
    pub fn count(&self) -> ShardCount {
        self.count
    }

    /// The shard that `key` belongs to.
    pub fn shard_of(&self, key: &str) -> ShardId {
        self.points.calc_candidates(&Text(key)).next().map_or(ShardId(0), |node| node.value)
    }
}

impl fmt::Debug for Ring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ring").field(&self.count).finish()
    }
}

/// For each shard, the indexes of `members` from most to least preferred.
pub(crate) fn candidates(members: &[&str], count: ShardCount) -> Vec<Vec<usize>> {
    let node = |(index, name)| Node::new(Text(name)).value(index).quantity(POINTS_PER_MEMBER);
    let ring = StaticHashRing::new(Fnv::START, members.iter().enumerate().map(node));
    let preferences = |shard| ring.calc_candidates(&hashed_name(shard)).map(|node| node.value).collect();
    count.shards().map(preferences).collect()
}

fn hashed_name(shard: ShardId) -> Text<String> {
    Text(format!("shard-{shard}"))
}

/// Hashes as its bytes alone; `str` adds a terminator that std does not promise to keep.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Text<T>(T);

impl<T: AsRef<str>> Hash for Text<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self.0.as_ref().as_bytes());
    }
}

/// 64-bit FNV-1a, finished with the SplitMix64 mix so that similar names spread.
#[derive(Clone, Copy)]
struct Fnv(u64);

impl Fnv {
    const START: Self = Self(0xcbf2_9ce4_8422_2325);
}

impl Hasher for Fnv {
    fn write(&mut self, bytes: &[u8]) {
        for byte in bytes {
            self.0 = (self.0 ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        }
    }

    fn finish(&self) -> u64 {
        let x = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        x ^ (x >> 31)
    }
}

impl RingHash for Fnv {
    fn hash_item<T: Hash>(&self, item: &T) -> u64 {
        let mut state = *self;
        item.hash(&mut state);
        state.finish()
    }

    fn hash_vnode<K: Hash>(&self, key: &K, seq: usize) -> u64 {
        let mut state = *self;
        key.hash(&mut state);
        state.write(&(seq as u64).to_le_bytes());
        state.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ring(count: u16) -> Ring {
        Ring::new(count.try_into().unwrap())
    }

    /// A failure here means that an upgrade would move objects between shards.
    #[test]
    fn known_answers() {
        let keys = ["", "node-1", "node-2", "gpu-0042.rack-7.example.com", "default/web", "ノード"];
        let shards = |count| keys.map(|key| ring(count).shard_of(key).0);
        assert_eq!(Fnv::START.hash_item(&Text("node-1")), 0x1395_0d4e_f307_e655);
        assert_eq!(shards(16), [4, 11, 7, 13, 1, 10]);
        assert_eq!(shards(256), [245, 58, 113, 202, 68, 10]);
    }

    #[test]
    fn keys_spread_evenly() {
        let ring = ring(16);
        let mut counts = [0; 16];
        for index in 0..100_000 {
            let shard = ring.shard_of(&format!("node-{index}"));
            counts[usize::from(shard.0)] += 1;
        }
        assert!(counts.iter().all(|n| (5000..7500).contains(n)), "{counts:?}");
    }

    #[test]
    fn one_more_shard_takes_keys_only_for_itself() {
        let before = ring(16);
        let after = ring(17);
        let keys = (0..10_000).map(|i| format!("node-{i}"));
        let moved: Vec<_> = keys.filter(|key| before.shard_of(key) != after.shard_of(key)).collect();
        assert!((400..800).contains(&moved.len()), "{}", moved.len());
        assert!(moved.iter().all(|key| after.shard_of(key) == ShardId(16)));
    }

    #[test]
    fn counts_out_of_range_are_refused() {
        for text in ["0", "1025", "-1", "many", ""] {
            assert!(text.parse::<ShardCount>().is_err(), "{text}");
        }
    }
}
