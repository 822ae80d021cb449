//! The sharding library against a real API server.

use std::{
    collections::BTreeSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc,
    },
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ApiResource, GroupVersionKind};
use serde_json::json;
use shoal_lab::{api, eventually};
use shoal_runtime::{Ring, ShardId};

use crate::widgets::{CRD, Member, Widgets, balanced, until};

const LABEL: &str = "shoal.dev/shard.test-widgets";

fn shard_of(widgets: &Widgets, name: &str) -> u16 {
    Ring::new(8.try_into().unwrap()).shard_of(&format!("{}/{name}", widgets.namespace)).0
}

/// Blocks the first pass of one shard, until `release` is dropped.
struct Blockade {
    release: mpsc::Sender<()>,
    /// The pass takes this with it.
    waiting: Arc<Mutex<Option<mpsc::Receiver<()>>>>,
}

impl Blockade {
    fn of(widgets: &mut Widgets, shard: ShardId) -> Self {
        let (release, released) = mpsc::channel();
        let waiting = Arc::new(Mutex::new(Some(released)));
        let first_pass = waiting.clone();
        widgets.hook = Arc::new(move |view| {
            let released = first_pass.lock().unwrap().take_if(|_| view.shard() == shard);
            if let Some(released) = released {
                released.recv().expect_err("nothing is ever sent");
            }
        });
        Self { release, waiting }
    }

    fn has_begun(&self) -> bool {
        self.waiting.lock().unwrap().is_none()
    }
}

