//! A real kubelet and containerd, on a scratch machine that [`enter`] makes.

mod config;
pub mod images;
mod machine;
mod scratch;

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};
use serde_json::Value;

use self::machine::{API_ADDRESS, CALLS, ctr};
pub use self::{
    machine::{CNI_PLUGINS, CRI_SOCKET, NODE, NODE_ADDRESS},
    scratch::enter,
};
use crate::{
    api,
    cluster::{ApiServer, Cluster},
    lab::Lab,
    options::Options,
    process::{Process, go, run},
    wait::eventually,
};

/// The scratch machine shows this file's content as its boot ID.
const BOOT_ID: &str = "/run/boot_id";

pub struct RealNode {
    kubelet: Option<Process>,
    _containerd: Process,
    _scheduler: Process,
    pub lab: Lab,
}

impl RealNode {
    /// Starts a control plane and the node. Call it only once [`enter`] has returned `None`.
    pub async fn start(shoal: &Path, options: Options) -> Result<Self> {
        ensure!(Path::new(CALLS).exists(), "this is not the scratch machine");
        config::write_all()?;
        let cluster = Cluster::start_with(ApiServer::at(API_ADDRESS.into())).await?;
        let lab = Lab::on(cluster, shoal, options).await?;

        let containerd = lab.cluster.sandbox.spawn("containerd", &mut go("containerd"))?;
        let mut scheduler = go("kube-scheduler");
        scheduler.args(["--leader-elect=false", "--secure-port=0", "--kubeconfig"]).arg(lab.kubeconfig()?);
        let scheduler = lab.cluster.sandbox.spawn("kube-scheduler", &mut scheduler)?;
        eventually("containerd", async || run(ctr().arg("version"))).await?;
        images::build_bases()?;

        let mut node = Self { kubelet: None, _containerd: containerd, _scheduler: scheduler, lab };
        node.boot().await?;
        Ok(node)
    }

    async fn boot(&mut self) -> Result<()> {
        let mut kubelet = go("kubelet");
        kubelet.args(["--config", config::KUBELET_FILE]);
        kubelet.args(["--hostname-override", NODE, "--node-ip", &NODE_ADDRESS.to_string()]);
        kubelet.arg("--kubeconfig").arg(self.lab.kubeconfig()?);
        self.kubelet = Some(self.lab.cluster.sandbox.spawn("kubelet", &mut kubelet)?);

        let boot_id = fs::read_to_string(BOOT_ID)?;
        let is_up = |node: &Value| {
            api::condition(node, "Ready")["status"] == "True" && node["status"]["nodeInfo"]["bootID"] == boot_id.trim()
        };
        self.lab.api.until(&format!("/api/v1/nodes/{NODE}"), "the node to be ready", is_up).await?;
        Ok(())
    }

    /// What a reboot does to Kubernetes: the kubelet and every container die, and the boot ID changes.
    pub async fn power_cycle(&mut self) -> Result<()> {
        self.kubelet = None;
        eventually("the containers to end", async || {
            let tasks = run(ctr().args(["tasks", "list", "--quiet"]))?;
            for task in tasks.lines() {
                // It may have ended with its pod's sandbox.
                run(ctr().args(["tasks", "kill", "--signal=SIGKILL", task])).ok();
            }
            ensure!(tasks.is_empty(), "some are running");
            Ok(())
        })
        .await?;
        fs::write(BOOT_ID, fs::read("/proc/sys/kernel/random/uuid")?)?;
        self.boot().await
    }

    /// The calls of the fake host commands since this was last called.
    pub fn take_calls(&self) -> Result<Vec<String>> {
        let calls = fs::read_to_string(CALLS)?;
        if !calls.is_empty() {
            fs::write(CALLS, "")?;
        }
        Ok(calls.lines().map(Into::into).collect())
    }
}

/// The scratch machine is about to go. Only its `/var/log` can outlive it.
impl Drop for RealNode {
    fn drop(&mut self) {
        run(Command::new("cp").arg("-r").arg(self.lab.cluster.sandbox.logs()).arg("/var/log/lab")).ok();
    }
}
