//! Rollouts by real replicas over a simulated fleet.

use std::{collections::BTreeSet, time::Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use shoal_lab::{
    Lab, Options,
    api::{self, condition, text},
    checker::Rules,
    eventually,
    fleet::{Behaviour, WORKLOAD_LABEL, node_name, node_path},
};

use crate::{REBOOTING, SHORT_LEASE, apply, lab, rollout};

/// Gives up only if no further node completes, so a slow machine cannot fail it.
async fn until_complete(lab: &Lab, name: &str, nodes: usize) -> Result<()> {
    for count in 1..=nodes {
        eventually("one more node to be complete", async || {
            ensure!(lab.checker.complete(name) >= count, "{} are", lab.checker.complete(name));
            Ok(())
        })
        .await?;
    }
    Ok(())
}

async fn until_running(lab: &Lab, pods: usize) -> Result<Vec<Value>> {
    eventually("package pods", async || {
        let running = lab.api.list("/api/v1/namespaces/skyhook/pods?fieldSelector=spec.nodeName!=").await?;
        ensure!(running.len() == pods, "there are {}", running.len());
        Ok(running)
    })
    .await
}

async fn two_hundred_nodes_through_a_kill(kind: &str) -> Result<()> {
    let lab = lab(Options::nodes(200)).await?;
    lab.fleet.add_workloads(0..200).await?;
    let mut replicas = lab.replicas(3).await?;
    let spec = &api::documents(include_str!("../../examples/kernel-tuning.yaml"))?[0]["spec"];
    let path = api::path(&lab.api.apply(&rollout(kind, "r", &spec.to_string())).await?);
    until_complete(&lab, "r", 90).await?;

    let killed = Instant::now();
    replicas.remove(1).kill()?;
    Lab::balanced(&replicas).await?;
    println!("{kind}: the dead replica's shards worked again after {:.1?}", killed.elapsed());
    until_complete(&lab, "r", 200).await?;
    assert_eq!(lab.complete(&path).await?["status"]["completeNodes"], "200/200");

    let verdict = lab.checker.verdict(&Rules { cordon_first: true, ..Rules::budget(20) }).await?.ok()?;
    assert_eq!((verdict.peak_at_work, verdict.runs.len(), verdict.still_cordoned.len()), (20, 200 * 8, 0));
    assert!(verdict.reboots.len() == 200 && verdict.reboots.values().all(|reboots| *reboots == 1));
    assert_eq!(verdict.runs.iter().map(|run| &run.order).collect::<BTreeSet<_>>().len(), 200);
    Ok(())
}

#[tokio::test]
async fn a_nodewright_completes_through_a_kill() -> Result<()> {
    two_hundred_nodes_through_a_kill("NodeWright").await
}

#[tokio::test]
async fn a_skyhook_completes_through_a_kill() -> Result<()> {
    two_hundred_nodes_through_a_kill("Skyhook").await
}

#[tokio::test]
async fn lagging_watches_start_no_second_disruption() -> Result<()> {
    let lab = lab(Options { proxies: true, ..Options::nodes(3) }.flags(&[SHORT_LEASE])).await?;
    let replicas = lab.replicas(2).await?;
    let path = apply(&lab, "r", &format!("{{interruptionBudget: {{count: 1}}, {REBOOTING}}}")).await?;
    until_running(&lab, 1).await?;
    replicas
        .iter()
        .for_each(|replica| replica.proxy().set(|faults| faults.watch_lag = std::time::Duration::from_secs(3)));
    until_complete(&lab, "r", 1).await?;
    until_running(&lab, 1).await?;
    replicas.iter().for_each(|replica| replica.proxy().set(|faults| *faults = Default::default()));
    lab.complete(&path).await?;
    assert_eq!(lab.checker.verdict(&Rules::budget(1)).await?.ok()?.runs.len(), 12);
    Ok(())
}

#[tokio::test]
async fn a_shared_limit_holds_across_rollouts_and_a_failover() -> Result<()> {
    let lab = lab(Options::nodes(6).flags(&[SHORT_LEASE])).await?;
    let mut replicas = lab.replicas(3).await?;
    lab.api
        .apply_yaml(&include_str!("../../examples/disruption-limit.yaml").replace("  topologyKey", "  # topologyKey"))
        .await?;
    let paths = [apply(&lab, "a", REBOOTING).await?, apply(&lab, "b", REBOOTING).await?];
    until_complete(&lab, "a", 2).await?;
    replicas.remove(0).kill()?;
    for path in paths {
        lab.complete(&path).await?;
    }
    let verdict = lab.checker.verdict(&Rules { disrupted: Some(1), ..Rules::default() }).await?.ok()?;
    assert_eq!((verdict.peak_disrupted, verdict.reboots.values().sum::<usize>()), (1, 12));
    Ok(())
}

#[tokio::test]
async fn nodes_in_mid_update_count_through_an_edit_and_its_revert() -> Result<()> {
    let lab = lab(Options::nodes(5).flags(&[SHORT_LEASE])).await?;
    let _replicas = lab.replicas(2).await?;
    lab.fleet.script(|_| Behaviour::Hang);
    let spec = |version: &str| format!("{{interruptionBudget: {{count: 2}}, {}}}", REBOOTING.replace("'1'", version));
    let mut path = String::new();
    for version in ["'1'", "'2'", "'1'"] {
        path = apply(&lab, "r", &spec(version)).await?;
        lab.api
            .until(&path, "the edit to be seen", |one| {
                condition(one, "Ready")["observedGeneration"] == one["metadata"]["generation"]
            })
            .await?;
        until_running(&lab, 2).await?;
    }
    let started: BTreeSet<_> =
        lab.checker.verdict(&Rules::budget(2)).await?.ok()?.runs.into_iter().map(|run| run.pod.node).collect();
    assert_eq!(started.len(), 2);
    lab.fleet.script(|_| Behaviour::Succeed);
    lab.complete(&path).await?;
    lab.checker.verdict(&Rules::budget(2)).await?.ok().map(drop)
}

#[tokio::test]
async fn cases_16_and_18_a_slow_node_holds_no_other_and_a_foreign_cordon_stays() -> Result<()> {
    let lab = lab(Options::nodes(3).flags(&[SHORT_LEASE])).await?;
    let _replicas = lab.replicas(2).await?;
    lab.api.merge(&node_path(0), json!({"spec": {"unschedulable": true}})).await?;
    lab.fleet.script(|pod| if pod.node == node_name(0) { Behaviour::Hang } else { Behaviour::Succeed });
    let path = apply(&lab, "r", &format!("{{interruptionBudget: {{count: 3}}, {REBOOTING}}}")).await?;
    until_complete(&lab, "r", 2).await?;
    assert_eq!(lab.checker.verdict(&Rules::budget(3)).await?.ok()?.still_cordoned, [node_name(0)]);
    lab.fleet.script(|_| Behaviour::Succeed);
    lab.complete(&path).await?;
    let verdict = lab.checker.verdict(&Rules::budget(3)).await?.ok()?;
    assert_eq!((verdict.reboots[&node_name(0)], verdict.still_cordoned), (1, vec![node_name(0)]));
    Ok(())
}

#[tokio::test]
async fn only_a_deleted_node_frees_its_slot() -> Result<()> {
    let lab = lab(Options::nodes(3).flags(&[SHORT_LEASE])).await?;
    let _replicas = lab.replicas(2).await?;
    lab.fleet.script(|pod| if pod.node == node_name(0) { Behaviour::Hang } else { Behaviour::Succeed });
    let path = apply(&lab, "r", &format!("{{interruptionBudget: {{count: 1}}, {REBOOTING}}}")).await?;
    let slow = |one: &Value| one["status"]["nodeStatus"][node_name(0)] == "in_progress";
    lab.api.until(&path, "the slow node to start", slow).await?;
    lab.api
        .merge(
            &node_path(0),
            json!({"spec": {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoExecute"}]}}),
        )
        .await?;
    // The new boot ID shows that the coordinator has heard of the node since.
    lab.api.merge(&format!("{}/status", node_path(0)), json!({"status": {"nodeInfo": {"bootID": "later"}}})).await?;
    let status = lab
        .api
        .until(&path, "a later report", |one| one["status"]["nodeBootIds"][node_name(0)] == "later")
        .await?["status"]
        .take();
    assert_eq!(status["nodePriority"].as_object().unwrap().keys().collect::<Vec<_>>(), [&node_name(0)]);
    assert_eq!(lab.checker.complete("r"), 0);

    lab.api.delete(&node_path(0)).await?;
    assert_eq!(lab.complete(&path).await?["status"]["completeNodes"], "2/2");
    lab.checker.verdict(&Rules::budget(1)).await?.ok().map(drop)
}

#[tokio::test]
async fn a_disruption_budget_is_respected_named_and_waited_for() -> Result<()> {
    let lab = lab(Options::nodes(1).flags(&[SHORT_LEASE])).await?;
    lab.fleet.add_workloads(0..1).await?;
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {WORKLOAD_LABEL: "app-0"}}});
    let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "keep", "namespace": "default"}, "spec": spec});
    let budget = api::path(&lab.api.create(&budget).await?);
    lab.api.until(&budget, "the budget to be counted", |one| one["status"]["currentHealthy"] == 1).await?;
    let (_replicas, audit) = (lab.replicas(1).await?, lab.audit());
    let path = apply(&lab, "r", REBOOTING).await?;
    let blocked = lab
        .api
        .until(&path, "the blocker", |one| condition(one, "DrainBlocked")["reason"] == "PodDisruptionBudget")
        .await?;
    assert!(text(&condition(&blocked, "DrainBlocked")["message"]).contains("default/app-0 on node-00000"));
    assert!(lab.api.get("/api/v1/namespaces/default/pods/app-0").await?["metadata"]["deletionTimestamp"].is_null());

    lab.api.merge(&budget, json!({"spec": {"minAvailable": 0}})).await?;
    assert!(condition(&lab.complete(&path).await?, "DrainBlocked").is_null());
    assert_eq!(audit.writes()?["create pods/eviction"], 2, "one refusal, one back-off, one success");
    lab.checker.verdict(&Rules::budget(1)).await?.ok().map(drop)
}

