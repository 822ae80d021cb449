//! A shoal process, and what its `/metrics` say.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use crate::{
    eventually,
    process::{Process, Signal},
    proxy::Proxy,
};

pub struct Replica {
    pub identity: String,
    /// Its `--listen` address.
    pub address: String,
    pub process: Process,
    pub proxy: Option<Proxy>,
}

/// The body of a page on loopback.
pub async fn http_get(url: String) -> Result<String> {
    let agent = ureq::Agent::config_builder()
        .proxy(None)
        .timeout_global(Some(std::time::Duration::from_secs(5)))
        .build()
        .new_agent();
    tokio::task::spawn_blocking(move || Ok(agent.get(url).call()?.into_body().read_to_string()?)).await?
}

impl Replica {
    pub async fn get(&self, path: &str) -> Result<String> {
        http_get(format!("http://{}{path}", self.address)).await
    }

    pub async fn ready(&mut self) -> Result<()> {
        let exited = eventually("a replica to be ready", async || match self.process.exited() {
            Some(status) => Ok(Some(status)),
            None => self.get("/readyz").await.map(|_| None),
        });
        match exited.await? {
            Some(status) => bail!("{} ended with {status}: {}", self.identity, self.process.log_tail()),
            None => Ok(()),
        }
    }

    pub async fn metrics(&self) -> Result<Metrics> {
        self.get("/metrics").await.map(Metrics)
    }

    pub fn kill(&mut self) -> Result<()> {
        self.process.signal(Signal::SIGKILL)
    }

    /// Sends SIGTERM, and waits for a clean exit.
    pub async fn stop(&mut self) -> Result<()> {
        self.process.signal(Signal::SIGTERM)?;
        let status =
            eventually("a replica to exit", async || self.process.exited().ok_or(anyhow::anyhow!("it is running")))
                .await?;
        ensure!(status.success(), "{} ended with {status}: {}", self.identity, self.process.log_tail());
        Ok(())
    }

    /// # Panics
    /// If the lab was started without proxies.
    pub fn proxy(&self) -> &Proxy {
        self.proxy.as_ref().expect("the lab has no proxies")
    }
}

/// A scrape, in the Prometheus text format.
#[derive(Clone, Debug, Default)]
pub struct Metrics(pub String);

impl Metrics {
    /// The labels and value of each sample of a metric.
    pub fn samples<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a str, f64)> {
        let samples = self.0.lines().filter_map(move |line| line.strip_prefix(name)?.rsplit_once(' '));
        samples
            .filter(|(labels, _)| labels.is_empty() || labels.starts_with('{'))
            .filter_map(|(labels, value)| Some((labels, value.parse().ok()?)))
    }

    pub fn sum(&self, name: &str) -> f64 {
        self.sum_where(name, "")
    }

    /// The sum over samples whose labels contain `part`.
    pub fn sum_where(&self, name: &str, part: &str) -> f64 {
        self.samples(name).filter(|(labels, _)| labels.contains(part)).fold(0.0, |sum, (_, value)| sum + value)
    }

    fn shards(&self, name: &str) -> BTreeSet<u16> {
        self.samples(name)
            .filter_map(|(labels, _)| labels.split_once("shard=\"")?.1.split('"').next()?.parse().ok())
            .collect()
    }

    /// The shards that it may write for now.
    pub fn owned(&self) -> BTreeSet<u16> {
        self.shards("shoal_shard_owner")
    }

    /// The owned shards whose caches are synced, so that passes run.
    pub fn working(&self) -> BTreeSet<u16> {
        self.shards("shoal_shard_objects")
    }
}
