//! `shoal reshard`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use shoal_runtime::{RingStatus, ShardCount};

use super::Installation;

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
    installation: Installation,
}

pub async fn reshard(args: Reshard) -> Result<()> {
    let (client, namespace) = (args.installation.client().await?, &args.installation.namespace);
    let name = format!("shoal-{}", args.controller);
    let ring = async || -> Result<Option<RingStatus>> {
        Ok(shoal_runtime::rings(&client, namespace).await?.into_iter().find(|ring| ring.name == name))
    };
    let before = ring().await?.with_context(|| {
        format!("there is no ring {name} in namespace {namespace}; check --namespace and --controller")
    })?;
    shoal_runtime::reshard(&client, namespace, &name, args.count).await?;
    println!("{name}: {} shards are now {}", before.count, args.count);
    if args.no_wait {
        return Ok(());
    }
    let start = std::time::Instant::now();
    while !ring().await?.is_some_and(|ring| ring.shards.iter().all(|shard| shard.owner.is_some())) {
        ensure!(
            start.elapsed() < args.timeout,
            "the count is recorded, but not every shard has an owner yet; check that replicas are running"
        );
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    println!("every shard has an owner");
    Ok(())
}
