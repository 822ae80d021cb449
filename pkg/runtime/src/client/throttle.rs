//! The limits that a replica's shards of one ring share.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep_until},
};

use crate::config::Config;

/// The right to work on one subject, until it is dropped.
pub(crate) type Slot = OwnedSemaphorePermit;

pub(crate) struct Throttle {
    slots: Arc<Semaphore>,
    /// The least time between two writes.
    gap: Option<Duration>,
    next_write: Mutex<Instant>,
}

impl Throttle {
    pub fn new(config: &Config) -> Self {
        Self {
            slots: Arc::new(Semaphore::new(config.concurrency.get() as usize)),
            gap: config.write_rate.map(|rate| Duration::from_secs(1) / rate.get()),
            next_write: Mutex::new(Instant::now()),
        }
    }

    pub async fn slot(&self) -> Option<Slot> {
        self.slots.clone().acquire_owned().await.ok()
    }

    /// Waits until the write rate allows one more.
    pub async fn pace(&self) {
        if let Some(gap) = self.gap {
            sleep_until(self.book_turn(gap)).await;
        }
    }

    fn book_turn(&self, gap: Duration) -> Instant {
        let mut next_write = self.next_write.lock();
        let turn = Instant::now().max(*next_write);
        *next_write = turn + gap;
        turn
    }
}
