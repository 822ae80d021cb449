//! `cargo pin-release`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use shoal_release::{
    record,
    release::{COMMIT_FILE, Release},
};

/// Pins a release of shoal, and checks this checkout against it.
#[derive(Parser)]
#[command(name = "shoal-release")]
enum Command {
    /// Write a release's fixtures to tests/release/NAME
    Pin {
        /// Such as v2
        name: String,
        commit: String,
        /// That commit's `shoal`
        #[arg(long, value_name = "FILE")]
        binary: PathBuf,
    },
}

#[tokio::main]
async fn main() -> Result<()> {
    match Command::parse() {
        Command::Pin { name, commit, binary } => {
            let release = Release { name, commit };
            record::host(&release, &binary)?;
            record::cluster(&release, &binary).await?;
            record::shards_of_keys(&release, &binary).await?;
            release.write(COMMIT_FILE, &format!("{}\n", release.commit))
        }
    }
}
