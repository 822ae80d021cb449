//! `cargo benchmark`: each workload on a fresh cluster, for each contender in turn.

mod commands;
mod job;
mod many;
mod notebook;
mod operator;
mod planners;
mod plot;
mod report;
mod results;
mod targets;
mod trial;
mod uneven;
mod usage;
mod workload;

use std::{
    path::{self, Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use shoal_lab::build_shoal;

use self::{
    notebook::Notebook,
    workload::{Contender, Rival, Workload},
};

/// A run that takes longer is made only `--long-runs` times.
const LONG: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Args {
    /// The workloads [default: all]
    workloads: Vec<Workload>,
    /// A binary of the NodeWright or Skyhook operator, to run beside shoal in wide, reboots, fleet and small
    #[arg(long, value_name = "PATH", value_parser = program)]
    peer: Option<PathBuf>,
    /// Another build of shoal, in the same profile, to run beside this one in wide, reboots, fleet and small
    #[arg(long, value_name = "PATH", value_parser = program, conflicts_with = "peer")]
    baseline: Option<PathBuf>,
    /// How often to make a run that takes under five minutes
    #[arg(long, default_value = "3")]
    runs: usize,
    /// How often to make a longer one, up to --runs
    #[arg(long, default_value = "1")]
    long_runs: usize,
    /// Keep the runs that are in --out already, and make only those that are missing. The programs must be the same
    #[arg(long)]
    resume: bool,
    /// Where results go. Those of other workloads that are there already stay in the table
    #[arg(long, value_name = "DIR", default_value = "target/benchmark")]
    out: PathBuf,
}

/// Absolute, so that a bare name is not looked up on `PATH`.
fn program(text: &str) -> Result<PathBuf> {
    ensure!(Path::new(text).is_file(), "it is not a file");
    Ok(path::absolute(text)?)
}

impl Args {
    fn workloads(&self) -> &[Workload] {
        if self.workloads.is_empty() { Workload::value_variants() } else { &self.workloads }
    }

    fn rival(&self) -> Option<Rival<'_>> {
        self.peer.as_deref().map(Rival::Peer).or(self.baseline.as_deref().map(Rival::Baseline))
    }
}

pub async fn run(args: Args) -> Result<()> {
    let shoal = build_shoal()?;
    let mut notebook = Notebook::open(&args.out)?;
    for workload in args.workloads() {
        let contenders = workload.contenders(&shoal, args.rival());
        take_turns(*workload, &contenders, &args, &mut notebook).await?;
    }
    print!("{}", report::write(&notebook.results, &args.out)?);
    Ok(())
}

/// Contenders take turns, so that a change in the machine's speed reaches all.
async fn take_turns(
    workload: Workload,
    contenders: &[Contender<'_>],
    args: &Args,
    notebook: &mut Notebook,
) -> Result<()> {
    let names = Vec::from_iter(contenders.iter().map(|contender| contender.name.as_str()));
    if args.resume {
        notebook.resume(workload, &names)?;
    } else {
        notebook.begin(workload, &names);
    }

    for turn in 1..=args.runs {
        for (index, contender) in contenders.iter().enumerate() {
            if notebook.column(workload, index).is_due(turn, args.long_runs) {
                let start = Instant::now();
                let run = contender.run().await?;
                eprintln!("{workload:?}, {}: {:.3?}", contender.name, run.measures);
                notebook.add(workload, index, run, start.elapsed() > LONG)?;
            }
        }
    }
    Ok(())
}
