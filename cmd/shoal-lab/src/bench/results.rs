//! What is measured, as `results.json` keeps it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// In the order of the table's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Measure {
    Time,
    Ideal,
    AgainstIdeal,
    FirstPod,
    StageGap,
    Writes,
    WritesAtRest,
    Cpu,
    ControlPlaneCpu,
    Memory,
    IdleCpu,
    CachedNodes,
    MemoryAboveBase,
    CpuAboveBase,
    WatchBytes,
    WatchBytesInRollout,
    Violations,
    Pass,
    CoordinatorPass,
    Plan,
    Status,
}

impl Measure {
    pub fn title(self) -> &'static str {
        match self {
            Self::Time => "Time to complete (s)",
            Self::Ideal => "The ideal time (s)",
            Self::AgainstIdeal => "Time against the ideal",
            Self::FirstPod => "Time to the first pod (s)",
            Self::StageGap => "Median gap between stages (s)",
            Self::Writes => "Writes a node",
            Self::WritesAtRest => "Writes once complete, but for Leases",
            Self::Cpu => "Controller CPU, all replicas (s)",
            Self::ControlPlaneCpu => "API server and etcd CPU (s)",
            Self::Memory => "Peak memory, largest replica (MiB)",
            Self::IdleCpu => "CPU under heartbeats (cores)",
            Self::CachedNodes => "Nodes cached, busiest replica",
            Self::MemoryAboveBase => "Its memory above idle (MiB)",
            Self::CpuAboveBase => "Its CPU above idle (s)",
            Self::WatchBytes => "Its watch traffic (MiB)",
            Self::WatchBytesInRollout => "The same, once the nodes were labelled (MiB)",
            Self::Violations => "Checker violations, worst run",
            Self::Pass => "A shard's whole pass (ms)",
            Self::CoordinatorPass => "The coordinator's shard's (ms)",
            Self::Plan => "`shoal plan` (s)",
            Self::Status => "`shoal status` (s)",
        }
    }
}

pub type Measures = BTreeMap<Measure, f64>;

/// Seconds from the start, and how many nodes were complete. It is a point of the plot.
pub type Point = (f64, usize);

#[derive(Serialize, Deserialize)]
pub struct Run {
    pub measures: Measures,
    pub progress: Vec<Point>,
}

/// A column of the table: a contender, and its runs. The first of a workload is the yardstick.
#[derive(Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub runs: Vec<Run>,
    /// One of its runs took so long that `--long-runs` limits them.
    #[serde(default)]
    pub is_long: bool,
}

impl Column {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), runs: Vec::new(), is_long: false }
    }

    /// Whether it is still to make the run of this turn. The first turn is 1.
    pub fn is_due(&self, turn: usize, long_runs: usize) -> bool {
        self.runs.len() < turn && (!self.is_long || turn <= long_runs)
    }

    /// The median of its runs, except that no run's violations may hide.
    pub fn value(&self, measure: Measure) -> Option<f64> {
        let values = self.values(measure);
        if measure == Measure::Violations { values.reduce(f64::max) } else { median(values) }
    }

    /// The least and the most of its runs, if they differ.
    pub fn spread(&self, measure: Measure) -> Option<(f64, f64)> {
        let least = self.values(measure).reduce(f64::min)?;
        let most = self.values(measure).reduce(f64::max)?;
        (least < most).then_some((least, most))
    }

    fn values(&self, measure: Measure) -> impl Iterator<Item = f64> {
        self.runs.iter().filter_map(move |run| run.measures.get(&measure).copied())
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    // With an odd count, these are the same.
    let upper = values.get(values.len() / 2)?;
    let lower = values[(values.len() - 1) / 2];
    Some(upper.midpoint(lower))
}
