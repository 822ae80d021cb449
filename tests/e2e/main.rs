//! End-to-end tests: real processes on a real etcd, kube-apiserver and kube-controller-manager.

mod agent;
mod cases;
mod chart;
mod checker;
mod commands;
mod crds;
mod drain_config;
mod feeds;
mod generated;
mod held;
mod leader_lease;
mod lease_formats;
mod manual;
mod rack_limits;
mod reconciler;
mod replica;
mod rollout;
mod runtime;
mod scale;
mod scaler;
mod sick_nodes;
mod stage_timeouts;
mod takeover;
mod telemetry;
mod widgets;

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use shoal_lab::{Lab, Options, api, fleet::WORKLOAD_LABEL};

const SHOAL: &str = env!("CARGO_BIN_EXE_shoal");
const REBOOTING: &str = "packages: {kernel: {version: '1', image: example.com/kernel, interrupt: {type: reboot}}}";
const PLAIN: &str = "packages: {tuning: {version: '1', image: example.com/tuning}}";
/// A new ring waits one Lease duration, and most tests are not about that.
const SHORT_LEASE: &str = "--lease-duration=4s";

async fn lab(options: Options) -> Result<Lab> {
    Lab::start(Path::new(SHOAL), options).await
}

/// `spec` is in YAML.
fn rollout(kind: &str, name: &str, spec: &str) -> Value {
    let api_version = format!("{}.nvidia.com/v1alpha1", kind.to_lowercase());
    let spec = api::documents(spec).unwrap().remove(0);
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// The DeploymentPolicy `p`, in the API group of this kind of rollout.
fn policy(rollout_kind: &str, spec: &str) -> Value {
    let mut policy = rollout(rollout_kind, "p", spec);
    policy["kind"] = json!("DeploymentPolicy");
    policy
}

/// Applies a NodeWright, and returns its path.
async fn apply(lab: &Lab, name: &str, spec: &str) -> Result<String> {
    Ok(api::path(&lab.api.apply(&rollout("NodeWright", name, spec)).await?))
}

/// Gives a workload a PodDisruptionBudget that refuses its eviction, and returns the budget's path.
async fn forbid_eviction(lab: &Lab, budget: &str, workload: &str) -> Result<String> {
    let budget = json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": budget, "namespace": "default"},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {WORKLOAD_LABEL: workload}}},
    });
    let path = api::path(&lab.api.create(&budget).await?);
    lab.api.until(&path, "the budget to be counted", |budget| budget["status"]["currentHealthy"] == 1).await?;
    Ok(path)
}
