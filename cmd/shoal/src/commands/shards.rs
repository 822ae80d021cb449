//! `shoal shards`.

use anyhow::{Result, ensure};
use shoal_runtime::{MemberStatus, RingStatus, ShardStatus};

use super::{
    installation::{Installation, InstallationArgs},
    output::Output,
    text::{BAD, BOLD, Cell, Text, styled},
    wording::{age, counted},
};

#[derive(clap::Args, Debug)]
pub struct Shards {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    installation: InstallationArgs,
}

pub async fn shards(args: Shards) -> Result<()> {
    let Installation { client, namespace } = args.installation.connect().await?;
    let rings = shoal_runtime::rings(&client, &namespace).await?;
    ensure!(!rings.is_empty(), "no replica has ever run in namespace {namespace}; check --namespace");
    args.output.print(&rings, |rings, text| text.paragraphs(rings, describe))
}

fn describe(ring: &RingStatus, text: &mut Text) {
    let shards = counted(ring.shards.len(), "shard");
    let members = counted(ring.members.len(), "member");
    text.line(styled(BOLD, format!("Ring {}: {shards}, {members}", ring.name)));

    text.row(["  MEMBER", "SHARDS", "RENEWED", "LEASE"].map(Cell::from));
    for member in &ring.members {
        text.row(member_row(member));
    }

    text.blank_line();
    text.row(["  SHARD", "OWNER", "EPOCH", "AGE"].map(Cell::from));
    for shard in &ring.shards {
        text.row(shard_row(shard));
    }
}

fn member_row(member: &MemberStatus) -> [Cell; 4] {
    let renewed = member.renewed.map(|time| format!("{} ago", age(time))).unwrap_or_default();
    [format!("  {}", member.identity).into(), member.shards.into(), renewed.into(), Cell::from(&member.lease)]
}

fn shard_row(shard: &ShardStatus) -> [Cell; 4] {
    let owner = match &shard.owner {
        Some(owner) => owner.into(),
        None => styled(BAD, "none"),
    };
    let held_for = shard.since.map(age).unwrap_or_default();
    [format!("  {}", shard.shard).into(), owner, shard.epoch.into(), held_for.into()]
}
