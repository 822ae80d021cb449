//! Notices when a task that should run for ever has died.
//!
//! Such tasks retry whatever the API server does to them, so an outage is never a death.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock},
};

use futures::FutureExt;
use tokio_util::sync::CancellationToken;
use tracing::error;

use crate::error::{Error, panic_message};

#[derive(Clone)]
struct Death {
    part: String,
    cause: String,
}

/// Remembers the first death for good.
#[derive(Clone, Default)]
pub(crate) struct Health(Arc<OnceLock<Death>>);

impl Health {
    pub fn check(&self) -> Result<(), Error> {
        match self.0.get().cloned() {
            Some(Death { part, cause }) => Err(Error::Died { part, cause }),
            None => Ok(()),
        }
    }
}

/// Looks after the parts of one controller.
#[derive(Clone)]
pub(crate) struct Supervisor {
    ring: String,
    of_controller: Health,
    of_replica: Health,
    /// Asks the controller to hand its shards over. A death does, since it would work on a frozen cache.
    pub stop: CancellationToken,
}

impl Supervisor {
    pub fn new(ring: &str, of_replica: Health, stop: CancellationToken) -> Self {
        Self { ring: ring.into(), of_controller: Health::default(), of_replica, stop }
    }

    /// Runs `work`. If it panics, `part` has died.
    pub async fn supervise(&self, part: &str, work: impl Future<Output = ()>) {
        if let Err(panic) = AssertUnwindSafe(work).catch_unwind().await {
            self.note_death(part, panic_message(&*panic));
        }
    }

    pub fn note_death(&self, part: &str, cause: &str) {
        let death = Death { part: format!("{part} in ring {}", self.ring), cause: cause.into() };
        self.of_controller.0.get_or_init(|| death.clone());
        self.of_replica.0.get_or_init(|| death);
        self.stop.cancel();
        error!(ring = self.ring, cause, "{part} has died; the controller stops");
    }

    /// Fails if a part of this controller has died.
    pub fn check(&self) -> Result<(), Error> {
        self.of_controller.check()
    }
}
