//! Checks of the ring: who owns each shard, and which shard each node is in.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use shoal_lab::{
    Lab,
    api::{self, text},
    eventually,
};

use crate::{replicas::Replicas, rounds::NODES};

pub const SHARD_LABEL: &str = "shoal.dev/shard.shoal-rollout";
pub const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/skyhook/leases";
const SCRAPE_PERIOD: Duration = Duration::from_millis(500);

/// The spec of each shard's Lease, which has its holder and epoch, by the Lease's name.
pub type Owners = BTreeMap<String, Value>;

/// Once only live replicas are members and the shards are balanced, nothing should move.
pub async fn settled_owners(lab: &Lab, replicas: &Replicas) -> Result<Owners> {
    eventually("the ring to be at rest", async || {
        let before = lab.api.list(LEASES).await?;
        let working = Lab::balanced(replicas.all()).await?.concat().len();
        let after = lab.api.list(LEASES).await?;

        let owners = owners(&before);
        let is_unchanged = |lease: &Value| owners.get(api::name(lease)).is_none_or(|spec| *spec == lease["spec"]);
        let is_still = after.iter().all(is_unchanged) && shards_in_force(&after)? == working;
        ensure!(is_still, "its Leases are changing");

        let members = before.iter().filter(|lease| lease["metadata"]["labels"]["shoal.dev/role"] == "member").count();
        ensure!(members == replicas.all().len(), "{members} Leases are labelled as members");

        let all_held = owners.len() == working && owners.values().all(|spec| spec["holderIdentity"].is_string());
        ensure!(all_held, "its shard Leases are {owners:?}");
        Ok(owners)
    })
    .await
}

fn owners(leases: &[Value]) -> Owners {
    let shards = leases.iter().filter(|lease| api::name(lease).contains("-shard-"));
    shards.map(|lease| (api::name(lease).into(), lease["spec"].clone())).collect()
}

fn shards_in_force(leases: &[Value]) -> Result<usize> {
    let ring = leases.iter().find(|lease| api::name(lease).ends_with("-ring")).context("no ring")?;
    text(&ring["metadata"]["annotations"]["shoal.dev/shards"]).parse().context("the ring has no shard count")
}

/// Waits until the running replicas work on every shard between them.
pub async fn until_every_shard_works(replicas: &Replicas) -> Result<()> {
    eventually("the shards to work again", async || {
        let mut working = BTreeSet::new();
        let mut shards = 0;
        for replica in replicas.running() {
            let metrics = replica.metrics().await?;
            working.extend(metrics.working());
            shards = metrics.sum("shoal_shards") as usize;
        }
        ensure!(working.len() == shards, "only {working:?} do");
        Ok(())
    })
    .await
}

/// Lets time pass, and checks all the while that no shard has two owners (I2).
pub async fn watch_owners(replicas: &Replicas, time: Duration) -> Result<()> {
    let end = Instant::now() + time;
    loop {
        check_no_shard_has_two_owners(replicas).await?;
        if Instant::now() >= end {
            return Ok(());
        }
        tokio::time::sleep(SCRAPE_PERIOD).await;
    }
}

/// Scrapes take time, so an owner counts only if it says so both before and after the other.
async fn check_no_shard_has_two_owners(replicas: &Replicas) -> Result<()> {
    let first = owned_by_each(replicas).await;
    let second = owned_by_each(replicas).await;
    for (index, (before, after)) in first.iter().zip(&second).enumerate() {
        let throughout = before & after;
        for meanwhile in &first[index + 1..] {
            let shared = &throughout & meanwhile;
            ensure!(shared.is_empty(), "shards {shared:?} have two owners");
        }
    }
    Ok(())
}

/// A replica that does not answer claims nothing.
async fn owned_by_each(replicas: &Replicas) -> Vec<BTreeSet<u16>> {
    let mut owned = Vec::new();
    for replica in replicas.running() {
        owned.push(replica.metrics().await.unwrap_or_default().owned());
    }
    owned
}

/// Such as `5-of-16`.
pub fn shard_label(node: &Value) -> &str {
    text(&node["metadata"]["labels"][SHARD_LABEL])
}

/// Under one count, a node is in the shard that it started in, whatever happened since (I1).
pub async fn check_labels(lab: &Lab, replicas: &Replicas, nodes_at_start: &[Value]) -> Result<()> {
    let suffix = format!("-of-{}", replicas.all()[0].metrics().await?.sum("shoal_shards"));
    let is_current = |label: &str| label.ends_with(&suffix);
    let labels_at_start = nodes_at_start.iter().map(|node| (api::name(node), shard_label(node)));
    let binding: BTreeMap<_, _> = labels_at_start.filter(|(_, label)| is_current(label)).collect();

    eventually("the shard labels to be right", async || {
        for node in lab.api.list(NODES).await? {
            let name = api::name(&node);
            let label = shard_label(&node);
            let has_moved = binding.get(name).is_some_and(|first| *first != label);
            ensure!(is_current(label) && !has_moved, "{name} is in {label}");
        }
        Ok(())
    })
    .await
}
