//! A real kubelet and containerd, on a scratch machine that [`enter`] makes.

pub mod images;
mod scratch;

use std::{
    fs,
    net::{Ipv4Addr, SocketAddrV4},
    path::Path,
    process::Command,
};

use anyhow::{Result, ensure};
use serde_json::json;

pub use self::scratch::enter;
use crate::{
    Lab, Options, api,
    cluster::{ApiServer, Cluster, go},
    eventually,
    process::{Process, run},
};

pub const NODE: &str = "real";
pub const NODE_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 99, 0, 1);
/// That of the `kubernetes` Service, so that pods reach the API server with no kube-proxy.
const API_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(10, 96, 0, 1), 443);
pub const CRI_SOCKET: &str = "/run/containerd/containerd.sock";
pub const CNI_PLUGINS: &str = "/usr/lib/cni";
/// One line for each call of a fake `reboot`, `systemctl` and so on.
const CALLS: &str = "/var/log/fake-calls.log";

pub struct RealNode {
    kubelet: Option<Process>,
    _others: [Process; 2],
    pub lab: Lab,
}

fn ctr() -> Command {
    let mut ctr = Command::new("ctr");
    ctr.args(["--address", CRI_SOCKET, "--namespace", "k8s.io"]);
    ctr
}

fn write(path: &str, content: impl ToString) -> Result<()> {
    Path::new(path).parent().into_iter().try_for_each(fs::create_dir_all)?;
    Ok(fs::write(path, content.to_string())?)
}

fn configure() -> Result<()> {
    let containerd = format!(
        "version = 2
        [plugins.'io.containerd.grpc.v1.cri']
        sandbox_image = '{}'
        disable_apparmor = true
        restrict_oom_score_adj = true
        cni.bin_dir = '{CNI_PLUGINS}'",
        images::PAUSE
    );
    write("/etc/containerd/config.toml", containerd)?;
    let addresses = json!({"type": "host-local", "subnet": "10.244.0.0/24"});
    let bridge = json!({"type": "bridge", "bridge": "pods", "isDefaultGateway": true, "ipam": addresses});
    write("/etc/cni/net.d/pods.conflist", json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}))?;
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{CRI_SOCKET}"),
        "cgroupDriver": "cgroupfs",
        // It shares a kernel with the real machine, so it takes that as it finds it.
        "protectKernelDefaults": true,
        "failCgroupV1": false,
        "failSwapOn": false,
        "oomScoreAdj": 0,
        "maxOpenFiles": 4096,
        "makeIPTablesUtilChains": false,
        // No image can be pulled again, and the disk is memory.
        "imageGCHighThresholdPercent": 100,
        "localStorageCapacityIsolation": false,
        "evictionHard": {"memory.available": "50Mi"},
    });
    write("/etc/kubelet.json", kubelet)
}

impl RealNode {
    /// Starts a control plane and the node. Call it only once [`enter`] has returned `None`.
    pub async fn start(shoal: &Path, options: Options) -> Result<Self> {
        ensure!(Path::new(CALLS).exists(), "this is not the scratch machine");
        configure()?;
        let lab = Lab::on(Cluster::start_with(ApiServer::at(API_ADDRESS.into())).await?, shoal, options).await?;
        let containerd = lab.cluster.sandbox.spawn("containerd", &mut go("containerd"))?;
        let mut scheduler = go("kube-scheduler");
        scheduler.args(["--leader-elect=false", "--secure-port=0", "--kubeconfig"]).arg(lab.kubeconfig()?);
        let scheduler = lab.cluster.sandbox.spawn("kube-scheduler", &mut scheduler)?;
        eventually("containerd", async || run(ctr().arg("version"))).await?;
        images::build_bases()?;
        let mut node = Self { kubelet: None, _others: [containerd, scheduler], lab };
        node.boot().await.map(|()| node)
    }

    async fn boot(&mut self) -> Result<()> {
        let mut kubelet = go("kubelet");
        kubelet.args([
            "--config=/etc/kubelet.json",
            "--hostname-override",
            NODE,
            "--node-ip",
            &NODE_ADDRESS.to_string(),
        ]);
        self.kubelet =
            Some(self.lab.cluster.sandbox.spawn("kubelet", kubelet.arg("--kubeconfig").arg(self.lab.kubeconfig()?))?);
        let boot_id = fs::read_to_string("/run/boot_id")?;
        let is_up = |node: &_| {
            api::condition(node, "Ready")["status"] == "True" && node["status"]["nodeInfo"]["bootID"] == boot_id.trim()
        };
        self.lab.api.until(&format!("/api/v1/nodes/{NODE}"), "the node to be ready", is_up).await.map(drop)
    }

    /// What a reboot does to Kubernetes: the kubelet and every container die, and the boot ID changes.
    pub async fn power_cycle(&mut self) -> Result<()> {
        self.kubelet = None;
        eventually("the containers to end", async || {
            let tasks = run(ctr().args(["tasks", "list", "--quiet"]))?;
            for task in tasks.lines() {
                // It may have ended with its pod's sandbox.
                let _ = run(ctr().args(["tasks", "kill", "--signal=SIGKILL", task]));
            }
            ensure!(tasks.is_empty(), "some are running");
            Ok(())
        })
        .await?;
        fs::write("/run/boot_id", fs::read("/proc/sys/kernel/random/uuid")?)?;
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
        let _ = run(Command::new("cp").arg("-r").arg(self.lab.cluster.sandbox.logs()).arg("/var/log/lab"));
    }
}
