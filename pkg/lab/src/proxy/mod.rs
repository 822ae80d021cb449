//! A fault proxy between one replica and the API server.
//!
//! It speaks plain HTTP on loopback and adds the credentials itself, so that it can tell requests
//! apart. What it forwards goes on even if the replica hangs up, as it would on a real network.

mod faults;
mod relay;
mod trap;
mod watches;

use std::sync::Arc;

use anyhow::Result;
use http::Method;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, sync::oneshot, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;

use self::relay::Relay;
pub use self::{faults::Faults, trap::Held};

pub struct Proxy {
    pub url: String,
    relay: Arc<Relay>,
    _server: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(mut upstream: kube::Config, seed: u64) -> Result<Self> {
        upstream.default_retry = false;
        let relay = Arc::new(Relay::new(upstream.try_into()?, seed));
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let server = tokio::spawn(serve(listener, relay.clone()));
        Ok(Self { url, relay, _server: AbortOnDropHandle::new(server) })
    }

    pub fn set(&self, change: impl FnOnce(&mut Faults)) {
        self.relay.network.change(change);
    }

    /// Makes every open watch fall silent without closing. New ones work.
    pub fn silence_watches(&self) {
        self.relay.watches.silence();
    }

    /// Ends every open watch with 410 Gone, so that the replica must list again.
    pub fn expire_watches(&self) {
        self.relay.watches.expire();
    }

    /// How many watches of this path are open.
    pub fn open_watches(&self, path: &str) -> usize {
        self.relay.watches.count(path)
    }

    /// Keeps back the next request for which `matches(method, path, body)` holds. The replica
    /// gets no answer.
    pub fn hold(&self, matches: impl Fn(&Method, &str, &str) -> bool + Send + 'static) -> oneshot::Receiver<Held> {
        self.relay.trap.set(Box::new(matches))
    }
}

async fn serve(listener: TcpListener, relay: Arc<Relay>) {
    // Dropping the set closes every connection.
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        stream.set_nodelay(true).ok();
        let relay = relay.clone();
        let service = service_fn(move |request| relay.clone().answer(request));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}
