//! The API server's wall clock, so that replicas agree on timestamps whatever their own clocks say.

use std::time::Instant;

use k8s_openapi::jiff::{SignedDuration, Timestamp, fmt::rfc2822};
use parking_lot::Mutex;

/// The `Date` header has whole seconds and arrives late, so a smaller difference is noise.
const NOISE: SignedDuration = SignedDuration::from_secs(3);

#[derive(Clone, Copy, Debug)]
struct Reading {
    date: Timestamp,
    taken: Instant,
}

#[derive(Debug, Default)]
pub(crate) struct ServerClock(Mutex<Option<Reading>>);

impl ServerClock {
    pub fn observe(&self, headers: &http::HeaderMap) {
        let Some(header) = headers.get(http::header::DATE) else { return };
        if let Ok(date) = rfc2822::DateTimeParser::new().parse_timestamp(header.as_bytes()) {
            *self.0.lock() = Some(Reading { date, taken: Instant::now() });
        }
    }

    pub fn is_set(&self) -> bool {
        self.0.lock().is_some()
    }

    pub fn now(&self) -> Timestamp {
        let local = Timestamp::now();
        let server = self.0.lock().and_then(|reading| reading.date.checked_add(reading.taken.elapsed()).ok());
        server.filter(|server| server.duration_since(local).abs() > NOISE).unwrap_or(local)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_far_from_the_local_clock_is_believed() {
        let clock = ServerClock::default();
        clock.observe(&[(http::header::DATE, "Sun, 06 Nov 1994 08:49:37 GMT".parse().unwrap())].into_iter().collect());
        assert!(clock.now().to_string().starts_with("1994-11-06T08:"));
    }
}
