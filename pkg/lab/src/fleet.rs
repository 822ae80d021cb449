//! Simulated nodes, and one kubelet for them all. It runs nothing: it reports what pods would do.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::api::{self, Api, items, text};

pub const POOL_LABEL: &str = "lab.shoal.dev/pool";
pub const RACK_LABEL: &str = "lab.shoal.dev/rack";
/// On pods that a drain must remove.
pub const WORKLOAD_LABEL: &str = "lab.shoal.dev/workload";
/// On nodes that this kubelet serves.
pub const SIMULATED_LABEL: &str = "lab.shoal.dev/simulated";

pub fn node_name(index: usize) -> String {
    format!("node-{index:05}")
}

pub fn node_path(index: usize) -> String {
    format!("/api/v1/nodes/{}", node_name(index))
}

fn now() -> String {
    Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

/// A GPU node of about 5 KB.
pub fn node(index: usize) -> Value {
    let name = node_name(index);
    let condition = |kind: &str, status: &str| {
        json!({"type": kind, "status": status, "reason": format!("Kubelet{kind}"), "message": "the kubelet is posting its status",
               "lastHeartbeatTime": now(), "lastTransitionTime": now()})
    };
    let image = |n: usize| {
        let repository = format!("registry.example.com/team/image-{n}");
        json!({"names": [format!("{repository}@sha256:{n:064x}"), format!("{repository}:v1.{n}.0")], "sizeBytes": 100_000_000 + n})
    };
    let capacity =
        json!({"cpu": "96", "memory": "1Ti", "pods": "110", "ephemeral-storage": "2Ti", "example.com/gpu": "8"});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {
                "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
                "node.kubernetes.io/instance-type": "gpu.8x", "topology.kubernetes.io/zone": format!("zone-{}", index % 3),
                POOL_LABEL: "gpu", RACK_LABEL: format!("rack-{}", index % 4), SIMULATED_LABEL: "true",
            },
            "annotations": {"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
        },
        "spec": {"providerID": format!("lab://{name}")},
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": [condition("MemoryPressure", "False"), condition("DiskPressure", "False"),
                           condition("PIDPressure", "False"), condition("Ready", "True")],
            "addresses": [{"type": "Hostname", "address": name}],
            "images": (0..10).map(image).collect::<Value>(),
            "nodeInfo": {
                "bootID": format!("{:032x}", fastrand::u128(..)), "machineID": format!("{index:032x}"), "systemUUID": format!("{index:032x}"),
                "kernelVersion": "6.8.0", "osImage": "Lab Linux", "containerRuntimeVersion": "containerd://2.0.0",
                "kubeletVersion": format!("v{}", crate::assets::KUBERNETES), "kubeProxyVersion": "",
                "operatingSystem": "linux", "architecture": "amd64",
            },
        },
    })
}

/// A pod that a drain must evict.
pub fn workload(name: &str, node: usize) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "labels": {WORKLOAD_LABEL: name}},
        "spec": {"nodeName": node_name(node), "containers": [{"name": "app", "image": "registry.example.com/app:1"}]},
    })
}

/// What a package pod is for, read from the peer's annotation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StagePod {
    pub node: String,
    pub rollout: String,
    pub package: String,
    pub version: String,
    pub stage: String,
}

impl StagePod {
    pub fn of(pod: &Value) -> Option<Self> {
        let annotations = pod["metadata"]["annotations"].as_object()?;
        let (_, purpose) = annotations.iter().find(|(key, _)| key.ends_with(".nvidia.com/package"))?;
        let purpose: Value = serde_json::from_str(text(purpose)).ok()?;
        let [rollout, package, version, stage] =
            ["skyhook", "name", "version", "stage"].map(|field| text(&purpose[field]).to_owned());
        Some(Self { node: text(&pod["spec"]["nodeName"]).into(), rollout, package, version, stage })
    }

    pub fn is_interrupt(&self) -> bool {
        matches!(self.stage.as_str(), "interrupt" | "uninstall-interrupt")
    }
}

