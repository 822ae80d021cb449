//! A cluster with shoal's CRDs, a fleet and a checker, ready for replicas.

use std::{
    path::{Path, PathBuf},
    process::{Command, Output},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{
    api::{self, Api},
    audit::Audit,
    checker::Checker,
    cluster::{ApiServer, Cluster, User},
    eventually,
    fleet::{Fleet, Timing},
    process::{free_port, run},
    proxy::Proxy,
    replica::Replica,
    within,
};

pub const NAMESPACE: &str = "skyhook";

#[derive(Clone, Debug)]
pub struct Options {
    pub nodes: usize,
    pub timing: Timing,
    /// Put each replica behind a fault proxy.
    pub proxies: bool,
    /// Give replicas an API server of their own, which can be stopped while the checker watches on.
    pub own_server: bool,
    /// Flags for every replica.
    pub flags: Vec<String>,
    pub seed: u64,
}

impl Options {
    /// Quick stages and default settings.
    pub fn nodes(nodes: usize) -> Self {
        let timing = Timing { stage: Duration::from_millis(100), reboot: Duration::from_millis(300) };
        Self { nodes, timing, proxies: false, own_server: false, flags: Vec::new(), seed: 0 }
    }

    #[must_use]
    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|flag| flag.to_string()));
        self
    }
}

pub struct Lab {
    pub api: Api,
    pub fleet: Fleet,
    pub checker: Checker,
    pub options: Options,
    pub shoal: PathBuf,
    own_server: Option<ApiServer>,
    pub cluster: Cluster,
}

/// Cargo, to be run from a program that cargo runs.
pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    // What cargo sets for its program would make build scripts run again.
    let own =
        std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"));
    own.for_each(|(name, _)| _ = cargo.env_remove(name));
    cargo
}

/// Builds `shoal` in the profile of the running program, and returns its path.
pub fn build_shoal() -> Result<PathBuf> {
    let directory = std::env::current_exe()?.parent().context("no directory")?.to_owned();
    let mut cargo = cargo();
    cargo.args(["build", "--quiet", "--bin", "shoal"]).current_dir(workspace());
    cargo.args(directory.ends_with("release").then_some("--release"));
    ensure!(cargo.status().context("cannot run cargo")?.success(), "cannot build shoal");
    Ok(directory.join("shoal"))
}

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR"));
    manifest.ancestors().nth(2).unwrap_or(manifest)
}

impl Lab {
    pub async fn start(shoal: &Path, options: Options) -> Result<Self> {
        let cluster = Cluster::start().await?;
        let api = cluster.api().await?;
        api.apply_yaml(&run(Command::new(shoal).arg("crds"))?).await?;
        let lab = Self::on(cluster, shoal, options).await?;
        lab.grant(&std::fs::read_to_string(workspace().join("deploy/manifests/shoal.yaml"))?).await?;
        Ok(lab)
    }

    /// Applies the roles among rendered manifests. Replicas run under the roles that ship, so a
    /// missing permission fails a test.
    pub async fn grant(&self, manifests: &str) -> Result<()> {
        for role in api::documents(manifests)?.iter().filter(|one| api::text(&one["apiVersion"]).starts_with("rbac.")) {
            self.api.apply(role).await?;
        }
        Ok(())
    }

    /// A lab with nothing of shoal's installed.
    pub async fn on(cluster: Cluster, shoal: &Path, options: Options) -> Result<Self> {
        let api = cluster.api().await?;
        cluster.start_manager()?;
        for namespace in [NAMESPACE, "default"] {
            api.namespace(namespace).await?;
        }
        let own_server = options.own_server.then(ApiServer::new).transpose()?;
        if let Some(server) = &own_server {
            cluster.start_server(server).await?;
        }
        let fleet = Fleet::start(api.clone(), options.timing).await?;
        fleet.add_nodes(0..options.nodes).await?;
        let checker = Checker::start(api.clone()).await?;
        Ok(Self { api, fleet, checker, options, shoal: shoal.into(), own_server, cluster })
    }

    /// The API server that replicas use.
    pub fn server(&self) -> &ApiServer {
        self.own_server.as_ref().unwrap_or(&self.cluster.server)
    }

