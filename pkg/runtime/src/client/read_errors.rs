//! Counts failed lists and watches, and logs them without flooding: they are retried several times a
//! second, by every shard.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::{debug, warn};

use crate::{metrics::recorder::RingMetrics, request::failure::Failure};

/// The least time between two warnings about one kind and verb.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);
/// A new CRD answers 429 while its cache warms up, so this many of those are worth no warning.
const ROUTINE_THROTTLINGS: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Read {
    List,
    Watch,
}

impl Read {
    fn verb(self) -> &'static str {
        match self {
            Self::List => "list",
            Self::Watch => "watch",
        }
    }
}

/// Those of one ring.
pub(crate) struct ReadErrors {
    ring: String,
    metrics: Arc<RingMetrics>,
    by_kind_and_read: Mutex<BTreeMap<(String, Read), Tally>>,
}

impl ReadErrors {
    pub fn new(ring: &str, metrics: Arc<RingMetrics>) -> Self {
        Self { ring: ring.into(), metrics, by_kind_and_read: Mutex::default() }
    }

    pub fn report(&self, kind: &str, read: Read, failure: &Failure) {
        let verb = read.verb();
        debug!(ring = self.ring, kind, error = failure.message, "a {verb} failed");
        // Any watch's version expires now and then, and a new list follows.
        if read == Read::Watch && failure.is_expired() {
            return;
        }
        self.metrics.read_failed(kind, verb);

        let to_tell = self.by_kind_and_read.lock().entry((kind.into(), read)).or_default().add(failure, Instant::now());
        if let Some(failures) = to_tell {
            let code = failure.code;
            warn!(ring = self.ring, kind, code, error = failure.message, failures, "cannot {verb}; retrying");
        }
    }
}

#[derive(Default)]
struct Tally {
    last_warning: Option<Instant>,
    /// The failures since then.
    untold: u64,
}

impl Tally {
    /// If a warning is due, how many failures it stands for.
    fn add(&mut self, failure: &Failure, now: Instant) -> Option<u64> {
        self.untold += 1;
        let is_routine = failure.code == Some(429) && self.untold <= ROUTINE_THROTTLINGS;
        let warned_lately = self.last_warning.is_some_and(|last| now < last + WARNING_INTERVAL);
        if is_routine || warned_lately {
            return None;
        }
        self.last_warning = Some(now);
        Some(std::mem::take(&mut self.untold))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second of each warning and its count, with one failure a second.
    fn warnings(code: u16) -> Vec<(u64, u64)> {
        let mut tally = Tally::default();
        let start = Instant::now();
        let failure = Failure::http(code, "");
        (0..150)
            .filter_map(|second| Some((second, tally.add(&failure, start + Duration::from_secs(second))?)))
            .collect()
    }

    #[test]
    fn a_lasting_failure_is_told_at_once_and_then_once_a_minute() {
        assert_eq!(warnings(403), [(0, 1), (60, 60), (120, 60)]);
    }

    #[test]
    fn throttling_is_told_only_if_it_goes_on() {
        assert_eq!(warnings(429), [(3, 4), (63, 60), (123, 60)]);
    }
}
