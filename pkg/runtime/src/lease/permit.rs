//! The right to write for one shard, for one term.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{ShardCount, ShardId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Validity {
    Until(Instant),
    /// No Lease is involved.
    Always,
    Void,
}

impl Validity {
    fn holds(self) -> bool {
        match self {
            Self::Until(deadline) => Instant::now() < deadline,
            Self::Always => true,
            Self::Void => false,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Permit {
    pub shard: ShardId,
    pub count: ShardCount,
    pub epoch: i32,
    validity: watch::Sender<Validity>,
    closing: CancellationToken,
    returned: AtomicBool,
    stalled: AtomicBool,
    progress: AtomicBool,
}

impl Permit {
    pub fn new(shard: ShardId, count: ShardCount, epoch: i32, validity: Validity) -> Arc<Self> {
        let validity = watch::Sender::new(validity);
        Arc::new(Self {
            shard,
            count,
            epoch,
            validity,
            closing: CancellationToken::new(),
            returned: false.into(),
            stalled: false.into(),
            progress: false.into(),
        })
    }

    /// Whether a write may start now.
    pub fn is_valid(&self) -> bool {
        !self.closing.is_cancelled() && self.validity.borrow().holds()
    }

    /// Whether no other replica can have the shard yet. It still holds during a handover, up to
    /// the moment when the term's work has ended.
    pub fn is_exclusive(&self) -> bool {
        !self.returned.load(Ordering::SeqCst) && self.validity.borrow().holds()
    }

    /// Waits out a lapse. A permit that lapsed in an outage resumes if nobody took the shard.
    pub async fn valid(&self) {
        let _ = self.validity.subscribe().wait_for(|validity| validity.holds()).await;
    }

    /// Ends once another replica could have the shard.
    pub async fn lapsed(&self) {
        let mut validity = self.validity.subscribe();
        loop {
            let now = *validity.borrow_and_update();
            match now {
                _ if !now.holds() => return,
                Validity::Until(deadline) => drop(tokio::time::timeout_at(deadline, validity.changed()).await),
                Validity::Always | Validity::Void => drop(validity.changed().await),
            }
        }
    }

    pub fn extend(&self, validity: Validity) {
        self.validity.send_if_modified(|old| std::mem::replace(old, validity) != validity);
    }

    /// Ends the term: start nothing more, and finish what is in flight.
    pub fn close(&self) {
        self.closing.cancel();
    }

    pub async fn closed(&self) {
        self.closing.cancelled().await;
    }

    /// Ends the term, and asks that another replica have the next.
    pub fn stall(&self) {
        self.stalled.store(true, Ordering::Relaxed);
        self.close();
    }

    pub fn note_progress(&self) {
        self.progress.store(true, Ordering::Relaxed);
    }

    pub fn take_progress(&self) -> bool {
        self.progress.swap(false, Ordering::Relaxed)
    }

    pub fn has_stalled(&self) -> bool {
        self.stalled.load(Ordering::Relaxed)
    }
}

/// A permit on loan to a shard's task. Dropping it says that nothing acts for the shard.
pub(crate) struct Grant {
    pub permit: Arc<Permit>,
    pub done: tokio::sync::mpsc::UnboundedSender<Arc<Permit>>,
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.permit.close();
        self.permit.returned.store(true, Ordering::SeqCst);
        let _ = self.done.send(self.permit.clone());
    }
}
