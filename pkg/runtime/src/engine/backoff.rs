//! How long a job that keeps failing waits. Time is passed in.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use super::job::JobId;
use crate::request::failure::Failure;

const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// Lost races are retried at once this many times before they count as failures.
const FREE_RACES: u32 = 3;

/// 200 ms after the first failure, doubling from there.
pub(super) fn delay(failures: u32) -> Duration {
    (Duration::from_millis(100) * 2_u32.pow(failures.min(10))).min(LONGEST_DELAY)
}

/// When a job that failed runs again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Retry {
    /// It only lost a race.
    AtOnce,
    At(Instant),
}

/// A run of failures of one job.
struct Streak {
    failures: u32,
    retry: Retry,
}

#[derive(Default)]
pub(super) struct Backoffs {
    streaks: BTreeMap<JobId, Streak>,
}

impl Backoffs {
    pub fn failed(&mut self, job: &JobId, failure: &Failure, now: Instant) -> Retry {
        let failures = self.streaks.get(job).map_or(0, |streak| streak.failures) + 1;
        let is_free = failure.is_race() && failures <= FREE_RACES;
        let retry = if is_free { Retry::AtOnce } else { Retry::At(now + delay(failures)) };
        self.streaks.insert(job.clone(), Streak { failures, retry });
        retry
    }

    pub fn succeeded(&mut self, job: &JobId) {
        self.streaks.remove(job);
    }

    /// When the job may run, unless it may now.
    pub fn held_until(&self, job: &JobId, now: Instant) -> Option<Instant> {
        match self.streaks.get(job)?.retry {
            Retry::At(at) if at > now => Some(at),
            Retry::At(_) | Retry::AtOnce => None,
        }
    }

    pub fn failing_chores(&self) -> usize {
        self.streaks.keys().filter(|job| matches!(job, JobId::Chore(_))).count()
    }

    /// Takes note of the jobs that a pass covered and planned no steps for.
    pub fn note_idle(&mut self, is_idle: impl Fn(&JobId) -> bool) {
        self.streaks.retain(|job, _| !is_idle(job));
    }
}
