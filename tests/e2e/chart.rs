//! The chart's options. `cargo real-node` runs what it installs.

use anyhow::Result;
use serde_json::json;
use shoal_lab::{api, chart::render};

use crate::widgets::cluster;

#[tokio::test]
async fn every_option_gives_objects_that_a_restricted_namespace_accepts() -> Result<()> {
    let api = cluster().await?.api().await?;
    api.namespace("skyhook").await?;
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    api.merge("/api/v1/namespaces/skyhook", json!({"metadata": {"labels": labels}})).await?;
    api.apply_all(
        &["ServiceMonitor", "PrometheusRule"].map(|kind| api::open_crd("monitoring.coreos.com/v1", kind, true)),
    )
    .await?;
    let objects = api::documents(&render(&[
        "autoscaling.enabled=true,serviceMonitor.enabled=true,serviceMonitor.labels.release=a",
        "prometheusRule.enabled=true,dashboard.enabled=true",
        "controllers.routes=true,controllers.scaler=true,routes.proxy.image=proxy:1",
        "otlp.endpoint=http://127.0.0.1:4317,imagePullSecret=pull,env.SHOAL_WRITE_RATE=1000000",
        "rollout.runtimeRequiredTaint=late=yes:NoSchedule,podAnnotations.a=b: c,tolerations[0].operator=Exists",
    ])?)?;
    api.apply_all(&objects).await?;
    let of_kind = |kind: &str| objects.iter().find(|one| one["kind"] == kind).unwrap();
    assert_eq!(of_kind("HorizontalPodAutoscaler")["spec"]["scaleTargetRef"]["name"], "shoal");
    assert_eq!(of_kind("ServiceMonitor")["metadata"]["labels"]["release"], "a");
    assert_eq!(of_kind("PrometheusRule")["spec"]["groups"][0]["name"], "shoal");
    assert_eq!(api::documents(api::text(&of_kind("ConfigMap")["data"]["shoal.json"]))?[0]["title"], "shoal");
    let set = &of_kind("StatefulSet")["spec"];
    assert!(set["replicas"].is_null(), "the autoscaler owns it");
    let env = api::items(&set["template"]["spec"]["containers"][0]["env"]);
    assert!(env.contains(&json!({"name": "SHOAL_WRITE_RATE", "value": "1000000"})));
    let metadata = json!({"name": "shoal-0", "namespace": "skyhook"});
    api.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": set["template"]["spec"]}))
        .await?;
    Ok(())
}

#[test]
fn a_bad_value_is_named() {
    for (value, named) in
        [("shards=0", "shards"), ("replica=3", "replica"), ("controllers.rollout=false", "controllers")]
    {
        let error = render(&[value]).unwrap_err().to_string();
        assert!(error.contains(named), "{error}");
    }
}
