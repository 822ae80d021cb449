//! The checker can fail: the test plays a careless operator, with no shoal running.

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use shoal_lab::{
    Lab, Options, api,
    checker::{Rules, Violation},
    fleet::{node_name, node_path},
};

use crate::lab;

/// Runs a stage on a node, and leaves its pod.
async fn run(lab: &Lab, node: usize, stage: &str) -> Result<String> {
    let purpose = json!({"name": "aa", "version": "1", "skyhook": "r", "stage": stage}).to_string();
    let container = json!({"name": "work", "image": "i", "args": [stage, "/root", "/dir", BASE64_STANDARD.encode(r#"{"type":"node_restart"}"#)]});
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": "careless-", "namespace": "skyhook", "annotations": {"skyhook.nvidia.com/package": purpose}},
        "spec": {"nodeName": node_name(node), "initContainers": [container], "containers": [{"name": "pause", "image": "i"}]},
    });
    let path = api::path(&lab.api.create(&pod).await?);
    lab.api.until(&path, "the stage to end", |pod| pod["status"]["phase"] == "Running").await.map(|_| path)
}

#[tokio::test]
async fn it_reports_each_kind_of_violation() -> Result<()> {
    let (lab, rules) = (lab(Options::nodes(2)).await?, Rules::budget(1));
    let violations = async || anyhow::Ok(lab.checker.verdict(&rules).await?.violations);
    run(&lab, 0, "apply").await?;
    assert_eq!(violations().await?, []);

    let second = run(&lab, 1, "apply").await?;
    assert!(matches!(&violations().await?[..], [Violation::Overspent { nodes, .. }] if nodes.len() == 2));
    lab.api.delete_with(&second, json!({"gracePeriodSeconds": 0})).await?;

    run(&lab, 0, "apply").await?;
    assert!(matches!(&violations().await?[1..], [Violation::Repeated(_)]));

    lab.fleet.add_workloads(0..1).await?;
    run(&lab, 0, "interrupt").await?;
    assert!(matches!(
        &violations().await?[2..],
        [Violation::Uncordoned(_), Violation::Undrained(_), Violation::UncordonedReboot { .. }]
    ));

    let state = json!({"aa|1": {"name": "aa", "version": "1", "stage": "config", "state": "complete"}}).to_string();
    let claims = json!({"skyhook.nvidia.com/status_r": "complete", "skyhook.nvidia.com/nodeState_r": state});
    lab.api.merge(&node_path(1), json!({"metadata": {"annotations": claims}})).await?;
    assert!(matches!(&violations().await?[5..], [Violation::Skipped(pod)] if pod.stage == "config"));
    Ok(())
}