    pub fn audit(&self) -> Audit {
        Audit::from_now(self.cluster.audit_log(self.server()))
    }

    pub fn kubeconfig(&self) -> Result<PathBuf> {
        self.cluster.kubeconfig("admin", &self.cluster.server.url, User::Admin)
    }

    /// `shoal`, with none of this process's settings.
    pub fn command(&self, kubeconfig: &Path) -> Command {
        let mut command = Command::new(&self.shoal);
        command.env_clear().env("KUBECONFIG", kubeconfig);
        command
            .envs(std::env::vars().filter(|(name, _)| ["PATH", "RUST_LOG", "RUST_BACKTRACE"].contains(&name.as_str())));
        command
    }

    /// Runs a `shoal` command as an administrator.
    pub async fn cli(&self, arguments: &[&str]) -> Result<Output> {
        let mut command = tokio::process::Command::from(self.command(&self.kubeconfig()?));
        Ok(command.args(arguments).kill_on_drop(true).output().await?)
    }

    /// Starts a replica, and does not wait for it. `adjust` may add flags and variables.
    pub async fn spawn(&self, identity: &str, adjust: impl FnOnce(&mut Command)) -> Result<Replica> {
        let mut proxy = None;
        if self.options.proxies {
            proxy = Some(
                Proxy::start(self.cluster.config(&self.server().url, User::Operator).await?, self.options.seed).await?,
            );
        }
        let port = free_port()?;
        let url = proxy.as_ref().map_or(&self.server().url, |proxy| &proxy.url);
        let mut command = self.command(&self.cluster.kubeconfig(&port.to_string(), url, User::Operator)?);
        let address = format!("127.0.0.1:{port}");
        command
            .args(["run", "--namespace", NAMESPACE, "--identity", identity, "--listen", &address])
            .args(&self.options.flags);
        adjust(&mut command);
        let process = self.cluster.sandbox.spawn(&format!("{identity}-{port}"), &mut command)?;
        Ok(Replica { identity: identity.into(), address, process, proxy })
    }

    pub async fn replica(&self, identity: &str) -> Result<Replica> {
        let mut replica = self.spawn(identity, |_| {}).await?;
        replica.ready().await?;
        Ok(replica)
    }

    /// Starts `shoal-0` and so on, and waits until they share all shards evenly.
    pub async fn replicas(&self, count: usize) -> Result<Vec<Replica>> {
        let replicas =
            futures::future::try_join_all((0..count).map(async |index| self.replica(&format!("shoal-{index}")).await))
                .await?;
        Self::balanced(&replicas).await?;
        Ok(replicas)
    }

    /// Waits until every shard works on exactly one of these replicas, and counts are within one.
    pub async fn balanced(replicas: &[Replica]) -> Result<Vec<Vec<u16>>> {
        eventually("the shards to be balanced", async || {
            let (mut held, mut count) = (Vec::new(), 0.0);
            for replica in replicas {
                let metrics = replica.metrics().await?;
                count = metrics.sum("shoal_shards");
                held.push(Vec::from_iter(metrics.working()));
            }
            let mut all = held.concat();
            all.sort();
            let sizes = || held.iter().map(Vec::len);
            let even = sizes().max().zip(sizes().min()).is_some_and(|(most, least)| most - least <= 1);
            ensure!(count > 0.0 && all.into_iter().eq(0..count as u16) && even, "they are {held:?}");
            Ok(held)
        })
        .await
    }

    pub fn is_complete(rollout: &Value) -> bool {
        rollout["status"]["status"] == "complete"
            && rollout["status"]["observedGeneration"] == rollout["metadata"]["generation"]
    }

    /// Waits until a rollout is complete at its present generation, and returns it.
    pub async fn complete(&self, path: &str) -> Result<Value> {
        let patience = Duration::from_secs(180) + Duration::from_secs(self.options.nodes as u64) / 2;
        within(patience, "the rollout to complete", async || {
            let object = self.api.get(path).await?;
            let status = &object["status"];
            ensure!(Self::is_complete(&object), "it is {}: {}", status["status"], status["conditions"]);
            Ok(object)
        })
        .await
    }
}
