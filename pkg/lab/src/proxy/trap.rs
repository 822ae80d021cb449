//! Catching one request, to let it land late.

use anyhow::Result;
use bytes::Bytes;
use http::{Method, Request};
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// Is given a request's method, path and body.
pub(super) type Matcher = Box<dyn Fn(&Method, &str, &str) -> bool + Send>;

/// A write that was kept from the API server.
pub struct Held {
    pub description: String,
    request: Request<Bytes>,
    upstream: kube::Client,
}

impl Held {
    pub(super) fn new(request: Request<Bytes>, upstream: kube::Client) -> Self {
        Self { description: format!("{} {}", request.method(), request.uri().path()), request, upstream }
    }

    /// Lets it land, and returns the API server's status.
    pub async fn deliver(self) -> Result<u16> {
        let response = self.upstream.send(self.request.map(|body| body.to_vec().into())).await?;
        Ok(response.status().as_u16())
    }
}

#[derive(Default)]
pub(super) struct Trap {
    bait: Mutex<Option<Bait>>,
}

struct Bait {
    matches: Matcher,
    catcher: oneshot::Sender<Held>,
}

impl Trap {
    pub fn set(&self, matches: Matcher) -> oneshot::Receiver<Held> {
        let (catcher, caught) = oneshot::channel();
        *self.bait.lock() = Some(Bait { matches, catcher });
        caught
    }

    /// Whom to give this request to, if it springs the trap. It does so once, and only while someone waits.
    pub fn spring(&self, request: &Request<Bytes>) -> Option<oneshot::Sender<Held>> {
        let sprung = self.bait.lock().take_if(|bait| {
            let body = String::from_utf8_lossy(request.body());
            !bait.catcher.is_closed() && (bait.matches)(request.method(), request.uri().path(), &body)
        });
        sprung.map(|bait| bait.catcher)
    }
}
