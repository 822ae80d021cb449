//! One request's way to the API server and back, through whatever goes wrong.

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use bytes::Bytes;
use futures::StreamExt;
use http::{
    Method, Request, Response,
    header::{AUTHORIZATION, HOST},
};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use serde_json::json;
use tokio::time::{sleep, sleep_until};

use super::{
    faults::Network,
    trap::{Held, Trap},
    watches::{Era, Watches},
};

type Body = UnsyncBoxBody<Bytes, Infallible>;

pub(super) struct Relay {
    upstream: kube::Client,
    pub network: Network,
    pub watches: Watches,
    pub trap: Trap,
}

impl Relay {
    pub fn new(upstream: kube::Client, seed: u64) -> Self {
        Self { upstream, network: Network::new(seed), watches: Watches::default(), trap: Trap::default() }
    }

    /// An error closes the connection with no reply.
    pub async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        let request = for_upstream(request).await?;
        if let Some(catcher) = self.trap.spring(&request) {
            catcher.send(Held::new(request, self.upstream.clone())).ok();
            return pending().await;
        }
        let path = request.uri().path().to_owned();
        let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
        let is_write = request.method() != Method::GET;

        self.network.until_requests_pass().await;
        let faults = self.network.faults();
        if self.network.strikes(faults.errors) {
            return refusal(if self.network.strikes(0.5) { 429 } else { 500 });
        }
        let opened_in = self.watches.era();
        let (head, body) = self.forward(request, faults.latency).await?.into_parts();

        self.network.until_replies_pass().await;
        if is_write && self.network.strikes(faults.lost_replies) {
            bail!("a lost reply");
        }
        let body = if is_watch {
            self.watch_body(&path, body, opened_in)
        } else {
            Full::new(body.collect_bytes().await?).boxed_unsync()
        };
        Ok(Response::from_parts(head, body))
    }

    /// In a task of its own, so that it lands even if the replica hangs up.
    async fn forward(&self, request: Request<Bytes>, latency: Duration) -> Result<Response<kube::client::Body>> {
        let upstream = self.upstream.clone();
        let forwarded = tokio::spawn(async move {
            if !latency.is_zero() {
                sleep(latency).await;
            }
            upstream.send(request.map(|body| body.to_vec().into())).await
        });
        Ok(forwarded.await??)
    }

    fn watch_body(self: Arc<Self>, path: &str, body: kube::client::Body, opened_in: Era) -> Body {
        let may_lag = !path.ends_with("/leases");
        let frames = self.watches.read_ahead(path, body).filter_map(move |arrival| {
            let relay = self.clone();
            async move {
                let lag = relay.network.faults().watch_lag;
                if may_lag && !lag.is_zero() {
                    sleep_until(arrival.at + lag).await;
                }
                relay.network.until_replies_pass().await;
                if relay.watches.era() != opened_in {
                    pending::<()>().await;
                }
                arrival.chunk.map(|chunk| Ok(Frame::data(chunk)))
            }
        });
        StreamBody::new(frames).boxed_unsync()
    }
}

/// The whole request, without the headers that the upstream client sets itself.
async fn for_upstream(request: Request<Incoming>) -> Result<Request<Bytes>> {
    let (mut head, body) = request.into_parts();
    head.headers.remove(HOST);
    head.headers.remove(AUTHORIZATION);
    Ok(Request::from_parts(head, body.collect().await?.to_bytes()))
}

fn refusal(code: u16) -> Result<Response<Body>> {
    let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": "an injected fault", "code": code});
    Ok(Response::builder().status(code).body(Full::from(status.to_string()).boxed_unsync())?)
}
