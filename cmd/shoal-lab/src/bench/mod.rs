//! `cargo benchmark`: each workload on a fresh cluster, for each contender in turn.

mod planners;
mod report;
mod trial;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use shoal_lab::build_shoal;

use self::trial::{Job, Operator, Trial};

/// A run that takes longer is made only once.
const LONG: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Args {
    /// The workloads [default: all]
    workloads: Vec<Workload>,
    /// A binary of the NodeWright or Skyhook operator, to run beside shoal
    #[arg(long, value_name = "PATH")]
    peer: Option<PathBuf>,
    /// How often to make a run that takes under five minutes
    #[arg(long, default_value = "3")]
    runs: usize,
    /// Where results go. Those of other workloads that are there already stay in the table
    #[arg(long, value_name = "DIR", default_value = "target/benchmark")]
    out: PathBuf,
}

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Workload {
    /// 1,000 nodes, one package, no budget
    Wide,
    /// 200 nodes, three packages, a reboot, 10%
    Reboots,
    /// 20 nodes, one package, no budget
    Small,
    /// 1,000 and 10,000 nodes on 4 replicas
    Huge,
    /// 4,000 nodes on 1, 2 and 4 replicas
    Split,
    /// Planners only, with no cluster
    Planners,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Measure {
    Time,
    FirstPod,
    StageGap,
    Writes,
    Cpu,
    ControlPlaneCpu,
    Memory,
    IdleCpu,
    CachedNodes,
    MemoryAboveBase,
    CpuAboveBase,
    WatchBytes,
    Violations,
    Pass,
    CoordinatorPass,
}

#[derive(Default, Serialize, Deserialize)]
struct Run {
    measures: BTreeMap<Measure, f64>,
    /// Seconds, and how many nodes were complete.
    progress: Vec<(f64, usize)>,
}

/// A column of the table: a contender, and its runs. The first of a workload is the yardstick.
#[derive(Serialize, Deserialize)]
struct Column {
    name: String,
    runs: Vec<Run>,
}

enum Contender<'a> {
    Cluster(Trial<'a>),
    Planners { nodes: usize, shards: u16 },
}

impl Workload {
    fn contenders(self, peer: Option<&Path>) -> Vec<(String, Contender<'_>)> {
        let trial = |nodes, job, operator| {
            Contender::Cluster(Trial {
                nodes,
                job,
                operator,
                heartbeats: self == Self::Wide,
                shares: self == Self::Split,
            })
        };
        let beside_peer = |nodes, job| {
            let operators =
                peer.map(|path| ("peer", Operator::Peer(path))).into_iter().chain([("shoal", Operator::Shoal(1))]);
            operators.map(|(name, operator)| (name.into(), trial(nodes, job, operator))).collect()
        };
        match self {
            Self::Wide => beside_peer(1000, Job::Plain),
            Self::Reboots => beside_peer(200, Job::Rebooting),
            Self::Small => beside_peer(20, Job::Plain),
            Self::Huge => [1000, 10_000]
                .map(|nodes| (format!("{nodes} nodes"), trial(nodes, Job::Plain, Operator::Shoal(4))))
                .into(),
            Self::Split => [1, 2, 4]
                .map(|count| (format!("{count} replica(s)"), trial(4000, Job::Plain, Operator::Shoal(count))))
                .into(),
            Self::Planners => [(6250, 16), (100_000, 256)]
                .map(|(nodes, shards)| {
                    (format!("{nodes} nodes, {shards} shards"), Contender::Planners { nodes, shards })
                })
                .into(),
        }
    }
}

pub async fn run(args: Args) -> Result<()> {
    ensure!(args.peer.as_ref().is_none_or(|peer| peer.is_file()), "--peer is not a file");
    let (shoal, file) = (build_shoal()?, args.out.join("results.json"));
    fs::create_dir_all(&args.out)?;
    let mut results: BTreeMap<Workload, Vec<Column>> =
        fs::read(&file).map_or(Ok(BTreeMap::new()), |known| serde_json::from_slice(&known))?;
    for workload in if args.workloads.is_empty() { Workload::value_variants() } else { &args.workloads } {
        let contenders = workload.contenders(args.peer.as_deref());
        results.insert(
            *workload,
            contenders.iter().map(|(name, _)| Column { name: name.clone(), runs: Vec::new() }).collect(),
        );
        let mut long = vec![false; contenders.len()];
        // Contenders take turns, so that a change in the machine's speed reaches all.
        for _ in 0..args.runs {
            for ((index, (name, contender)), long) in
                contenders.iter().enumerate().zip(&mut long).filter(|(_, long)| !**long)
            {
                let start = Instant::now();
                let run = match contender {
                    Contender::Cluster(trial) => trial.run(&shoal).await?,
                    Contender::Planners { nodes, shards } => planners::run(*nodes, *shards)?,
                };
                *long = start.elapsed() > LONG;
                eprintln!("{workload:?}, {name}: {:.3?}", run.measures);
                results.entry(*workload).or_default()[index].runs.push(run);
                fs::write(&file, serde_json::to_vec(&results)?)?;
            }
        }
    }
    print!("{}", report::write(&results, &args.out)?);
    Ok(())
}
