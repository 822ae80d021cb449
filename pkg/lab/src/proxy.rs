//! A fault proxy between one replica and the API server.
//!
//! It speaks plain HTTP on loopback and adds the credentials itself, so that it can tell requests
//! apart. What it forwards goes on even if the replica hangs up, as it would on a real network.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use bytes::Bytes;
use futures::StreamExt;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use parking_lot::Mutex;
use tokio::{
    net::TcpListener,
    sync::{oneshot, watch},
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

const GONE: &str = "{\"type\":\"ERROR\",\"object\":{\"kind\":\"Status\",\"reason\":\"Expired\",\"code\":410}}\n";

type Body = UnsyncBoxBody<Bytes, Infallible>;
type Matcher = Box<dyn Fn(&Method, &str, &str) -> bool + Send>;

/// What goes wrong. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Faults {
    /// Requests vanish, and so does all that comes back.
    pub cut_off: bool,
    /// Requests arrive, and all that comes back vanishes.
    pub deaf: bool,
    pub latency: Duration,
    /// The share of requests that get a 429 or 500 instead.
    pub errors: f64,
    /// The share of writes whose reply is lost after they commit.
    pub lost_replies: f64,
    /// Watch events, those of Leases aside, arrive this much later.
    pub watch_lag: Duration,
}

struct Shared {
    upstream: kube::Client,
    faults: Mutex<Faults>,
    rng: Mutex<fastrand::Rng>,
    /// Watches opened under an earlier value deliver nothing more.
    era: watch::Sender<u64>,
    /// The path of each open watch. Dropping its sender expires it.
    watches: Mutex<Vec<(String, oneshot::Sender<()>)>>,
    trap: Mutex<Option<(Matcher, oneshot::Sender<Held>)>>,
}

/// A write that was kept from the API server.
pub struct Held {
    pub description: String,
    request: Request<Bytes>,
    upstream: kube::Client,
}

impl Held {
    /// Lets it land, and returns the API server's status.
    pub async fn deliver(self) -> Result<u16> {
        Ok(self.upstream.send(self.request.map(|body| body.to_vec().into())).await?.status().as_u16())
    }
}

pub struct Proxy {
    pub url: String,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(mut upstream: kube::Config, seed: u64) -> Result<Self> {
        upstream.default_retry = false;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let (faults, rng, era) = (Mutex::default(), fastrand::Rng::with_seed(seed).into(), watch::Sender::new(0));
        let shared = Arc::new(Shared {
            upstream: upstream.try_into()?,
            faults,
            rng,
            era,
            watches: Default::default(),
            trap: Mutex::default(),
        });
        let served = shared.clone();
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let (shared, _) = (served.clone(), stream.set_nodelay(true));
                let service = service_fn(move |request| shared.clone().serve(request));
                connections
                    .spawn(http1::Builder::new().serve_connection(hyper_util::rt::TokioIo::new(stream), service));
            }
        });
        Ok(Self { url, shared, _server: AbortOnDropHandle::new(server) })
    }

    pub fn set(&self, change: impl FnOnce(&mut Faults)) {
        change(&mut self.shared.faults.lock());
    }

    /// Makes every open watch fall silent without closing. New ones work.
    pub fn silence_watches(&self) {
        self.shared.era.send_modify(|era| *era += 1);
    }

    /// Ends every open watch with 410 Gone, so that the replica must list again.
    pub fn expire_watches(&self) {
        self.shared.watches.lock().clear();
    }

    /// How many watches of this path are open.
    pub fn open_watches(&self, path: &str) -> usize {
        self.shared.watches.lock().iter().filter(|(of, expiry)| of == path && !expiry.is_closed()).count()
    }

    /// Keeps back the next request for which `matches(method, path, body)` holds. The replica
    /// gets no answer.
    pub fn hold(&self, matches: impl Fn(&Method, &str, &str) -> bool + Send + 'static) -> oneshot::Receiver<Held> {
        let (caught, held) = oneshot::channel();
        *self.shared.trap.lock() = Some((Box::new(matches), caught));
        held
    }
}

