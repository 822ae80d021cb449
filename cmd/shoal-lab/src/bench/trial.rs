//! One rollout by one operator on a fresh cluster, under the checker.

use std::{
    collections::BTreeSet,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use shoal_lab::{
    Lab, Options, api,
    checker::{self, Rules, Verdict},
    eventually,
    fleet::Timing,
    replica::Replica,
    within,
};
use tokio::time::{interval, sleep};

use super::{
    job::{Job, ROLLOUT},
    operator::Operator,
    results::{Measure, Measures, Point, Run, median},
    uneven::Uneven,
    usage::{self, Base},
};

/// An interrupt is a stage of 1 s and then a reboot of 3 s.
pub const TIMING: Timing = Timing { stage: Duration::from_secs(1), reboot: Duration::from_secs(4) };
pub const PATIENCE: Duration = Duration::from_secs(7200);
const PROGRESS_PERIOD: Duration = Duration::from_millis(200);
const HEARTBEATS: usize = 200;
const HEARTBEAT_PERIOD: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Trial<'a> {
    /// The binary that gives the CRDs, and that replicas run.
    pub shoal: &'a Path,
    pub operator: Operator<'a>,
    pub nodes: usize,
    pub job: Job,
    /// Under a RolloutPolicy with nothing but defaults, which starts a node as soon as a slot is free.
    pub has_policy: bool,
    pub extra: Option<Extra>,
}

/// What a trial measures beside its rollout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extra {
    /// What heartbeats cost, afterwards.
    Heartbeats,
    /// The busiest replica, above what it needs with no nodes.
    Shares,
    /// The time against the ideal, with a pod to drain on each node and [`Uneven`] times.
    Ideal,
}

impl Trial<'_> {
    pub async fn run(&self) -> Result<Run> {
        let measures_shares = self.extra == Some(Extra::Shares);
        let first_nodes = if measures_shares { 0 } else { self.nodes };
        let lab = Lab::start(self.shoal, Options { timing: TIMING, ..Options::nodes(first_nodes) }).await?;

        let uneven = (self.extra == Some(Extra::Ideal)).then(|| Arc::new(Uneven::draw(self.nodes)));
        if let Some(uneven) = &uneven {
            lab.fleet.time(uneven.clone());
            lab.fleet.add_workloads(0..self.nodes).await?;
        }
        if self.has_policy {
            lab.api.apply(&api::default_policy(&json!({}))).await?;
        }

        // Writes and CPU count from the operator's start, so shoal's include labelling the nodes.
        let audit = lab.audit();
        let replicas = self.operator.start(&lab).await?;
        let mut base = if measures_shares { Some(Base::take(&replicas).await?) } else { None };
        lab.fleet.add_nodes(first_nodes..self.nodes).await?;
        until_quiet(&lab).await?;

        if let Some(base) = &mut base {
            base.note_labelling_is_over(&replicas).await?;
        }
        let start = Instant::now();
        let Run { mut measures, progress } = self.roll_out(&lab, &replicas, start).await?;
        if let Some(base) = base {
            measures.extend(base.largest_shares(&replicas).await?);
        }
        measures.insert(Measure::Memory, usage::peak_memory_mib(&replicas)?);

        until_quiet(&lab).await?;
        let writes = audit.writes()?;
        eprintln!("{writes:?}");
        measures.insert(Measure::Writes, writes.values().sum::<usize>() as f64 / self.nodes as f64);

        let rules = Rules { budget: self.job.budget(self.nodes), ..Rules::default() };
        let verdict = lab.checker.verdict(&rules).await?;
        measures.extend(measures_of(&verdict, start)?);
        if let Some(uneven) = uneven {
            let ideal = uneven.ideal(order_of_nodes(&verdict), rules.budget.unwrap_or(self.nodes)).as_secs_f64();
            measures.extend([(Measure::Ideal, ideal), (Measure::AgainstIdeal, measures[&Measure::Time] / ideal)]);
        }

        if self.extra == Some(Extra::Heartbeats) {
            measures.insert(Measure::IdleCpu, cores_under_heartbeats(&lab, &replicas).await?);
        }
        Ok(Run { measures, progress })
    }

    /// Applies the rollout, and takes its time and CPU as soon as it is complete.
    async fn roll_out(&self, lab: &Lab, replicas: &[Replica], start: Instant) -> Result<Run> {
        let control_plane_before = lab.cluster.cpu()?;
        let path = api::path(&lab.api.apply(&self.job.manifest()).await?);
        let progress = self.follow_progress(lab, start).await?;
        lab.complete(&path).await?;

        let measures = Measures::from([
            (Measure::Time, start.elapsed().as_secs_f64()),
            (Measure::Cpu, usage::cpu_seconds(replicas)?),
            (Measure::ControlPlaneCpu, (lab.cluster.cpu()? - control_plane_before).as_secs_f64()),
        ]);
        Ok(Run { measures, progress })
    }

    /// Not by reading the status, which for the peer is large enough to slow the API server.
    async fn follow_progress(&self, lab: &Lab, start: Instant) -> Result<Vec<Point>> {
        let mut progress: Vec<Point> = Vec::new();
        while start.elapsed() < PATIENCE {
            let complete = lab.checker.complete(ROLLOUT);
            if progress.last().is_none_or(|(_, before)| *before != complete) {
                progress.push((start.elapsed().as_secs_f64(), complete));
            }
            sleep(PROGRESS_PERIOD).await;
            if complete >= self.nodes {
                return Ok(progress);
            }
        }
        bail!("it did not finish; logs are in {}", lab.cluster.sandbox.keep_logs().display())
    }
}

