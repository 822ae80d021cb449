//! The label that lets a shard watch its own objects. Its key and values are stored data.

use kube::core::Expression;

use crate::{
    request::write::SHARD_LABEL_PREFIX,
    ring::{ShardCount, ShardId},
};

/// Its value includes the shard count. After a reshard every old value is then a stray, which
/// the right shard sees at once, instead of hiding in the watch of a wrong one.
#[derive(Clone, Debug)]
pub(crate) struct ShardLabel {
    pub key: String,
    count: ShardCount,
}

impl ShardLabel {
    pub fn new(ring: &str, count: ShardCount) -> Self {
        Self { key: format!("{SHARD_LABEL_PREFIX}{ring}"), count }
    }

    pub fn value(&self, shard: ShardId) -> String {
        format!("{shard}-of-{}", self.count)
    }

    /// The shard that a value names under the count in force.
    pub fn parse(&self, value: &str) -> Option<ShardId> {
        let (number, _) = value.split_once('-')?;
        let shard = ShardId(number.parse().ok()?);
        (shard.0 < self.count.get() && self.value(shard) == value).then_some(shard)
    }

    /// Selects the objects that are filed under `shard`.
    pub fn filed_under(&self, shard: ShardId) -> Expression {
        Expression::Equal(self.key.clone(), self.value(shard))
    }

    /// Selects the objects that are filed under no shard.
    pub fn strays(&self) -> Expression {
        Expression::NotIn(self.key.clone(), self.count.shards().map(|shard| self.value(shard)).collect())
    }
}
