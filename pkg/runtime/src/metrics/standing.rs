//! Where a replica stands in one ring, as gauges.

use std::collections::BTreeMap;

use super::{families::Labels, gauge::Gauge};
use crate::ring::{ShardCount, ShardId};

/// What the last listing of a ring's Leases showed.
#[derive(Clone, Copy)]
pub(crate) struct RingSummary {
    pub count: ShardCount,
    pub members: usize,
    pub unowned: usize,
}

/// Counts a shard's objects by kind.
pub(super) type ObjectCounter = Box<dyn Fn() -> BTreeMap<String, usize> + Send>;

/// What is shown for one term. It is read at the scrape, so that a shard whose permit has lapsed shows nothing.
pub(super) struct TermGauges {
    pub is_valid: Box<dyn Fn() -> bool + Send>,
    /// `None` until the shard's caches are synced.
    pub count_objects: Option<ObjectCounter>,
    /// Those that plans have published.
    pub published: Vec<Gauge>,
}

#[derive(Default)]
pub(super) struct Standing {
    pub summary: Option<RingSummary>,
    pub unreadable_leases: Option<usize>,
    pub terms: BTreeMap<ShardId, TermGauges>,
}

impl Standing {
    pub fn has_joined(&self) -> bool {
        self.summary.is_some() || self.terms.values().any(|term| term.count_objects.is_some())
    }

    pub fn gauges(&self, labels: &Labels) -> Vec<Gauge> {
        let gauge = |name, help, value: usize| Gauge {
            labels: labels.clone(),
            ..Gauge::new(name, help, value.try_into().unwrap_or(i64::MAX))
        };
        let mut gauges = Vec::new();
        if let Some(summary) = self.summary {
            gauges.push(gauge("shoal_shards", "The shard count in force", summary.count.get().into()));
            gauges.push(gauge("shoal_members", "Replicas in the ring", summary.members));
            gauges.push(gauge("shoal_unowned_shards", "Shards with no live owner", summary.unowned));
        }
        if let Some(count) = self.unreadable_leases {
            gauges.push(gauge(
                "shoal_unreadable_leases",
                "Leases in a format that only a later release can read",
                count,
            ));
        }

        for (shard, term) in self.terms.iter().filter(|(_, term)| (term.is_valid)()) {
            let of_shard = |name, help, value| gauge(name, help, value).label("shard", shard.to_string());
            gauges.push(of_shard("shoal_shard_owner", "1 for each shard that this replica owns", 1));
            gauges.extend_from_slice(&term.published);
            if let Some(count_objects) = &term.count_objects {
                for (kind, count) in count_objects() {
                    gauges.push(of_shard("shoal_shard_objects", "Objects in a shard", count).label("kind", kind));
                }
            }
        }
        gauges
    }
}
