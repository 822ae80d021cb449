//! Ends a term whose work is stuck.

use std::time::Duration;

use tokio::time::sleep;
use tracing::error;

use crate::client::permit::Permit;

/// How often in one stall timeout the watchdog looks.
const LOOKS: u32 = 8;

pub(super) struct Watchdog<'a> {
    pub permit: &'a Permit,
    pub stall_timeout: Duration,
    /// How long work may go on once the term is closed.
    pub grace: Duration,
}

impl Watchdog<'_> {
    /// `None` if `work` was given up, which ends the term.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let out_of_grace = async {
            self.permit.closed().await;
            sleep(self.grace).await;
        };
        tokio::select! {
            biased;
            done = work => Some(done),
            () = out_of_grace => None,
            () = self.stalled() => {
                error!(shard = %self.permit.shard, "no pass finished in {:?}; letting the shard go", self.stall_timeout);
                self.permit.stall();
                None
            }
        }
    }

    async fn stalled(&self) {
        let mut idle_looks = 0;
        while idle_looks < LOOKS {
            sleep(self.stall_timeout / LOOKS).await;
            // Work that gets somewhere is slow, not stuck. In an outage no other replica would do better.
            let is_excused = self.permit.take_progress() || !self.permit.is_valid();
            idle_looks = if is_excused { 0 } else { idle_looks + 1 };
        }
    }
}