#[tokio::test]
async fn a_foreground_deletion_uninstalls_and_leaves_nothing() -> Result<()> {
    let lab = lab(Options::nodes(4).flags(&[SHORT_LEASE])).await?;
    let _replicas = lab.replicas(2).await?;
    let package = "{version: '1', image: example.com/k, interrupt: {type: reboot}, configMap: {f: x}, uninstall: {enabled: true}}";
    let path =
        apply(&lab, "r", &format!("{{interruptionBudget: {{count: 2}}, packages: {{kernel: {package}}}}}")).await?;
    lab.complete(&path).await?;
    lab.api.delete_with(&path, json!({"propagationPolicy": "Foreground"})).await?;
    lab.api.until_gone(&path).await?;
    let verdict = lab.checker.verdict(&Rules::budget(2)).await?.ok()?;
    assert!(
        (0..4).all(|node| verdict.stages(&node_name(node))[4..] == ["kernel:uninstall", "kernel:uninstall-interrupt"])
    );
    eventually("all to be cleared", async || {
        for kind in [
            "api/v1/%/pods",
            "api/v1/%/configmaps",
            "apis/shoal.dev/v1alpha1/%/rollouts",
            "apis/shoal.dev/v1alpha1/%/shardreports",
        ] {
            // Kubernetes itself gives each namespace that one.
            let path =
                format!("/{}?fieldSelector=metadata.name!=kube-root-ca.crt", kind.replace('%', "namespaces/skyhook"));
            ensure!(lab.api.list(&path).await?.is_empty(), "{kind} are left");
        }
        Ok(())
    })
    .await?;
    let node = lab.api.get(&node_path(0)).await?;
    let left =
        json!([node["metadata"]["labels"], node["metadata"]["annotations"], node["status"]["conditions"]]).to_string();
    assert!(!left.contains("_r\"") && !left.contains("/r/"), "{left}");
    Ok(())
}
