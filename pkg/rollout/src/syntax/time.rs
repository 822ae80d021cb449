//! Arithmetic on times.

use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

/// Seconds, rounded up, and no more than a Kubernetes `int32` holds.
pub(crate) fn seconds_up(duration: Duration) -> u32 {
    let seconds = duration.as_nanos().div_ceil(Duration::from_secs(1).as_nanos());
    i32::try_from(seconds).unwrap_or(i32::MAX).unsigned_abs()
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
