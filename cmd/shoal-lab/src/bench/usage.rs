//! What the replicas use, together and each above what it needs at rest.

use std::time::{Duration, Instant};

use anyhow::Result;
use shoal_lab::{process::Usage, replica::Replica};
use tokio::time::sleep;

use super::results::{Measure, Measures};

/// For how long replicas are watched at rest.
const BASE_PERIOD: Duration = Duration::from_secs(8);
const WATCH_BYTES: &str = "shoal_watch_bytes_total";
const MIB: f64 = 1024.0 * 1024.0;

fn of_each(replicas: &[Replica]) -> Result<Vec<Usage>> {
    replicas.iter().map(|replica| replica.process.usage()).collect()
}

pub fn cpu_seconds(replicas: &[Replica]) -> Result<f64> {
    Ok(of_each(replicas)?.iter().map(|usage| usage.cpu.as_secs_f64()).sum())
}

/// Of the largest replica.
pub fn peak_memory_mib(replicas: &[Replica]) -> Result<f64> {
    Ok(of_each(replicas)?.iter().map(|usage| usage.peak_rss_mib).fold(0.0, f64::max))
}

/// What each replica uses with no nodes.
pub struct Base {
    since: Instant,
    replicas: Vec<AtRest>,
}

struct AtRest {
    so_far: Usage,
    cores: f64,
    /// Its watch traffic until every node had its shard label.
    labelling_bytes: f64,
}

impl Base {
    pub async fn take(replicas: &[Replica]) -> Result<Self> {
        let before = of_each(replicas)?;
        sleep(BASE_PERIOD).await;
        let after = of_each(replicas)?;

        let at_rest = before.into_iter().zip(after).map(|(before, after)| AtRest {
            so_far: after,
            cores: (after.cpu - before.cpu).div_duration_f64(BASE_PERIOD),
            labelling_bytes: 0.0,
        });
        Ok(Self { since: Instant::now(), replicas: at_rest.collect() })
    }

    pub async fn note_labelling_is_over(&mut self, replicas: &[Replica]) -> Result<()> {
        for (replica, at_rest) in replicas.iter().zip(&mut self.replicas) {
            at_rest.labelling_bytes = replica.metrics().await?.sum(WATCH_BYTES);
        }
        Ok(())
    }

    /// For each measure, the most that any replica has.
    pub async fn largest_shares(&self, replicas: &[Replica]) -> Result<Measures> {
        let mut largest = Measures::new();
        for (replica, at_rest) in replicas.iter().zip(&self.replicas) {
            for (measure, value) in self.share(replica, at_rest).await? {
                let most = largest.entry(measure).or_default();
                *most = most.max(value);
            }
        }
        Ok(largest)
    }

    async fn share(&self, replica: &Replica, at_rest: &AtRest) -> Result<Measures> {
        let usage = replica.process.usage()?;
        let metrics = replica.metrics().await?;
        let watch_bytes = metrics.sum(WATCH_BYTES);
        let cpu_seconds = (usage.cpu - at_rest.so_far.cpu).as_secs_f64();
        let cpu_seconds_at_rest = at_rest.cores * self.since.elapsed().as_secs_f64();
        Ok(Measures::from([
            (Measure::CachedNodes, metrics.sum_where("shoal_shard_objects", "\"Node\"")),
            (Measure::MemoryAboveBase, usage.peak_rss_mib - at_rest.so_far.rss_mib),
            (Measure::CpuAboveBase, cpu_seconds - cpu_seconds_at_rest),
            (Measure::WatchBytes, watch_bytes / MIB),
            (Measure::WatchBytesInRollout, (watch_bytes - at_rest.labelling_bytes) / MIB),
        ]))
    }
}
