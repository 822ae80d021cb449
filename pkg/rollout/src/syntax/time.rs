//! Arithmetic on times.

use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

pub(crate) fn seconds_up(duration: Duration) -> u32 {
    u32::try_from(duration.as_nanos().div_ceil(1_000_000_000)).unwrap_or(u32::MAX).min(i32::MAX as u32)
}

/// Whole seconds, as Kubernetes writes times.
pub(crate) fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// How long until `wait` has passed since `start`; `None` once it has.
pub(crate) fn remaining(start: Timestamp, wait: Duration, now: Timestamp) -> Option<Duration> {
    let passed = now.duration_since(start).max(SignedDuration::ZERO).unsigned_abs();
    wait.checked_sub(passed).filter(|left| !left.is_zero())
}
