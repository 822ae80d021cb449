//! `/healthz`, `/readyz` and `/metrics`.

use std::{collections::BTreeSet, net::SocketAddr};

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use shoal_runtime::{Metrics, Shards};
use tokio::net::TcpListener;

pub async fn bind(addresses: &BTreeSet<SocketAddr>) -> Result<Vec<TcpListener>> {
    let mut listeners = Vec::new();
    for address in addresses {
        let bound = TcpListener::bind(address).await;
        listeners.push(bound.with_context(|| format!("cannot listen on {address}; choose another address"))?);
    }
    Ok(listeners)
}

pub fn spawn(listeners: Vec<TcpListener>, shards: &Shards, is_ready: fn(&Metrics) -> bool) {
    let metrics = async |State(shards): State<Shards>| {
        ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], shards.metrics().render())
    };
    let router = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(async move |State(shards)| ready(&shards, is_ready)))
        .route("/metrics", get(metrics));
    for listener in listeners {
        tokio::spawn(axum::serve(listener, router.clone().with_state(shards.clone())).into_future());
    }
}

/// Owning no shard is no reason to be unready, or a rolling update could never finish.
fn ready(shards: &Shards, is_ready: fn(&Metrics) -> bool) -> (StatusCode, &'static str) {
    let metrics = shards.metrics();
    if shards.is_leaving() {
        (StatusCode::SERVICE_UNAVAILABLE, "handing shards over\n")
    } else if metrics.get(shoal_rollout::PEER_ACTIVE) == Some(1) {
        (StatusCode::OK, "standing by: the peer operator holds its leader Lease\n")
    } else if is_ready(metrics) {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "starting\n")
    }
}