/// An environment variable of a package pod's last init container.
pub fn variable<'a>(pod: &'a Value, name: &str) -> &'a str {
    let env = items(&pod["spec"]["initContainers"]).last().map_or(&[][..], |last| items(&last["env"]));
    env.iter().find(|one| one["name"] == name).map_or("", |one| text(&one["value"]))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behaviour {
    Succeed,
    /// Exits with code 7.
    Fail,
    /// Runs until the script changes.
    Hang,
}

type Script = Arc<dyn Fn(&StagePod) -> Behaviour + Send + Sync>;

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub stage: Duration,
    pub reboot: Duration,
}

struct Kubelet {
    api: Api,
    timing: Timing,
    script: watch::Sender<Script>,
    /// The agent reboots once for each node and resource ID.
    rebooted: Mutex<HashSet<(String, String)>>,
}

pub struct Fleet {
    kubelet: Arc<Kubelet>,
    _watch: AbortOnDropHandle<Result<()>>,
}

impl Fleet {
    pub async fn start(api: Api, timing: Timing) -> Result<Self> {
        let script = watch::Sender::new(Arc::new(|_: &StagePod| Behaviour::Succeed) as Script);
        let kubelet = Arc::new(Kubelet { api: api.clone(), timing, script, rebooted: Mutex::default() });
        // By pod UID: whether it is being stopped, and the task that plays it.
        let (mut pods, own) = (HashMap::<String, (bool, AbortOnDropHandle<()>)>::new(), kubelet.clone());
        let watch = api.follow("/api/v1/pods", move |deleted, pod| {
            let (uid, stopping) =
                (text(&pod["metadata"]["uid"]).to_owned(), !pod["metadata"]["deletionTimestamp"].is_null());
            let simulated = text(&pod["spec"]["nodeName"]).starts_with("node-");
            if deleted {
                pods.remove(&uid);
            } else if simulated && pods.get(&uid).is_none_or(|(known, _)| *known != stopping) {
                let kubelet = own.clone();
                let task =
                    tokio::spawn(
                        async move { if stopping { kubelet.stop(&pod).await } else { kubelet.run(&pod).await } },
                    );
                pods.insert(uid, (stopping, AbortOnDropHandle::new(task)));
            }
        });
        Ok(Self { kubelet, _watch: AbortOnDropHandle::new(tokio::spawn(watch.await?)) })
    }

    /// Decides what package pods do from now on, those that hang or fail included.
    pub fn script(&self, script: impl Fn(&StagePod) -> Behaviour + Send + Sync + 'static) {
        self.kubelet.script.send_replace(Arc::new(script));
    }

    pub async fn add_nodes(&self, indexes: std::ops::Range<usize>) -> Result<()> {
        self.kubelet.api.create_all(indexes.map(node)).await
    }

    /// Gives each of these nodes one pod that a drain must evict.
    pub async fn add_workloads(&self, indexes: std::ops::Range<usize>) -> Result<()> {
        self.kubelet.api.create_all(indexes.map(|index| workload(&format!("app-{index}"), index))).await
    }

    /// A status update that changes nothing but a timestamp.
    pub async fn heartbeat(&self, index: usize) -> Result<()> {
        let beat = Timestamp::from_second(fastrand::i64(1 << 30..1 << 31))?;
        let patch = json!({"status": {"conditions": [{"type": "Ready", "lastHeartbeatTime": beat}]}});
        self.kubelet.api.strategic(&format!("{}/status", node_path(index)), patch).await.map(drop)
    }
}

impl Kubelet {
    fn path(pod: &Value) -> String {
        format!("/api/v1/namespaces/{}/pods/{}", text(&pod["metadata"]["namespace"]), api::name(pod))
    }

    /// Retries while the API server is unreachable, as a kubelet does.
    async fn persist<F: Future<Output = Result<Value>>>(request: impl Fn() -> F) {
        while request().await.is_err_and(|error| api::code(&error).is_none_or(|code| code >= 500)) {
            sleep(Duration::from_millis(200)).await;
        }
    }

