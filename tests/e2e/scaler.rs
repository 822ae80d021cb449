//! The scaler controller on a real API server, under the chart's roles for it.

use anyhow::Result;
use serde_json::{Value, json};
use shoal_lab::{Options, api, chart};

use crate::{SHORT_LEASE, lab};

const PAUSED: &str = "autoscaling.keda.sh/paused-replicas";

fn object(version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": "default"}, "spec": spec})
}

fn canary(kind: &str, name: &str) -> Value {
    let spec =
        json!({"targetRef": {"name": name}, "autoscalerRef": {"kind": kind, "name": name}, "revertOnDeletion": true});
    object("flagger.app/v1beta1", "Canary", name, spec)
}

#[tokio::test]
async fn an_hpa_works_before_kedas_crd_arrives() -> Result<()> {
    let lab = lab(Options::nodes(0).flags(&[SHORT_LEASE, "--controllers=scaler"])).await?;
    lab.grant(&chart::render(&["controllers.rollout=false,controllers.scaler=true"])?).await?;
    lab.api.apply_all(&[api::open_crd("flagger.app/v1beta1", "Canary", true)]).await?;
    let _replicas = lab.replicas(2).await?;
    let target = |name| json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
    let hpa = object(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "web",
        json!({"scaleTargetRef": target("web"), "maxReplicas": 3}),
    );
    let (web, queue) = (canary("HorizontalPodAutoscaler", "web"), canary("ScaledObject", "queue"));
    lab.api.apply_all(&[hpa.clone(), web.clone(), queue.clone()]).await?;
    let primary = format!("{}-primary", api::path(&hpa));
    lab.api.until(&primary, "the primary HPA", |one| one["spec"]["scaleTargetRef"] == target("web-primary")).await?;
    lab.api.merge(&api::path(&hpa), json!({"spec": {"maxReplicas": 5}})).await?;
    lab.api
        .merge(
            &format!("{}/status", api::path(&web)),
            json!({"status": {"phase": "Promoting", "lastAppliedSpec": "b"}}),
        )
        .await?;
    lab.api.until(&primary, "the promotion", |one| one["spec"]["maxReplicas"] == 5).await?;

    lab.api.apply_all(&[api::open_crd("keda.sh/v1alpha1", "ScaledObject", true)]).await?;
    let mut keda = object("keda.sh/v1alpha1", "ScaledObject", "queue", json!({"scaleTargetRef": target("queue")}));
    keda["metadata"]["annotations"] = json!({"team": "a"});
    let path = api::path(&lab.api.create(&keda).await?);
    lab.api.until(&path, "the pause", |one| one["metadata"]["annotations"][PAUSED] == "0").await?;
    let primary = format!("{path}-primary");
    let first = lab.api.get(&primary).await?["metadata"]["uid"].take();
    lab.api.delete(&primary).await?;
    let second = lab.api.until(&primary, "a new primary", |one| one["metadata"]["uid"] != first).await?;
    assert_eq!(second["metadata"]["annotations"], json!({"team": "a", "shoal.dev/promoted-spec": ""}));

    lab.api.delete(&api::path(&queue)).await?;
    lab.api.until_gone(&api::path(&queue)).await?;
    assert_eq!(lab.api.get(&path).await?["metadata"]["annotations"], json!({"team": "a"}));
    Ok(())
}
