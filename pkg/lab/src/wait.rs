//! Waiting on conditions.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::{Instant, sleep};

/// Generous, because it only bounds how long a failure takes to show.
const PATIENCE: Duration = Duration::from_secs(120);
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Polls until `check` succeeds. Its last error says what was still wrong.
pub async fn within<T>(patience: Duration, what: &str, mut check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match check().await {
            Ok(value) => return Ok(value),
            Err(error) if start.elapsed() > patience => bail!("waited {patience:?} for {what}: {error:#}"),
            Err(_) => sleep(pause_after(start.elapsed())).await,
        }
    }
}

pub async fn eventually<T>(what: &str, check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    within(PATIENCE, what, check).await
}

/// A short wait ends promptly, and a long one costs little.
fn pause_after(waited: Duration) -> Duration {
    (waited / 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}
