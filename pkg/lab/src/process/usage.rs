//! A process's CPU and memory, from `/proc`, so on Linux only.

use std::{fs, time::Duration};

use anyhow::{Context, Result};

/// The unit of the times in `stat`.
const TICK_MILLIS: u64 = 10;
/// Among the fields of `stat` that follow the program's name.
const USER_TIME_FIELD: usize = 11;

/// What a process has used so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub cpu: Duration,
    pub rss_mib: f64,
    pub peak_rss_mib: f64,
}

impl Usage {
    pub(super) fn of(process_id: u32) -> Result<Self> {
        let stat = fs::read_to_string(format!("/proc/{process_id}/stat"))?;
        let status = fs::read_to_string(format!("/proc/{process_id}/status"))?;
        Ok(Self { cpu: cpu_time(&stat)?, rss_mib: mib(&status, "VmRSS:"), peak_rss_mib: mib(&status, "VmHWM:") })
    }
}

fn cpu_time(stat: &str) -> Result<Duration> {
    // The name is in brackets, and may have spaces.
    let (_, fields) = stat.rsplit_once(") ").context("a short stat")?;
    let user_and_system = fields.split(' ').skip(USER_TIME_FIELD).take(2);
    let ticks: u64 = user_and_system.filter_map(|field| field.parse::<u64>().ok()).sum();
    Ok(Duration::from_millis(ticks * TICK_MILLIS))
}

/// A process that has ended lists no memory.
fn mib(status: &str, field: &str) -> f64 {
    let kib = status.lines().find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    kib.unwrap_or(0.0) / 1024.0
}
