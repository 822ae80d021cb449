//! `shoal pause`, `resume` and `retry`.

use anyhow::Result;
use serde_json::json;
use shoal_rollout::inspect::{self, Target};

use super::{
    Installation,
    output::{Output, counted, some_of},
};

#[derive(clap::Args, Debug)]
pub struct Order {
    /// NAME, nodewright/NAME or skyhook/NAME
    name: Target,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    installation: Installation,
}

pub async fn set_paused(args: Order, paused: bool) -> Result<()> {
    let message = inspect::set_paused(&args.installation.connect().await?.0, &args.name, paused).await?;
    args.output.print(&json!({"paused": paused, "message": message}), |_, text| text.line([(&message).into()]))
}

#[derive(clap::Args, Debug)]
pub struct Retry {
    /// Only this node. A halt stays
    #[arg(long)]
    node: Option<String>,
    #[command(flatten)]
    order: Order,
}

pub async fn retry(Retry { node, order }: Retry) -> Result<()> {
    let (client, namespace) = order.installation.connect().await?;
    let retried = inspect::retry(&client, &namespace, &order.name, node.as_deref()).await?;
    order.output.print(&retried, |retried, text| {
        let count = retried.nodes.len();
        if count > 0 {
            text.line([
                format!("Starting over on {}: {}", counted(count, "node"), some_of(&retried.nodes, count)).into()
            ]);
        }
        retried.cleared.iter().for_each(|name| text.line([format!("Cleared the halt of compartment {name}").into()]));
        retried.halted.iter().for_each(|name| {
            text.line([format!("Compartment {name} stays halted; retry without --node to clear that").into()])
        });
    })
}
