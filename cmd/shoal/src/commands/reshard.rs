//! `shoal reshard`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use shoal_runtime::{RingStatus, ShardCount};

use super::installation::{Installation, InstallationArgs};

const POLL: Duration = Duration::from_millis(250);

#[derive(clap::Args, Debug)]
pub struct Reshard {
    /// The new shard count, from 1 to 1024
    count: ShardCount,
    /// The controller whose ring to change
    #[arg(long, default_value = "rollout")]
    controller: String,
    /// Return once the count is recorded
    #[arg(long)]
    no_wait: bool,
    /// How long to wait for every new shard to have an owner
    #[arg(long, default_value = "2m", value_parser = shoal_rollout::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    installation: InstallationArgs,
}

pub async fn reshard(args: Reshard) -> Result<()> {
    let installation = args.installation.connect().await?;
    let Installation { client, namespace } = &installation;
    let name = format!("shoal-{}", args.controller);

    let before = find_ring(&installation, &name).await?.with_context(|| {
        format!("there is no ring {name} in namespace {namespace}; check --namespace and --controller")
    })?;
    shoal_runtime::reshard(client, namespace, &name, args.count).await?;
    println!("{name}: {} shards are now {}", before.count, args.count);

    if !args.no_wait {
        wait_for_owners(&installation, &name, args.timeout).await?;
        println!("every shard has an owner");
    }
    Ok(())
}

async fn wait_for_owners(installation: &Installation, name: &str, timeout: Duration) -> Result<()> {
    let is_owned = |ring: RingStatus| ring.shards.iter().all(|shard| shard.owner.is_some());
    let start = Instant::now();
    while !find_ring(installation, name).await?.is_some_and(is_owned) {
        ensure!(
            start.elapsed() < timeout,
            "the count is recorded, but not every shard has an owner yet; check that replicas are running"
        );
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

async fn find_ring(installation: &Installation, name: &str) -> Result<Option<RingStatus>> {
    let rings = shoal_runtime::rings(&installation.client, &installation.namespace).await?;
    Ok(rings.into_iter().find(|ring| ring.name == name))
}
