//! Leases that a later release has written to.

use anyhow::Result;
use serde_json::{Value, json};
use shoal_lab::api;

use crate::widgets::{Widgets, balanced, until};

fn lease(widgets: &Widgets, suffix: &str) -> String {
    format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases/test-widgets-{suffix}", widgets.namespace)
}

async fn annotate(widgets: &Widgets, suffix: &str, annotations: Value) -> Result<Value> {
    widgets.api.merge(&lease(widgets, suffix), json!({"metadata": {"annotations": annotations}})).await
}

/// Creates the Lease of a member that never renews it, and returns its path.
async fn silent_member(widgets: &Widgets, name: &str, annotations: Value) -> Result<String> {
    let metadata = json!({
        "name": format!("test-widgets-member-{name}"),
        "namespace": widgets.namespace,
        "labels": {"shoal.dev/ring": "test-widgets", "shoal.dev/role": "member"},
        "annotations": annotations,
    });
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata});
    Ok(api::path(&widgets.api.create(&lease).await?))
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_later_release_adds_to_a_lease_is_kept() -> Result<()> {
    let widgets = Widgets::new("lease-additions").await?;
    let first = [widgets.join("a", |_| {}).await?];
    balanced(&first).await?;
    let additions = json!({
        "metadata": {"labels": {"shoal.dev/later": "label"}, "annotations": {"shoal.dev/later": "annotation"}},
        "spec": {"renewTime": "2030-01-01T00:00:00.000000Z"},
    });
    let member = shoal_runtime::rings(&widgets.api.client, widgets.namespace).await?[0].members[0].lease.clone();
    let member = lease(&widgets, member.trim_start_matches("test-widgets-"));
    for path in [&lease(&widgets, "ring"), &lease(&widgets, "shard-0"), &member] {
        widgets.api.merge(path, additions.clone()).await?;
    }
    let is_marked = |lease: &Value| {
        lease["metadata"]["labels"]["shoal.dev/later"] == "label"
            && lease["metadata"]["annotations"]["shoal.dev/later"] == "annotation"
    };
    let is_renewed = |lease: &Value| lease["spec"]["renewTime"] != additions["spec"]["renewTime"];
    assert!(is_marked(&widgets.api.until(&member, "a renewal", is_renewed).await?));

    // The ring's Lease is repaired, and the shard's is freed and claimed again.
    annotate(&widgets, "ring", json!({"shoal.dev/shards": "many"})).await?;
    let has_count = |lease: &Value| lease["metadata"]["annotations"]["shoal.dev/shards"] == "8";
    widgets.api.until(&lease(&widgets, "ring"), "the count to be back", has_count).await?;
    let [first] = first;
    first.leave().await?;
    balanced(&[widgets.join("b", |_| {}).await?]).await?;
    for suffix in ["ring", "shard-0"] {
        let rewritten = widgets.api.get(&lease(&widgets, suffix)).await?;
        assert!(is_marked(&rewritten) && !is_renewed(&rewritten), "{rewritten}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shard_or_member_lease_of_a_newer_format_is_left_alone_and_stops_nothing_else() -> Result<()> {
    let widgets = Widgets::new("newer-shard").await?;
    let members = [widgets.join("a", |_| {}).await?];
    balanced(&members).await?;
    let newer_member = silent_member(&widgets, "newer", json!({"shoal.dev/format-version": "2"})).await?;
    let newer_shard =
        annotate(&widgets, "shard-3", json!({"shoal.dev/format-version": "2", "shoal.dev/state": "lent"})).await?;

    // A member is revoked after a whole Lease duration, which is also when a damaged shard Lease is claimed.
    for name in ["first", "second"] {
        widgets.api.until_gone(&silent_member(&widgets, name, json!({})).await?).await?;
    }
    assert_eq!(widgets.api.get(&lease(&widgets, "shard-3")).await?, newer_shard);
    widgets.api.get(&newer_member).await?;
    until("all other shards to be worked on", || members[0].metrics().working() == [0, 1, 2, 4, 5, 6, 7].into())
        .await?;
    assert_eq!(members[0].metrics().sum("shoal_unreadable_leases"), 2.0);

    widgets.api.delete(&lease(&widgets, "shard-3")).await?;
    balanced(&members).await?;
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_ring_lease_of_a_newer_format_makes_the_member_withdraw_until_it_is_readable() -> Result<()> {
    let widgets = Widgets::new("newer-ring").await?;
    let members = [widgets.join("a", |_| {}).await?];
    balanced(&members).await?;
    let client = &widgets.api.client;
    let member = shoal_runtime::rings(client, widgets.namespace).await?[0].members[0].lease.clone();

    let newer = annotate(&widgets, "ring", json!({"shoal.dev/format-version": "2", "shoal.dev/shards": null})).await?;
    widgets.api.until_gone(&lease(&widgets, member.trim_start_matches("test-widgets-"))).await?;
    assert!(members[0].metrics().owned().is_empty());
    assert_eq!(members[0].metrics().sum("shoal_unreadable_leases"), 1.0);
    let refusals = [
        shoal_runtime::reshard(client, widgets.namespace, "test-widgets", 4.try_into()?).await.unwrap_err(),
        shoal_runtime::rings(client, widgets.namespace).await.unwrap_err(),
    ];
    for refusal in refusals {
        assert!(refusal.to_string().contains("test-widgets-ring has format version 2"), "{refusal}");
    }
    assert_eq!(widgets.api.get(&lease(&widgets, "ring")).await?, newer);

    annotate(&widgets, "ring", json!({"shoal.dev/format-version": null, "shoal.dev/shards": "8"})).await?;
    balanced(&members).await?;
    Ok(())
}