/// Waits until a second goes by with no write.
pub async fn until_quiet(lab: &Lab) -> Result<()> {
    until_quiet_for(lab, Duration::from_secs(1)).await
}

pub async fn until_quiet_for(lab: &Lab, lull: Duration) -> Result<()> {
    within(PATIENCE, "the writes to stop", async || {
        let audit = lab.audit();
        sleep(lull).await;
        ensure!(audit.writes()?.is_empty());
        Ok(())
    })
    .await
}

fn measures_of(verdict: &Verdict, start: Instant) -> Result<Measures> {
    let first_pod = verdict.runs.iter().map(|run| run.bound).min().context("no pod ran")?;
    Ok(Measures::from([
        (Measure::FirstPod, (first_pod - start).as_secs_f64()),
        (Measure::StageGap, median(stage_gaps(&verdict.runs)).context("no node ran two stages")?),
        (Measure::Violations, verdict.violations.len() as f64),
    ]))
}

/// As their first stages began.
fn order_of_nodes(verdict: &Verdict) -> impl Iterator<Item = &str> {
    let mut begun = BTreeSet::new();
    verdict.runs.iter().map(|run| run.pod.node.as_str()).filter(move |node| begun.insert(*node))
}

/// The seconds from each stage's success to the start of the package's next stage on that node.
fn stage_gaps(runs: &[checker::Run]) -> Vec<f64> {
    let mut runs: Vec<_> = runs.iter().collect();
    runs.sort_by_key(|run| (&run.pod.node, &run.pod.package, run.bound));

    let mut gaps = Vec::new();
    for [earlier, later] in runs.array_windows() {
        let is_successor = earlier.pod.node == later.pod.node && earlier.pod.package == later.pod.package;
        if is_successor && let Some(succeeded) = earlier.succeeded {
            gaps.push(later.bound.saturating_duration_since(succeeded).as_secs_f64());
        }
    }
    gaps
}

/// The cores used while ten nodes a second report that nothing has changed.
async fn cores_under_heartbeats(lab: &Lab, replicas: &[Replica]) -> Result<f64> {
    let cpu_before = usage::cpu_seconds(replicas)?;
    let start = Instant::now();
    let mut ticks = interval(HEARTBEAT_PERIOD);
    for index in 0..HEARTBEATS {
        ticks.tick().await;
        eventually("a heartbeat", async || lab.fleet.heartbeat(index).await).await?;
    }
    Ok((usage::cpu_seconds(replicas)? - cpu_before) / start.elapsed().as_secs_f64())
}
