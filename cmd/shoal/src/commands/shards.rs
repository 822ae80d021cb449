//! `shoal shards` and `shoal reshard`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use shoal_runtime::{RingStatus, ShardCount};

use super::{
    Installation,
    output::{BAD, BOLD, Output, Text, age, counted, styled},
};

#[derive(clap::Args, Debug)]
pub struct Shards {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    installation: Installation,
}

pub async fn shards(args: Shards) -> Result<()> {
    let (client, namespace) = args.installation.connect().await?;
    let rings = shoal_runtime::rings(&client, &namespace).await?;
    ensure!(!rings.is_empty(), "no replica has ever run in namespace {namespace}; check --namespace");
    args.output.print(&rings, |rings, text| {
        for (index, ring) in rings.iter().enumerate() {
            (index > 0).then(|| text.line([]));
            describe(ring, text);
        }
    })
}

fn describe(ring: &RingStatus, text: &mut Text) {
    let counts =
        [(ring.shards.len(), "shard"), (ring.members.len(), "member")].map(|(count, what)| counted(count, what));
    text.line([styled(BOLD, format!("Ring {}: {}", ring.name, counts.join(", ")))]);
    text.line(["  MEMBER", "SHARDS", "RENEWED", "LEASE"].map(Into::into));
    for member in &ring.members {
        let renewed = member.renewed.map(|at| format!("{} ago", age(at))).unwrap_or_default();
        text.line([
            format!("  {}", member.identity).into(),
            member.shards.into(),
            renewed.into(),
            (&member.lease).into(),
        ]);
    }
    text.line([]);
    text.line(["  SHARD", "OWNER", "EPOCH", "AGE"].map(Into::into));
    for shard in &ring.shards {
        let owner = shard.owner.as_ref().map_or(styled(BAD, "none"), Into::into);
        text.line([
            format!("  {}", shard.shard).into(),
            owner,
            shard.epoch.into(),
            shard.since.map(age).unwrap_or_default().into(),
        ]);
    }
}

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
    let (client, namespace) = &args.installation.connect().await?;
    let name = format!("shoal-{}", args.controller);
    let ring = async || -> Result<Option<RingStatus>> {
        Ok(shoal_runtime::rings(client, namespace).await?.into_iter().find(|ring| ring.name == name))
    };
    let before = ring().await?.with_context(|| {
        format!("there is no ring {name} in namespace {namespace}; check --namespace and --controller")
    })?;
    shoal_runtime::reshard(client, namespace, &name, args.count).await?;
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