async fn join(widgets: &Widgets, members: &mut Vec<Member>, identity: &str) -> Result<()> {
    members.push(widgets.join(identity, |_| {}).await?);
    balanced(members).await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn every_edit_is_acted_on_while_objects_and_replicas_come_and_go() -> Result<()> {
    let widgets = Widgets::new("churn").await?;
    widgets.fill(60).await?;
    let mut members = vec![widgets.join("a", |_| {}).await?];
    until("unowned shards to show", || members[0].metrics().sum("shoal_unowned_shards") == 8.0).await?;
    let over = AtomicBool::new(false);
    let replicas = async {
        for identity in ["b", "c", "d"] {
            join(&widgets, &mut members, identity).await?;
        }
        members.remove(0).leave().await?;
        balanced(&members).await?;
        over.store(true, SeqCst);
        Ok(())
    };
    let objects = async {
        for index in (60..20_000).take_while(|_| !over.load(SeqCst)) {
            widgets.api.create(&widgets.widget(&format!("w{index}"), "first")).await?;
            widgets.api.delete(&api::path(&widgets.widget(&format!("w{}", index - 30), ""))).await?;
        }
        anyhow::Ok(())
    };
    tokio::try_join!(replicas, objects)?;
    for widget in widgets.all().await? {
        widgets.api.merge(&api::path(&widget), json!({"data": {"value": "edited"}})).await?;
    }
    widgets.settled().await?;
    for widget in widgets.all().await? {
        assert_eq!(widget["metadata"]["labels"][LABEL], format!("{}-of-8", shard_of(&widgets, api::name(&widget))));
    }
    until("no shard to be unowned", || members[0].metrics().sum("shoal_unowned_shards") == 0.0).await
}

#[tokio::test(flavor = "multi_thread")]
async fn shards_even_out_with_the_fewest_moves() -> Result<()> {
    let widgets = Widgets::new("balance").await?;
    let mut members = Vec::new();
    for identity in ["a", "b", "c"] {
        join(&widgets, &mut members, identity).await?;
    }
    let mut claims = 8 + 4 + 2;
    assert_eq!(widgets.claims().await?, claims);
    for identity in ["a", "b", "c"] {
        let leaving = members.remove(0);
        claims += leaving.metrics().owned().len() as i32 + 2;
        leaving.leave().await?;
        balanced(&members).await?;
        join(&widgets, &mut members, identity).await?;
        assert_eq!(widgets.claims().await?, claims);
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stuck_shard_delays_no_other_and_is_let_go() -> Result<()> {
    let mut widgets = Widgets::new("slow").await?;
    widgets.fill(80).await?;
    let _blockade = Blockade::of(&mut widgets, ShardId(0));
    let stalls = |config: &mut shoal_runtime::Config| config.stall_timeout = Duration::from_secs(15);
    let members = [widgets.join("a", stalls).await?, widgets.join("b", stalls).await?];
    let stuck = balanced(&members).await?.iter().position(|held| held.contains(&0)).unwrap();
    eventually("all other shards to finish", async || {
        let all = widgets.all().await?;
        let unseen = all.iter().filter(|one| one["metadata"]["annotations"]["seen"].is_null());
        let shards: BTreeSet<_> = unseen.map(|one| shard_of(&widgets, api::name(one))).collect();
        ensure!(shards == BTreeSet::from([0]), "{shards:?}");
        Ok(())
    })
    .await?;
    let metrics = members.each_ref().map(Member::metrics);
    assert_eq!(metrics.iter().map(|one| one.sum("shoal_shard_objects")).sum::<f64>(), 80.0);
    assert!(metrics.iter().all(|one| one.samples("shoal_pass_duration_seconds_count").count() >= 3));

    widgets.settled().await?;
    assert!(balanced(&members).await?[1 - stuck].contains(&0));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dependency_on_another_replica_is_found_and_followed() -> Result<()> {
    let widgets = Widgets { with_dependencies: true, ..Widgets::new("depends").await? };
    let probe = widgets.api.create(&widgets.widget("probe", "one")).await?;
    let members = [widgets.join("a", |_| {}).await?, widgets.join("b", |_| {}).await?];
    let home = shard_of(&widgets, "probe");
    let far = balanced(&members).await?.into_iter().find(|held| !held.contains(&home)).unwrap();
    let name = (0..).map(|index| format!("w{index}")).find(|name| far.contains(&shard_of(&widgets, name))).unwrap();
    let mut dependant = widgets.widget(&name, "own");
    dependant["data"]["copies"] = json!("probe");
    let path = api::path(&widgets.api.create(&dependant).await?);
    widgets.api.until(&path, "the copy", |one| one["metadata"]["annotations"]["seen"] == "one").await?;
    widgets.api.merge(&api::path(&probe), json!({"data": {"value": "two"}})).await?;
    widgets.api.until(&path, "the new copy", |one| one["metadata"]["annotations"]["seen"] == "two").await?;
    assert!(
        widgets
            .probes
            .lock()
            .unwrap()
            .iter()
            .all(|(shard, probe)| *probe == if *shard == home { "found" } else { "elsewhere" })
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handover_writes_to_no_object_and_waits_for_no_expiry() -> Result<()> {
    for (namespace, count) in [("hundred", 100), ("ten-thousand", 10_000)] {
        let widgets = Widgets::of_kind(namespace, ApiResource::erase::<ConfigMap>(&())).await?;
        let ring = Ring::new(8.try_into()?);
        let settled = (0..count).map(|index| {
            let mut widget = widgets.widget(&format!("w{index}"), "first");
            widget["metadata"]["labels"][LABEL] =
                json!(format!("{}-of-8", ring.shard_of(&format!("{namespace}/w{index}"))));
            widget["metadata"]["annotations"]["seen"] = json!("first");
            widget
        });
        widgets.api.create_all(settled).await?;
        let mut members = Vec::new();
        for identity in ["a", "b"] {
            join(&widgets, &mut members, identity).await?;
        }
        // If the handover waited for this Lease to expire, the test would time out.
        members.push(widgets.join("c", |config| config.lease_duration = Duration::from_secs(3600)).await?);
        balanced(&members).await?;
        let third = members.pop().unwrap();
        let mut writes = third.metrics().sum("shoal_writes_total");
        third.leave().await?;
        balanced(&members).await?;
        writes += members.iter().map(|member| member.metrics().sum("shoal_writes_total")).sum::<f64>();
        assert_eq!((writes, widgets.claims().await?), (0.0, 8 + 4 + 2 + 2));
        assert_eq!(
            members.iter().map(|member| member.metrics().sum("shoal_shard_objects")).sum::<f64>(),
            f64::from(count)
        );
        futures::future::try_join_all(members.into_iter().map(Member::leave)).await?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_owner_that_is_cut_off_in_a_long_pass_writes_nothing_after_its_deadline() -> Result<()> {
    let mut widgets = Widgets::new("cut-off").await?;
    let path = api::path(&widgets.api.create(&widgets.widget("probe", "one")).await?);
    let home = ShardId(shard_of(&widgets, "probe"));
    let blockade = Blockade::of(&mut widgets, home);
    let old = widgets.join("old", |_| {}).await?;
    until("the long pass to begin", || blockade.has_begun()).await?;
    old.proxy.set(|faults| faults.cut_off = true);
    let _new = widgets.join("new", |_| {}).await?;
    widgets.api.merge(&path, json!({"data": {"value": "two"}})).await?;
    widgets.settled().await?;

    drop(blockade.release);
    until("the old owner's write to be fenced", || old.metrics().sum("shoal_writes_fenced_total") > 0.0).await?;
    assert_eq!((old.metrics().sum("shoal_writes_total"), old.metrics().owned().len()), (0.0, 0));
    old.proxy.set(|faults| faults.cut_off = false);
    until("the old owner to rejoin", || old.metrics().working().len() == 4).await?;
    assert_eq!(widgets.api.get(&path).await?["metadata"]["annotations"]["seen"], "two");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn renewals_do_not_wait_behind_writes_or_a_heavy_pass() -> Result<()> {
    let mut widgets = Widgets::of_kind("saturated", ApiResource::erase::<ConfigMap>(&())).await?;
    let heavy = Arc::new(AtomicBool::new(false));
    let asked = heavy.clone();
    widgets.hook = Arc::new(move |_| {
        if !asked.swap(false, SeqCst) {
            return;
        }
        let longer_than_the_lease = Duration::from_secs(6);
        let start = Instant::now();
        while start.elapsed() < longer_than_the_lease {
            std::hint::spin_loop();
        }
    });
    let throttled = |config: &mut shoal_runtime::Config| config.write_rate = 60.try_into().ok();
    let members = [widgets.join("a", throttled).await?, widgets.join("b", throttled).await?];
    balanced(&members).await?;
    let claims = widgets.claims().await?;
    heavy.store(true, SeqCst);
    widgets.fill(2000).await?;
    widgets.settled().await?;
    assert_eq!(widgets.claims().await?, claims);
    assert!(members.iter().all(|member| member.metrics().sum("shoal_writes_fenced_total") == 0.0));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_undecodable_object_harms_only_itself() -> Result<()> {
    let widgets = Widgets::new("undecodable").await?;
    widgets.fill(20).await?;
    let path = api::path(&widgets.api.create(&widgets.widget("probe", 7)).await?);
    let member = widgets.join("a", |_| {}).await?;
    let home = shard_of(&widgets, "probe");
    let reads_as =
        async |what: &'static str| until(what, || widgets.probes.lock().unwrap().get(&home) == Some(&what)).await;
    for round in [1.0, 2.0] {
        reads_as("undecodable").await?;
        widgets.api.create(&widgets.widget(&format!("more-{round}"), "x")).await?;
        widgets.settled().await?;
        assert!(member.metrics().sum("shoal_undecodable_objects_total") >= round);
        widgets.api.merge(&path, json!({"data": {"value": format!("fixed {round}")}})).await?;
        reads_as("found").await?;
        widgets.settled().await?;
        widgets.api.merge(&path, json!({"data": {"value": 7}})).await?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_silent_watch_is_noticed_and_catches_up() -> Result<()> {
    let widgets = Widgets::new("silent").await?;
    widgets.fill(10).await?;
    let probe = widgets.api.create(&widgets.widget("probe", "x")).await?;
    let member = widgets.join("a", |config| config.watch_timeout = Duration::from_secs(3)).await?;
    widgets.settled().await?;
    member.proxy.silence_watches();
    widgets.api.merge(&api::path(&widgets.widget("w1", "")), json!({"data": {"value": "unheard"}})).await?;
    widgets.api.delete(&api::path(&probe)).await?;
    widgets.settled().await?;
    until("the deletion", || widgets.probes.lock().unwrap()[&shard_of(&widgets, "probe")] == "absent").await?;
    assert!(member.metrics().sum("shoal_silent_watches_total") > 0.0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burst_costs_a_handful_of_passes_and_a_panic_is_retried() -> Result<()> {
    let mut widgets = Widgets::of_kind("burst", ApiResource::erase::<ConfigMap>(&())).await?;
    let first = AtomicBool::new(true);
    widgets.hook = Arc::new(move |_| assert!(!first.swap(false, SeqCst), "a panic on purpose"));
    let path = api::path(&widgets.api.create(&widgets.widget("probe", "0")).await?);
    let member = widgets.join("a", |config| config.shards = shoal_runtime::ShardCount::ONE).await?;
    widgets.settled().await?;
    assert_eq!(member.metrics().sum("shoal_pass_panics_total"), 1.0);

    let before = member.metrics().sum_where("shoal_passes_total", "whole");
    let start = Instant::now();
    for value in 1..=1000 {
        widgets.api.merge(&path, json!({"data": {"value": value.to_string()}})).await?;
    }
    widgets.settled().await?;
    let passes = member.metrics().sum_where("shoal_passes_total", "whole") - before;
    println!("1000 events in {:.1?} caused {passes} whole passes", start.elapsed());
    assert!(passes <= start.elapsed().as_secs_f64() + 2.0, "one a minimum interval");
    assert_eq!(widgets.api.get(&path).await?["metadata"]["annotations"]["seen"], "1000");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_renewal_restores_the_labels_of_its_lease() -> Result<()> {
    let widgets = Widgets::new("relabel").await?;
    let _member = widgets.join("a", |_| {}).await?;
    let members = "/apis/coordination.k8s.io/v1/namespaces/relabel/leases?labelSelector=shoal.dev/role=member";
    let labelled = async || {
        eventually("a labelled member", async || widgets.api.list(members).await?.pop().ok_or(anyhow::anyhow!("none")))
            .await
    };
    let lease = format!("{}/{}", members.split('?').next().unwrap(), shoal_lab::api::name(&labelled().await?));
    widgets.api.merge(&lease, json!({"metadata": {"labels": {"shoal.dev/role": null}}})).await?;
    assert!(lease.ends_with(shoal_lab::api::name(&labelled().await?)));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_optional_kind_is_picked_up_when_its_crd_arrives() -> Result<()> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("later.example.com", "v1", "Widget"));
    let widgets = Widgets::of_kind("optional", resource).await?;
    let _member = widgets.join("a", |_| {}).await?;
    until("passes to run without it", || widgets.probes.lock().unwrap().len() == 8).await?;
    widgets.api.apply_yaml(&CRD.replace("example.com", "later.example.com")).await?;
    widgets.fill(10).await?;
    widgets.settled().await
}
