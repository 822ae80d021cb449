//! `shoal run`: its settings, its errors, and its manners towards the peer operator.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;
use shoal_lab::{Lab, Options, api, cluster::User, eventually};

use crate::{PLAIN, SHOAL, SHORT_LEASE, apply, lab};

/// The one line that a replica which cannot start prints.
fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && error.lines().count() == 1, "{error}");
    error
}

#[test]
fn a_bad_setting_gets_one_line_that_names_it() {
    for (name, value, hint) in [
        ("SHOAL_SHARDS", "0", "1 to 1024"),
        ("SHOAL_CONTROLLERS", "magic", "rollout"),
        ("SHOAL_PUBLISH_SERVICE", "proxy", "NAMESPACE/NAME"),
        ("AGENT_IMAGE", "agent", "tag"),
        ("COPY_DIR_ROOT", "relative", "absolute"),
        ("DEFAULT_INTERVAL", "5s", "1m"),
        ("RUNTIME_REQUIRED_TAINT", "a/b=c:NoSchedule", "slash"),
        ("REAPPLY_ON_REBOOT", "perhaps", "boolean"),
        ("PACKAGE_ARTIFACTS", "true", "package artifacts"),
        ("PACKAGE_SERVICE_ACCOUNT", "x", "package artifacts"),
    ] {
        let error = refusal(
            Command::new(SHOAL)
                .args(["run", "--listen=127.0.0.1:0"])
                .env_clear()
                .env("KUBECONFIG", "/nonexistent")
                .env(name, value),
        );
        assert!(error.contains(name) && error.contains(hint), "{error}");
    }
}

#[test]
fn a_bad_opentelemetry_setting_is_warned_of_and_the_start_goes_on() {
    for (name, value) in [("OTEL_TRACES_EXPORTER", "zipkin"), ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")] {
        let mut command = Command::new(SHOAL);
        command.args(["run", "--listen=127.0.0.1:0"]).env_clear().env("KUBECONFIG", "/nonexistent");
        let output =
            command.env("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4318").env(name, value).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(printed.contains(&format!("no traces are exported: {name}")), "{printed}");
        assert!(printed.lines().last().unwrap().contains("kubeconfig"), "{printed}");
    }
}

#[test]
fn the_networks_controller_refuses_to_start_without_its_node() {
    for node in [None, Some("")] {
        let mut command = Command::new(SHOAL);
        command
            .args(["run", "--controllers=networks", "--listen=127.0.0.1:0"])
            .env_clear()
            .env("KUBECONFIG", "/nonexistent");
        if let Some(node) = node {
            command.env("NODE_NAME", node);
        }
        assert!(refusal(&mut command).contains("needs NODE_NAME"));
    }
}

#[tokio::test]
async fn a_missing_permission_namespace_or_crd_gets_one_line_that_says_what_to_do() -> Result<()> {
    let lab = lab(Options::nodes(0)).await?;
    let run = async |user, namespace: &'static str| {
        let mut command = lab.command(&lab.cluster.kubeconfig("user", &lab.server().url, user)?);
        command.args(["run", "--listen=127.0.0.1:0", "--namespace", namespace]);
        anyhow::Ok(tokio::task::spawn_blocking(move || refusal(&mut command)).await?)
    };
    assert!(
        run(User::Guest, "skyhook")
            .await?
            .contains("missing permission to get leases.coordination.k8s.io in namespace skyhook")
    );
    assert!(run(User::Admin, "nowhere").await?.contains("kubectl create namespace nowhere"));
    lab.api.delete("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/rollouts.shoal.dev").await?;
    eventually("discovery to forget it", async || {
        ensure!(!lab.api.text("/apis/shoal.dev/v1alpha1").await?.contains(r#""rollouts""#));
        Ok(())
    })
    .await?;
    let error = run(User::Admin, "skyhook").await?;
    assert!(error.contains("rollouts.shoal.dev") && error.contains("shoal crds | kubectl apply"), "{error}");
    Ok(())
}

#[tokio::test]
async fn every_shard_has_one_owner_and_the_count_in_force_wins() -> Result<()> {
    let lab = lab(Options::nodes(0).flags(&[SHORT_LEASE])).await?;
    let mut replicas = Vec::new();
    for (size, shards) in [(1, "8"), (4, "8"), (12, "8"), (13, "5")] {
        let with_count = |command: &mut Command| {
            command.env("SHOAL_SHARDS", shards);
        };
        for index in replicas.len()..size {
            replicas.push(lab.spawn(&format!("shoal-{index}"), with_count).await?);
        }
        for replica in &mut replicas {
            replica.ready().await?;
        }
        assert_eq!(Lab::balanced(&replicas).await?.concat().len(), 8);
    }
    assert!(replicas[12].process.log().contains("set to 5 shards, but 8 are in force"));
    let leases = lab
        .api
        .list("/apis/coordination.k8s.io/v1/namespaces/skyhook/leases?labelSelector=shoal.dev/role=shard")
        .await?;
    assert!(
        leases.len() == 8
            && leases.iter().all(|lease| api::text(&lease["spec"]["holderIdentity"]).starts_with("shoal-"))
    );
    Ok(())
}

#[tokio::test]
async fn nothing_is_done_while_the_peer_holds_its_leader_lease() -> Result<()> {
    let lab = lab(Options::nodes(2).flags(&[SHORT_LEASE])).await?;
    let held_by = |holder: &str| {
        let metadata = json!({"name": "3c22c1ae.nvidia.com", "namespace": "skyhook"});
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 3600});
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec})
    };
    lab.api.apply(&held_by("the-peer")).await?;
    let audit = lab.audit();
    let path = apply(&lab, "r", PLAIN).await?;
    let replica = lab.replica("shoal-0").await?;
    let standing_by = async || {
        eventually("the replica to stand by", async || {
            let metrics = replica.metrics().await?;
            ensure!(metrics.sum("shoal_peer_active") == 1.0 && metrics.sum("shoal_members") == 0.0);
            Ok(())
        })
        .await
    };
    standing_by().await?;
    assert!(replica.process.log().contains("scale that operator to zero") && audit.writes()?.is_empty());

    let ledger = "/apis/shoal.dev/v1alpha1/namespaces/skyhook/rollouts/r";
    lab.api.apply(&held_by("")).await?;
    lab.complete(&path).await?;
    let first = lab.api.get(ledger).await?["metadata"]["uid"].take();
    lab.api.apply(&held_by("the-peer")).await?;
    standing_by().await?;
    lab.api.apply(&held_by("")).await?;
    lab.api
        .until(ledger, "a new ledger", |one| one["metadata"]["uid"] != first && one["spec"]["complete"] == 1)
        .await?;
    assert_eq!(lab.checker.verdict(&Default::default()).await?.ok()?.runs.len(), 4);
    Ok(())
}
