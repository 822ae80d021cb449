//! `cargo chaos`: runs scenarios against real replicas on a real control plane.

mod catalog;
mod faults;
mod play;
mod replicas;
mod ring;
mod rounds;
mod run;
mod scenario;
mod soak;
mod time;
mod timeline;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use clap::Parser;

use self::{
    run::{Mode, Run},
    scenario::Scenario,
    time::Time,
};

/// The scenario whose fleet and rollout a soak uses, unless another is named.
const SOAKED: &str = "mixed";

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

impl Args {
    /// All are read before any runs, so that a mistake in one shows at once.
    fn scenarios(&self) -> Result<Vec<(PathBuf, Scenario)>> {
        let files = match (&self.name, self.soak) {
            (Some(name), _) => vec![catalog::find(name)?],
            (None, Some(_)) => vec![catalog::find(SOAKED)?],
            (None, None) => catalog::all()?,
        };
        let mut scenarios = Vec::new();
        for file in files {
            let scenario = Scenario::read(&file)?;
            if scenario.ci || !self.ci {
                scenarios.push((file, scenario));
            }
        }
        Ok(scenarios)
    }

    fn mode(&self) -> Mode {
        match self.soak {
            Some(Time(duration)) => Mode::Soak(duration),
            None => Mode::Timeline,
        }
    }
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
    let scenarios = args.scenarios()?;
    let shoal = shoal_lab::build_shoal()?;
    let seed = args.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));

    let mut passed = 0;
    let mut failed = 0;
    for (file, scenario) in scenarios {
        println!("\n== {} (seed {seed}): {}", catalog::name(&file), scenario.description);
        let mut run = Run::start(&shoal, scenario, seed, args.mode()).await?;
        match play::play(&mut run).await {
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
