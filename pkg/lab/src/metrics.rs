//! What a replica's `/metrics` say.

use std::collections::BTreeSet;

/// A scrape, in the Prometheus text format.
#[derive(Clone, Debug, Default)]
pub struct Metrics(pub String);

impl Metrics {
    /// The labels and value of each sample of a metric.
    pub fn samples<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a str, f64)> {
        self.0.lines().filter_map(move |line| {
            let (labels, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let is_longer_name = !labels.is_empty() && !labels.starts_with('{');
            if is_longer_name { None } else { Some((labels, value.parse().ok()?)) }
        })
    }

    pub fn sum(&self, name: &str) -> f64 {
        self.sum_where(name, "")
    }

    /// The sum over samples whose labels contain `part`.
    pub fn sum_where(&self, name: &str, part: &str) -> f64 {
        // `Iterator::sum` makes -0 of no samples, which would be printed so.
        self.samples(name).filter(|(labels, _)| labels.contains(part)).fold(0.0, |sum, (_, value)| sum + value)
    }

    /// The shards that it may write for now.
    pub fn owned(&self) -> BTreeSet<u16> {
        self.shards_in("shoal_shard_owner")
    }

    /// The owned shards whose caches are synced, so that passes run.
    pub fn working(&self) -> BTreeSet<u16> {
        self.shards_in("shoal_shard_objects")
    }

    fn shards_in(&self, name: &str) -> BTreeSet<u16> {
        self.samples(name).filter_map(|(labels, _)| shard_label(labels)).collect()
    }
}

fn shard_label(labels: &str) -> Option<u16> {
    let (_, rest) = labels.split_once("shard=\"")?;
    let (shard, _) = rest.split_once('"')?;
    shard.parse().ok()
}
