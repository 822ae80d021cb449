//! End-to-end tests: real processes on a real etcd, kube-apiserver and kube-controller-manager.

mod agent;
mod cases;
mod chart;
mod checker;
mod commands;
mod crds;
mod drain_config;
mod generated;
mod leader_lease;
mod manual;
mod rack_limits;
mod reconciler;
mod replica;
mod rollout;
mod runtime;
mod scale;
mod scaler;
mod stage_timeouts;
mod takeover;
mod telemetry;
mod widgets;

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use shoal_lab::{Lab, Options, api};

const SHOAL: &str = env!("CARGO_BIN_EXE_shoal");
const REBOOTING: &str = "packages: {kernel: {version: '1', image: example.com/kernel, interrupt: {type: reboot}}}";
const PLAIN: &str = "packages: {tuning: {version: '1', image: example.com/tuning}}";
/// A new ring waits one Lease duration, and most tests are not about that.
const SHORT_LEASE: &str = "--lease-duration=4s";

async fn lab(options: Options) -> Result<Lab> {
    Lab::start(Path::new(SHOAL), options).await
}

fn rollout(kind: &str, name: &str, spec: &str) -> Value {
    let version = format!("{}.nvidia.com/v1alpha1", kind.to_lowercase());
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": api::documents(spec).unwrap()[0]})
}

/// Applies a NodeWright, and returns its path.
async fn apply(lab: &Lab, name: &str, spec: &str) -> Result<String> {
    Ok(api::path(&lab.api.apply(&rollout("NodeWright", name, spec)).await?))
}
