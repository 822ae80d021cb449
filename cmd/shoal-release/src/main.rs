//! `cargo pin-release`, `cargo check-api` and `cargo upgrade-test`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use shoal_release::{
    api,
    history::{self, Checkout},
    interface, record,
    release::{COMMIT_FILE, Release},
    upgrade,
};

/// Pins a release of shoal, and checks this checkout against it.
#[derive(Parser)]
#[command(name = "shoal-release")]
enum Command {
    /// Build a commit, and keep what it stores and offers in tests/release/NAME
    Pin {
        /// Such as v2
        name: String,
        /// The commit that is released
        commit: String,
    },
    /// Fail if a library's public API breaks a program that was written for a pinned release
    CheckApi,
    /// Replace the latest release's replicas with this checkout's in mid-rollout, and go back
    Upgrade {
        /// The release's `shoal` [default: built from git history, and kept in target/releases]
        #[arg(long, value_name = "FILE")]
        binary: Option<PathBuf>,
    },
}

#[tokio::main]
async fn main() -> ExitCode {
    match execute(Command::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn execute(command: Command) -> Result<()> {
    match command {
        Command::Pin { name, commit } => pin(&Release { name, commit: history::full_hash(&commit)? }).await,
        Command::CheckApi => api::check(&history::target_directory()?),
        Command::Upgrade { binary } => test_upgrade(binary.as_deref()).await,
    }
}

async fn pin(release: &Release) -> Result<()> {
    ensure!(!release.path(COMMIT_FILE).exists(), "{} is pinned already, and a pin never changes", release.name);
    let shoal = history::binary(&release.commit)?;

    println!("listing its interfaces");
    let checkout = Checkout::new(&release.commit)?;
    api::pin(release, &checkout.source(), &checkout.target())?;
    upgrade::pin(release, &checkout.source())?;
    interface::chart_values(&checkout.source())?.pin(release)?;
    interface::commands(&shoal)?.pin(release)?;
    interface::crd_fields(&shoal)?.pin(release)?;
    interface::unlisted(&shoal)?.pin(release)?;

    println!("recording what it stores");
    record::host(release, &shoal)?;
    record::cluster(release, &shoal).await?;
    record::shards_of_keys(release, &shoal).await?;

    // Last, so that a pin that fails midway does not count.
    release.write(COMMIT_FILE, &format!("{}\n", release.commit))?;
    println!("pinned in {}", release.path("").display());
    Ok(())
}

async fn test_upgrade(binary: Option<&Path>) -> Result<()> {
    let release = Release::latest()?;
    let given = binary.map(|file| file.canonicalize().with_context(|| format!("cannot find {}", file.display())));
    let given = given.transpose()?;

    // This checkout first, so that the release's build finds the dependencies compiled.
    let today = shoal_lab::build_shoal()?;
    let released = given.map_or_else(|| history::binary(&release.commit), Ok)?;
    upgrade::there_and_back(&release, &released, &today).await
}
