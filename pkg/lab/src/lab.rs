//! A cluster with shoal's CRDs, a fleet and a checker, ready for replicas.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Output},
    time::Duration,
};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::Value;

use crate::{
    api::{self, Api, text},
    audit::Audit,
    checker::{Checker, Rules},
    checkout::{NAMESPACE, workspace},
    cluster::{ApiServer, Cluster, User},
    fleet::Fleet,
    options::Options,
    process::{free_port, run},
    proxy::Proxy,
    replica::Replica,
    wait::{eventually, within},
};

/// The only variables that `shoal` gets from the lab's own environment.
const INHERITED: [&str; 3] = ["PATH", "RUST_LOG", "RUST_BACKTRACE"];

pub struct Lab {
    pub api: Api,
    pub fleet: Fleet,
    pub checker: Checker,
    pub options: Options,
    pub shoal: PathBuf,
    own_server: Option<ApiServer>,
    /// Last, so that it is dropped after all that uses it.
    pub cluster: Cluster,
}

impl Lab {
    pub async fn start(shoal: &Path, options: Options) -> Result<Self> {
        let cluster = Cluster::start_for(ApiServer::new()?, options.controllers).await?;
        let crds = run(Command::new(shoal).arg("crds"))?;
        cluster.api().await?.apply_yaml(&crds).await?;

        let lab = Self::on(cluster, shoal, options).await?;
        lab.grant(&fs::read_to_string(workspace().join("deploy/manifests/shoal.yaml"))?).await?;
        Ok(lab)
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

        let fleet = Fleet::start(api.clone(), options.timing, cluster.controllers).await?;
        fleet.add_nodes(0..options.nodes).await?;
        let checker = Checker::start(api.clone()).await?;
        Ok(Self { api, fleet, checker, options, shoal: shoal.into(), own_server, cluster })
    }

    /// Applies the roles among rendered manifests. Replicas run under the roles that ship, so a
    /// missing permission fails a test.
    pub async fn grant(&self, manifests: &str) -> Result<()> {
        for object in api::documents(manifests)? {
            if text(&object["apiVersion"]).starts_with("rbac.") {
                self.api.apply(&object).await?;
            }
        }
        Ok(())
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
        let inherited = env::vars().filter(|(name, _)| INHERITED.contains(&name.as_str()));
        let mut command = Command::new(&self.shoal);
        command.env_clear().envs(inherited).env("KUBECONFIG", kubeconfig);
        command
    }

    /// Runs a `shoal` command as an administrator.
    pub async fn cli(&self, arguments: &[&str]) -> Result<Output> {
        let mut command = tokio::process::Command::from(self.command(&self.kubeconfig()?));
        Ok(command.args(arguments).kill_on_drop(true).output().await?)
    }

    /// Has the checker judge what `shoal explain` says of a node's wait in a rollout (I12).
    pub async fn question(&self, rollout: &str, node: &str) -> Result<()> {
        let explain = async || {
            let output = self.cli(&["explain", node, "--output", "json"]).await?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            Ok(serde_json::from_slice(&output.stdout)?)
        };
        self.checker.question(rollout, node, Rules::default().lag, explain).await
    }

    /// Starts a replica, and does not wait for it. `adjust` may add flags and variables.
    pub async fn spawn(&self, identity: &str, adjust: impl FnOnce(&mut Command)) -> Result<Replica> {
        let proxy = if self.options.proxies { Some(self.start_proxy().await?) } else { None };
        let url = proxy.as_ref().map_or(&self.server().url, |proxy| &proxy.url);

        // Two replicas may share an identity, so the port names their files.
        let port = free_port()?;
        let address = format!("127.0.0.1:{port}");
        let kubeconfig = self.cluster.kubeconfig(&port.to_string(), url, User::Operator)?;
        let mut command = self.command(&kubeconfig);
        command.args(["run", "--namespace", NAMESPACE, "--identity", identity, "--listen", &address]);
        command.args(&self.options.flags);
        adjust(&mut command);

        let process = self.cluster.sandbox.spawn(&format!("{identity}-{port}"), &mut command)?;
        Ok(Replica { identity: identity.into(), address, process, proxy })
    }

    async fn start_proxy(&self) -> Result<Proxy> {
        let upstream = self.cluster.config(&self.server().url, User::Operator).await?;
        Proxy::start(upstream, self.options.seed).await
    }

    /// Starts a replica, and waits until it is ready.
    pub async fn replica(&self, identity: &str) -> Result<Replica> {
        let mut replica = self.spawn(identity, |_| {}).await?;
        replica.ready().await?;
        Ok(replica)
    }

    /// Starts `shoal-0` and so on, and waits until they share all shards evenly.
    pub async fn replicas(&self, count: usize) -> Result<Vec<Replica>> {
        let starting = (0..count).map(async |index| self.replica(&format!("shoal-{index}")).await);
        let replicas = try_join_all(starting).await?;
        Self::balanced(&replicas).await?;
        Ok(replicas)
    }

    /// Waits until every shard works on exactly one of these replicas, and counts are within one.
    /// Returns the shards of each.
    pub async fn balanced(replicas: &[Replica]) -> Result<Vec<Vec<u16>>> {
        eventually("the shards to be balanced", async || {
            let mut shares = Vec::new();
            let mut shards = 0;
            for replica in replicas {
                let metrics = replica.metrics().await?;
                shards = metrics.sum("shoal_shards") as u16;
                shares.push(Vec::from_iter(metrics.working()));
            }
            ensure!(has_each_shard_once(&shares, shards) && is_even(&shares), "they are {shares:?}");
            Ok(shares)
        })
        .await
    }

    pub fn is_complete(rollout: &Value) -> bool {
        api::is_complete(rollout)
    }

    /// Waits until a rollout is complete at its present generation, and returns it.
    pub async fn complete(&self, path: &str) -> Result<Value> {
        let patience = Duration::from_secs(180) + Duration::from_secs(self.checker.nodes() as u64) / 2;
        within(patience, "the rollout to complete", async || {
            let rollout = self.api.get(path).await?;
            let status = &rollout["status"];
            ensure!(Self::is_complete(&rollout), "it is {}: {}", status["status"], status["conditions"]);
            Ok(rollout)
        })
        .await
    }
}

/// A replica that has not read its ring yet reports no shards.
fn has_each_shard_once(shares: &[Vec<u16>], shards: u16) -> bool {
    let mut held = shares.concat();
    held.sort();
    shards > 0 && held.into_iter().eq(0..shards)
}

fn is_even(shares: &[Vec<u16>]) -> bool {
    let sizes = shares.iter().map(Vec::len);
    sizes.clone().max().zip(sizes.min()).is_some_and(|(most, least)| most - least <= 1)
}
