//! `stageTimeout` and `--stage-timeout`. The simulated kubelet ignores a pod's deadline, so only
//! shoal can end these stages.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};
use shoal_lab::{
    Options,
    api::uid,
    checker::Rules,
    fleet::{Behaviour, node_name, node_path},
};

use crate::{
    SHORT_LEASE,
    cases::{Case, Script, is_cordoned, package_pods, pod_path, until_pod},
    lab,
};

/// A stage gets two attempts, and a NodeWright's have this long unless its package says otherwise.
const FLAGS: [&str; 3] = [SHORT_LEASE, "--backoff-limit=1", "--stage-timeout=2s"];

#[tokio::test]
async fn a_stage_that_hangs_is_ended_by_its_timeout_and_only_by_that() -> Result<()> {
    let lab = lab(Options::nodes(5).flags(&FLAGS)).await?;
    let _replicas = lab.replicas(2).await?;
    let script = Script::new(&lab);
    let case = |name, node| Case::on_node(&lab, name, node);

    let unlimited = case("unlimited", 0);
    let skyhook = Case { kind: "Skyhook", ..case("skyhook", 1) };
    let unlimited_pod = hang_at_apply(&unlimited, &script, "stageTimeout: 0s").await?;
    let skyhook_pod = hang_at_apply(&skyhook, &script, "").await?;

    tokio::try_join!(
        each_attempt_has_the_timeout(case("attempts", 2), &script),
        a_nodewright_has_the_default(case("default", 3), &script),
        an_interrupt_has_it_once_for_all_attempts(case("interrupt", 4), &script),
    )?;

    // These two began first, and have outlasted every timeout above.
    still_runs_and_then_finishes(&unlimited, &script, &unlimited_pod).await?;
    still_runs_and_then_finishes(&skyhook, &script, &skyhook_pod).await?;

    let verdict = lab.checker.verdict(&Rules::budget(1)).await?.ok()?;
    let stages = |node| verdict.stages(&node_name(node)).join(" ").replace("kernel:", "");
    assert_eq!(stages(0), "apply config");
    assert_eq!(stages(1), "apply config");
    assert_eq!(stages(2), "apply apply apply config");
    assert_eq!(stages(4), "apply config interrupt interrupt post-interrupt");
    assert_eq!(verdict.reboots[&node_name(4)], 1);
    assert_eq!(verdict.still_cordoned, [""; 0]);
    Ok(())
}

async fn each_attempt_has_the_timeout(case: Case<'_>, script: &Script<'_>) -> Result<()> {
    let node = case.nodes.start;
    let began = Instant::now();
    let first = hang_at_apply(&case, script, "stageTimeout: 3s").await?;
    assert_eq!(deadline(&first), Some(3), "a kubelet must hold the limit while no replica is up");

    let failed_once = until_entry(&case, "apply/erroring").await?;
    assert!(began.elapsed() >= Duration::from_secs(3), "it was cut short");
    assert_eq!(case.annotation(&failed_once, "status"), "in_progress", "it has an attempt left");

    case.until_status(node, "erroring").await?;
    case.until_warned("Apply", "AttemptsExhausted").await?;
    case.until_explained(node, "kernel apply is out of attempts: stageTimeout of 3 s exceeded").await?;
    let kept = until_stopped(&case, "apply").await?;
    assert_ne!(uid(&kept), uid(&first));

    // Deleting the pod that was kept starts the stage over.
    set_timeout(&case, "0s").await?;
    case.lab.api.delete(&pod_path(&kept)).await?;
    until_pod(case.lab, node, "apply", |pod| uid(pod) != uid(&kept)).await?;
    script.set(node, "apply", Behaviour::Succeed);
    case.complete().await?;
    Ok(())
}

async fn a_nodewright_has_the_default(case: Case<'_>, script: &Script<'_>) -> Result<()> {
    let pod = hang_at_apply(&case, script, "").await?;
    assert_eq!(deadline(&pod), Some(2));
    case.until_explained(case.nodes.start, "stageTimeout of 2 s exceeded").await?;
    Ok(())
}

async fn an_interrupt_has_it_once_for_all_attempts(case: Case<'_>, script: &Script<'_>) -> Result<()> {
    let node = case.nodes.start;
    script.set(node, "config", Behaviour::Hang);
    script.set(node, "interrupt", Behaviour::Hang);
    case.create(&spec("stageTimeout: 0s, interrupt: {type: reboot}")).await?;

    // A stage keeps the limit that it started with, so this one is for the interrupt alone.
    until_pod(case.lab, node, "config", |_| true).await?;
    set_timeout(&case, "2s").await?;
    script.set(node, "config", Behaviour::Succeed);

    let failed = case.until_status(node, "erroring").await?;
    assert_eq!(case.entry(&failed), "interrupt/erroring");
    assert!(is_cordoned(&failed));
    case.until_explained(node, "kernel interrupt is out of attempts: stageTimeout of 2 s exceeded").await?;
    let kept = until_stopped(&case, "interrupt").await?;

    set_timeout(&case, "0s").await?;
    assert_eq!(case.retry().await?, json!([node_name(node)]));
    until_pod(case.lab, node, "interrupt", |pod| uid(pod) != uid(&kept)).await?;
    script.set(node, "interrupt", Behaviour::Succeed);
    case.complete().await?;
    Ok(())
}

async fn still_runs_and_then_finishes(case: &Case<'_>, script: &Script<'_>, pod: &Value) -> Result<()> {
    let node = case.nodes.start;
    let pods = package_pods(case.lab, node).await?;
    assert_eq!(pods.iter().map(uid).collect::<Vec<_>>(), [uid(pod)]);
    assert_eq!(deadline(&pods[0]), None);
    assert_eq!(case.entry(&case.lab.api.get(&node_path(node)).await?), "apply/in_progress");

    script.set(node, "apply", Behaviour::Succeed);
    case.complete().await?;
    Ok(())
}

/// A spec with the one package `kernel`, which has these further fields.
fn spec(fields: &str) -> String {
    format!("packages: {{kernel: {{version: '1', image: example.com/kernel, {fields}}}}}")
}

/// Starts a rollout whose first stage hangs, and returns that stage's pod.
async fn hang_at_apply(case: &Case<'_>, script: &Script<'_>, package_fields: &str) -> Result<Value> {
    script.set(case.nodes.start, "apply", Behaviour::Hang);
    case.create(&spec(package_fields)).await?;
    until_pod(case.lab, case.nodes.start, "apply", |_| true).await
}

async fn set_timeout(case: &Case<'_>, timeout: &str) -> Result<()> {
    case.edit(json!({"packages": {"kernel": {"stageTimeout": timeout}}})).await
}

async fn until_entry(case: &Case<'_>, entry: &str) -> Result<Value> {
    case.lab.api.until(&node_path(case.nodes.start), entry, |node| case.entry(node) == entry).await
}

/// The last attempt's pod is kept for its logs, with a deadline that makes the kubelet stop it.
async fn until_stopped(case: &Case<'_>, stage: &str) -> Result<Value> {
    until_pod(case.lab, case.nodes.start, stage, |pod| deadline(pod) == Some(1)).await
}

fn deadline(pod: &Value) -> Option<u64> {
    pod["spec"]["activeDeadlineSeconds"].as_u64()
}