impl Shared {
    fn chance(&self, share: f64) -> bool {
        share > 0.0 && self.rng.lock().f64() < share
    }

    /// Ends when traffic flows again, as TCP's retransmissions would have it.
    async fn passable(&self, blocked: fn(&Faults) -> bool) {
        while blocked(&self.faults.lock()) {
            sleep(Duration::from_millis(20)).await;
        }
    }

    /// An error closes the connection with no reply.
    async fn serve(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        ["host", "authorization"].iter().for_each(|name| _ = head.headers.remove(*name));
        let path = head.uri.path().to_owned();
        let is_watch = head.uri.query().is_some_and(|query| query.contains("watch=true"));
        let is_write = head.method != Method::GET;

        let wanted = |(matches, caught): &mut (Matcher, oneshot::Sender<Held>)| {
            !caught.is_closed() && matches(&head.method, &path, &String::from_utf8_lossy(&body))
        };
        let trap = self.trap.lock().take_if(wanted);
        if let Some((_, caught)) = trap {
            let description = format!("{} {path}", head.method);
            let _ = caught.send(Held {
                description,
                request: Request::from_parts(head, body),
                upstream: self.upstream.clone(),
            });
            return std::future::pending().await;
        }
        self.passable(|faults| faults.cut_off).await;
        let faults = self.faults.lock().clone();
        if self.chance(faults.errors) {
            let code = if self.chance(0.5) { 429 } else { 500 };
            let status = format!(
                r#"{{"kind":"Status","apiVersion":"v1","status":"Failure","message":"an injected fault","code":{code}}}"#
            );
            return Ok(Response::builder().status(code).body(Full::from(status).boxed_unsync())?);
        }
        let (upstream, opened) = (self.upstream.clone(), *self.era.borrow());
        let forwarded = tokio::spawn(async move {
            if !faults.latency.is_zero() {
                sleep(faults.latency).await;
            }
            upstream.send(Request::from_parts(head, body.to_vec().into())).await
        });
        let (head, body) = forwarded.await??.into_parts();
        self.passable(|faults| faults.cut_off || faults.deaf).await;
        anyhow::ensure!(!(is_write && self.chance(faults.lost_replies)), "a lost reply");
        if !is_watch {
            return Ok(Response::from_parts(head, Full::new(body.collect_bytes().await?).boxed_unsync()));
        }

        // Read ahead, so that lag delays every event alike instead of adding up.
        let (sender, events) = futures::channel::mpsc::unbounded();
        let (expiry, expired) = oneshot::channel();
        self.watches.lock().retain(|(_, expiry)| !expiry.is_closed());
        self.watches.lock().push((path.clone(), expiry));
        let reader = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut chunks = std::pin::pin!(body.into_data_stream().take_until(expired));
            while let Some(Ok(chunk)) = chunks.next().await {
                let _ = sender.unbounded_send((Instant::now(), Some(chunk)));
            }
            let _ = sender.unbounded_send((Instant::now(), chunks.is_stopped().then_some(Bytes::from(GONE))));
        }));
        let lags = !path.ends_with("/leases");
        let frames = events.filter_map(move |(at, chunk)| {
            let (shared, _keep) = (self.clone(), &reader);
            async move {
                let lag = shared.faults.lock().watch_lag;
                if lags && !lag.is_zero() {
                    sleep_until(at + lag).await;
                }
                shared.passable(|faults| faults.cut_off || faults.deaf).await;
                if *shared.era.borrow() != opened {
                    std::future::pending::<()>().await;
                }
                Some(Ok(Frame::data(chunk?)))
            }
        });
        Ok(Response::from_parts(head, StreamBody::new(frames).boxed_unsync()))
    }
}
