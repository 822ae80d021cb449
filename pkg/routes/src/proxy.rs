//! The data plane: one coalesced pass with no Lease, which keeps this process's NGINX current.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::anyhow;
use shoal_runtime::{Gauge, Shards, World};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::Mutex,
};
use tracing::{error, info};

use crate::{
    Settings,
    inputs::{Inputs, Role},
    nginx::Nginx,
    resolve::{Scene, resolve},
    table::Table,
};

/// The counter of configurations loaded, the first included.
const RELOADS: &str = "shoal_proxy_reloads";
/// The gauge that is 1 if the last configuration was loaded and 0 if not. It is absent until the first is.
pub const CURRENT: &str = "shoal_proxy_config_current";
const RETRY: Duration = Duration::from_secs(5);
const SUBJECT: &str = "nginx";

/// Where a proxy takes traffic.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Listen {
    /// Plain HTTP.
    pub http: SocketAddr,
    /// HTTPS for Ingresses, and passthrough for TLSRoutes.
    pub tls: SocketAddr,
}

impl Listen {
    /// The two addresses.
    pub fn new(http: SocketAddr, tls: SocketAddr) -> Self {
        Self { http, tls }
    }
}

/// `load` says whether the table is now served.
fn world<F>(settings: Settings, load: impl Fn(Table) -> F + Send + Sync + 'static) -> World
where
    F: Future<Output = bool> + Send + 'static,
{
    let mut world = World::new("proxy").min_interval(settings.min_interval).resync(Duration::MAX);
    let (inputs, load, mut last) = (Inputs::declare(&mut world, &settings, Role::Proxy), world.effect(load), None);
    world.plan(move |view, plan| {
        if view.result(SUBJECT, load) == Some(&false) {
            last = None;
            plan.again_in(RETRY);
        }
        // Only whole passes keep the minimum interval.
        if view.targets().is_none() {
            let table = resolve(Scene { view, inputs: &inputs, settings: &settings }).table;
            if last.as_ref() != Some(&table) {
                plan.subject(SUBJECT).perform(load, last.insert(table).clone());
            }
        }
    });
    world
}

/// Runs `nginx` from PATH until the replica leaves. It is an error if NGINX ends by itself.
pub async fn proxy(shards: &Shards, settings: Settings, listen: Listen) -> anyhow::Result<()> {
    let (nginx, mut children) = (Arc::new(Mutex::new(Nginx::new(listen).await?)), signal(SignalKind::child())?);
    let (own, metrics) = (nginx.clone(), shards.metrics().clone());
    let load = move |table: Table| {
        let (nginx, metrics) = (own.clone(), metrics.clone());
        async move {
            let (hosts, passthrough) = (table.sites.len(), table.passthrough.len());
            let result = nginx.lock().await.load(table).await;
            match &result {
                Ok(true) => info!(hosts, passthrough, "loaded a configuration"),
                Ok(false) => {}
                Err(failure) => {
                    error!(error = format!("{failure:#}"), "cannot load a configuration; the last one stays")
                }
            }
            metrics.count(RELOADS, "Configurations that NGINX has loaded", matches!(result, Ok(true)).into());
            if result.is_ok() || metrics.get(CURRENT).is_some() {
                metrics.set(Gauge::new(CURRENT, "1 if NGINX has the latest configuration", result.is_ok().into()));
            }
            result.is_ok()
        }
    };
    let ended = async {
        loop {
            children.recv().await;
            if let Some(status) = nginx.lock().await.exited() {
                return anyhow!("NGINX ended with {status}");
            }
        }
    };
    let result = tokio::select! {
        result = shards.run_local(world(settings, load)) => result.map_err(Into::into),
        error = ended => Err(error),
    };
    nginx.lock().await.stop().await;
    result
}

#[cfg(test)]
mod tests;
