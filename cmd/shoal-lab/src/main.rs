//! Tools for people who try or develop shoal. Never shipped in the image.

mod demo;

use anyhow::Result;
use clap::Parser;

/// shoal on a real control plane with simulated nodes, all on loopback.
#[derive(Parser)]
#[command(name = "shoal-lab")]
enum Command {
    /// Roll a rebooting package over a fleet, and kill a replica midway
    Demo(demo::Args),
}

#[tokio::main]
async fn main() -> Result<()> {
    match Command::parse() {
        Command::Demo(args) => demo::run(args).await,
    }
}
