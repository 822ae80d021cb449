//! The scaler controller on a real API server, under the chart's roles for it.

use anyhow::Result;
use serde_json::{Value, json};
use shoal_lab::{Lab, Options, api, chart};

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

fn deployment(name: &str) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name})
}

#[tokio::test]
async fn an_hpa_works_before_kedas_crd_arrives() -> Result<()> {
    let lab = lab(Options::nodes(0).flags(&[SHORT_LEASE, "--controllers=scaler"])).await?;
    lab.grant(&chart::render(&["controllers.rollout=false,controllers.scaler=true"])?).await?;
    lab.api.apply_all(&[api::open_crd("flagger.app/v1beta1", "Canary", true)]).await?;
    let _replicas = lab.replicas(2).await?;

    let queue = canary("ScaledObject", "queue");
    lab.api.apply(&queue).await?;
    an_hpa_is_copied_and_promoted(&lab).await?;
    a_scaled_object_is_copied_paused_and_resumed(&lab, &queue).await
}

async fn an_hpa_is_copied_and_promoted(lab: &Lab) -> Result<()> {
    let spec = json!({"scaleTargetRef": deployment("web"), "maxReplicas": 3});
    let hpa = object("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec);
    let web = canary("HorizontalPodAutoscaler", "web");
    lab.api.apply_all(&[hpa.clone(), web.clone()]).await?;

    let primary = format!("{}-primary", api::path(&hpa));
    let is_aimed = |hpa: &Value| hpa["spec"]["scaleTargetRef"] == deployment("web-primary");
    lab.api.until(&primary, "the primary HPA", is_aimed).await?;

    lab.api.merge(&api::path(&hpa), json!({"spec": {"maxReplicas": 5}})).await?;
    let promoting = json!({"status": {"phase": "Promoting", "lastAppliedSpec": "b"}});
    lab.api.merge(&format!("{}/status", api::path(&web)), promoting).await?;
    lab.api.until(&primary, "the promotion", |hpa| hpa["spec"]["maxReplicas"] == 5).await?;
    Ok(())
}

async fn a_scaled_object_is_copied_paused_and_resumed(lab: &Lab, canary: &Value) -> Result<()> {
    lab.api.apply_all(&[api::open_crd("keda.sh/v1alpha1", "ScaledObject", true)]).await?;
    let mut keda = object("keda.sh/v1alpha1", "ScaledObject", "queue", json!({"scaleTargetRef": deployment("queue")}));
    keda["metadata"]["annotations"] = json!({"team": "a"});
    let path = api::path(&lab.api.create(&keda).await?);
    lab.api.until(&path, "the pause", |scaler| scaler["metadata"]["annotations"][PAUSED] == "0").await?;

    let primary = format!("{path}-primary");
    let first = lab.api.get(&primary).await?["metadata"]["uid"].take();
    lab.api.delete(&primary).await?;
    let second = lab.api.until(&primary, "a new primary", |scaler| scaler["metadata"]["uid"] != first).await?;
    assert_eq!(second["metadata"]["annotations"], json!({"team": "a", "shoal.dev/promoted-spec": ""}));

    lab.api.delete(&api::path(canary)).await?;
    lab.api.until_gone(&api::path(canary)).await?;
    assert_eq!(lab.api.get(&path).await?["metadata"]["annotations"], json!({"team": "a"}));
    Ok(())
}
