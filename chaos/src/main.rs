//! `cargo chaos`: runs scenarios against real replicas on a real control plane.

mod faults;
mod meddle;
mod run;
mod scenario;
mod soak;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Result, ensure};
use clap::Parser;

use self::{
    run::Run,
    scenario::{Scenario, Time},
};

const SCENARIOS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios");

/// Runs chaos scenarios, and prints a timeline and the checker's verdict for each.
#[derive(Parser)]
#[command(name = "cargo chaos")]
struct Args {
    /// A scenario in chaos/scenarios, or the path of a file [default: all]
    name: Option<String>,
    /// Fixes every random choice; timing still varies [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Replace the timeline with random faults for this long
    #[arg(long, value_name = "DURATION")]
    soak: Option<Time>,
    /// Only the scenarios that are marked for CI
    #[arg(long, conflicts_with_all = ["name", "soak"])]
    ci: bool,
}

fn scenarios() -> Result<Vec<PathBuf>> {
    let mut files = std::fs::read_dir(SCENARIOS)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.sort();
    Ok(files)
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}

#[tokio::main]
async fn main() -> ExitCode {
    match run_all(Args::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run_all(args: Args) -> Result<()> {
    let mut files = scenarios()?;
    if let Some(name) = args.name.as_deref().or(args.soak.map(|_| "mixed")) {
        let known: Vec<_> = files.iter().map(|file| stem(file)).collect();
        files.retain(|file| stem(file) == name);
        files.extend(Some(PathBuf::from(name)).filter(|path| files.is_empty() && path.is_file()));
        ensure!(!files.is_empty(), "there is no scenario or file {name}; the scenarios are {}", known.join(", "));
    }
    let scenarios = files.iter().map(|file| Ok((file, Scenario::read(file)?))).collect::<Result<Vec<_>>>()?;
    let (shoal, seed) = (shoal_lab::build_shoal()?, args.seed.unwrap_or_else(|| fastrand::u64(..1_000_000)));
    let (mut passed, mut failed) = (0, 0);
    for (file, scenario) in scenarios.into_iter().filter(|(_, scenario)| scenario.ci || !args.ci) {
        println!("\n== {} (seed {seed}): {}", stem(file), scenario.description);
        let mut run = Run::start(&shoal, scenario, seed, args.soak.is_some()).await?;
        match run.play(args.soak).await {
            Ok(()) => passed += 1,
            Err(error) => {
                failed += 1;
                run.lab.cluster.sandbox.keep_logs();
                println!("FAILED: {error:#}\nrepeat it with: cargo chaos {} --seed {seed}", file.display());
            }
        }
    }
    println!("\n{passed} passed, {failed} failed");
    ensure!(failed == 0, "a scenario failed");
    Ok(())
}
