//! How a pass reaches the outside, and the fenced way of doing so.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use kube::Client;
use tokio::time::{Instant, timeout};

use super::{
    permit::Permit,
    throttle::{Slot, Throttle},
};
use crate::request::{call::Call, failure::Failure};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

/// What a pass needs from outside: the API server, or the simulator.
pub(crate) trait Transport: Send + Sync {
    /// The reply's body.
    fn send<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<String, Failure>>;
    /// Fails unless the shard may act now.
    fn check_permit(&self) -> Result<(), Failure>;
    /// Waits for a turn to work on one subject.
    fn slot(&self) -> BoxFuture<'_, Option<Slot>>;
    fn now(&self) -> Instant;
}

/// Sends a request only while the shard's permit is valid.
pub(crate) struct Fenced {
    pub client: Client,
    pub permit: Arc<Permit>,
    pub throttle: Arc<Throttle>,
}

impl Fenced {
    async fn exchange(&self, call: &Call) -> Result<String, Failure> {
        let request = call.request()?;
        let is_write = matches!(call, Call::Write { .. });
        if is_write {
            tokio::select! {
                () = self.throttle.pace() => {}
                () = self.permit.closed() => {}
            }
        }

        // Last, so that nothing waits between the check and the send.
        self.check_permit()?;
        let reply = timeout(REQUEST_TIMEOUT, self.client.request_text(request)).await;
        let reply = reply.map_err(|_| Failure::timed_out())??;
        if is_write {
            self.permit.note_progress();
        }
        Ok(reply)
    }
}

impl Transport for Fenced {
    fn send<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<String, Failure>> {
        self.exchange(call).boxed()
    }

    fn check_permit(&self) -> Result<(), Failure> {
        if self.permit.is_valid() { Ok(()) } else { Err(Failure::lapsed()) }
    }

    fn slot(&self) -> BoxFuture<'_, Option<Slot>> {
        let slot = async {
            tokio::select! {
                slot = self.throttle.slot() => slot,
                () = self.permit.closed() => None,
            }
        };
        slot.boxed()
    }

    fn now(&self) -> Instant {
        Instant::now()
    }
}