    async fn stop(&self, pod: &Value) {
        if pod["metadata"]["deletionGracePeriodSeconds"] == 0 {
            // The API server is about to remove it, unless that request is cut short.
            sleep(Duration::from_secs(1)).await;
        }
        let (path, options) =
            (Self::path(pod), json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}));
        Self::persist(|| self.api.delete_with(&path, options.clone())).await;
    }

    /// With the pod's UID, since names are reused.
    async fn report(&self, pod: &Value, status: Value) {
        let (path, patch) = (
            format!("{}/status", Self::path(pod)),
            json!({"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}),
        );
        Self::persist(|| self.api.merge(&path, patch.clone())).await;
    }

    /// Reports the init containers before `at` as done, the one at `at` as `state`, and the rest as waiting.
    async fn report_containers(&self, pod: &Value, phase: &str, at: usize, state: Value, restarts: u32) {
        let containers = items(&pod["spec"]["initContainers"]).iter().enumerate().map(|(index, container)| {
            let mut status = match index.cmp(&at) {
                std::cmp::Ordering::Less => json!({"state": {"terminated": {"exitCode": 0, "reason": "Completed"}}}),
                std::cmp::Ordering::Equal => state.clone(),
                std::cmp::Ordering::Greater => json!({"state": {"waiting": {"reason": "PodInitializing"}}}),
            };
            (status["name"], status["image"], status["imageID"]) =
                (container["name"].clone(), container["image"].clone(), json!(""));
            (status["ready"], status["restartCount"]) =
                (json!(index < at), json!(if index <= at { restarts } else { 0 }));
            status
        });
        self.report(pod, json!({"phase": phase, "initContainerStatuses": containers.collect::<Value>()})).await;
    }

    async fn run(&self, pod: &Value) {
        if pod["status"]["phase"] != "Pending" {
            return;
        }
        let Some(purpose) = StagePod::of(pod) else {
            return self
                .report(pod, json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}))
                .await;
        };
        let (count, mut script) = (items(&pod["spec"]["initContainers"]).len(), self.script.subscribe());
        let work = count.min(2) - 1;
        self.report_containers(pod, "Pending", work, json!({"state": {"running": {}}}), 0).await;
        let mut restarts = 0;
        loop {
            let behaviour = script.borrow_and_update()(&purpose);
            match behaviour {
                Behaviour::Hang => drop(script.changed().await),
                Behaviour::Succeed => break,
                Behaviour::Fail => {
                    sleep(self.timing.stage).await;
                    let ended = json!({"terminated": {"exitCode": 7, "reason": "Error", "message": "the step failed, as scripted"}});
                    if pod["spec"]["restartPolicy"] == "Never" {
                        return self.report_containers(pod, "Failed", work, json!({"state": ended}), 0).await;
                    }
                    restarts += 1;
                    let state = json!({"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": ended});
                    self.report_containers(pod, "Pending", work, state, restarts).await;
                    let _ = tokio::time::timeout(Duration::from_secs(1 << restarts.min(5)), script.changed()).await;
                }
            }
        }
        let payload = BASE64_STANDARD.decode(text(&pod["spec"]["initContainers"][0]["args"][3])).unwrap_or_default();
        let reboots = purpose.is_interrupt() && String::from_utf8_lossy(&payload).contains("node_restart");
        if reboots && self.rebooted.lock().insert((purpose.node.clone(), variable(pod, "SKYHOOK_RESOURCE_ID").into())) {
            // Its own task, because deleting the pod does not stop a reboot.
            let _ = tokio::spawn(reboot(self.api.clone(), purpose.node, self.timing.reboot)).await;
        } else {
            sleep(self.timing.stage).await;
        }
        self.report_containers(pod, "Running", count, Value::Null, restarts).await;
    }
}

async fn reboot(api: Api, node: String, takes: Duration) {
    let path = format!("/api/v1/nodes/{node}/status");
    // A node that is deleted meanwhile must not pass its reboot on to a new one of its name.
    let Ok(metadata) = api.get(&path).await.map(|node| json!({"uid": node["metadata"]["uid"]})) else { return };
    let ready = |status| json!([{"type": "Ready", "status": status, "lastTransitionTime": now()}]);
    Kubelet::persist(|| api.strategic(&path, json!({"metadata": metadata, "status": {"conditions": ready("False")}})))
        .await;
    sleep(takes).await;
    let back = json!({"metadata": metadata, "status": {"conditions": ready("True"), "nodeInfo": {"bootID": format!("{:032x}", fastrand::u128(..))}}});
    Kubelet::persist(|| api.strategic(&path, back.clone())).await;
}
