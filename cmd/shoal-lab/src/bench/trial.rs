//! One rollout by one operator on a fresh cluster, under the checker.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shoal_lab::{
    Lab, NAMESPACE, Options, api,
    checker::{Rules, Verdict},
    cluster::User,
    eventually,
    fleet::{POOL_LABEL, Timing},
    process::{Usage, free_port},
    replica::Replica,
};
use tokio::time::{interval, sleep};

use super::{Measure, Run, report::median};

/// An interrupt is a stage of 1 s and then a reboot of 3 s.
const TIMING: Timing = Timing { stage: Duration::from_secs(1), reboot: Duration::from_secs(4) };
const PATIENCE: Duration = Duration::from_secs(3600);
const HEARTBEATS: usize = 200;
const BASE_PERIOD: Duration = Duration::from_secs(8);

#[derive(Clone, Copy)]
pub enum Operator<'a> {
    Peer(&'a Path),
    /// With this many replicas.
    Shoal(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Job {
    /// One package, and no budget.
    Plain,
    /// Three packages, of which one reboots, a tenth of the nodes at a time.
    Rebooting,
}

pub struct Trial<'a> {
    pub nodes: usize,
    pub job: Job,
    pub operator: Operator<'a>,
    /// Afterwards, measure what heartbeats cost.
    pub heartbeats: bool,
    /// Measure the busiest replica above what it needs with no nodes.
    pub shares: bool,
}

impl Job {
    /// A Skyhook, which every version of the peer knows. With its webhook off, it needs each package's name.
    fn manifest(self) -> Value {
        let package = |name: &str| {
            (name.to_owned(), json!({"name": name, "version": "1.0.0", "image": format!("example.com/{name}")}))
        };
        let names = if self == Self::Plain { &["tuning"][..] } else { &["kernel", "driver", "tuning"] };
        let mut spec = json!({"nodeSelectors": {"matchLabels": {POOL_LABEL: "gpu"}}, "packages": names.iter().copied().map(package).collect::<Value>()});
        if self == Self::Rebooting {
            (spec["packages"]["kernel"]["interrupt"], spec["interruptionBudget"]) =
                (json!({"type": "reboot"}), json!({"percent": 10}));
        }
        json!({"apiVersion": "skyhook.nvidia.com/v1alpha1", "kind": "Skyhook", "metadata": {"name": "bench"}, "spec": spec})
    }
}

async fn start_peer(lab: &Lab, program: &Path) -> Result<Replica> {
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "peer"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [{"kind": "Group", "name": "system:serviceaccounts"}],
    });
    lab.api.create(&binding).await?;
    let [address, metrics] = [free_port()?, free_port()?].map(|port| format!("127.0.0.1:{port}"));
    let mut command = std::process::Command::new(program);
    command.env_clear().env("KUBECONFIG", lab.cluster.kubeconfig("peer", &lab.server().url, User::Operator)?);
    command.envs([
        ("NAMESPACE", NAMESPACE),
        ("ENABLE_WEBHOOKS", "false"),
        ("LEADER_ELECTION", "false"),
        ("LOG_LEVEL", "info"),
    ]);
    command.envs([("PROBE_PORT", &address), ("METRICS_PORT", &metrics)]);
    let mut peer = Replica {
        identity: "peer".into(),
        address,
        process: lab.cluster.sandbox.spawn("peer", &mut command)?,
        proxy: None,
    };
    peer.ready().await.map(|()| peer)
}

fn usages(replicas: &[Replica]) -> Result<Vec<Usage>> {
    replicas.iter().map(|replica| replica.process.usage()).collect()
}

fn cpu(replicas: &[Replica]) -> Result<f64> {
    Ok(usages(replicas)?.iter().map(|usage| usage.cpu.as_secs_f64()).sum())
}

/// Waits until a second goes by with no write.
async fn until_quiet(lab: &Lab) -> Result<()> {
    shoal_lab::within(PATIENCE, "the writes to stop", async || {
        let audit = lab.audit();
        sleep(Duration::from_secs(1)).await;
        ensure!(audit.writes()?.is_empty());
        Ok(())
    })
    .await
}

impl Trial<'_> {
    pub async fn run(&self, shoal: &Path) -> Result<Run> {
        let lab =
            Lab::start(shoal, Options { timing: TIMING, ..Options::nodes(if self.shares { 0 } else { self.nodes }) })
                .await?;
        // Writes and CPU count from the operator's start, so shoal's include labelling the nodes.
        let (audit, mut run) = (lab.audit(), Run::default());
        let replicas = match self.operator {
            Operator::Peer(program) => vec![start_peer(&lab, program).await?],
            Operator::Shoal(count) => lab.replicas(count).await?,
        };
        let base = if self.shares { Some(Base::take(&replicas).await?) } else { None };
        lab.fleet.add_nodes(0..if self.shares { self.nodes } else { 0 }).await?;
        until_quiet(&lab).await?;

        let (start, servers) = (Instant::now(), lab.cluster.cpu()?);
        let path = api::path(&lab.api.apply(&self.job.manifest()).await?);
        // Not by reading the status, which for the peer is large enough to slow the API server.
        while run.progress.last().is_none_or(|(_, complete)| *complete < self.nodes) {
            ensure!(
                start.elapsed() < PATIENCE,
                "it did not finish; logs are in {}",
                lab.cluster.sandbox.keep_logs().display()
            );
            let complete = lab.checker.complete("bench");
            run.progress.extend(
                run.progress
                    .last()
                    .is_none_or(|last| last.1 != complete)
                    .then(|| (start.elapsed().as_secs_f64(), complete)),
            );
            sleep(Duration::from_millis(200)).await;
        }
        lab.complete(&path).await?;
        let mut measures = vec![
            (Measure::Time, start.elapsed().as_secs_f64()),
            (Measure::Cpu, cpu(&replicas)?),
            (Measure::ControlPlaneCpu, (lab.cluster.cpu()? - servers).as_secs_f64()),
        ];
        if let Some(base) = base {
            measures.extend(base.shares(&replicas).await?);
        }
        measures.push((Measure::Memory, usages(&replicas)?.iter().map(|usage| usage.peak_rss_mib).fold(0.0, f64::max)));
        until_quiet(&lab).await?;
        let writes = audit.writes()?;
        eprintln!("{writes:?}");
        measures.push((Measure::Writes, writes.values().sum::<usize>() as f64 / self.nodes as f64));
        let budget = (self.job == Job::Rebooting).then_some(self.nodes / 10);
        measures.extend(judged(&lab.checker.verdict(&Rules { budget, ..Rules::default() }).await?, start)?);
        if self.heartbeats {
            measures.push((Measure::IdleCpu, heartbeats(&lab, &replicas).await?));
        }
        run.measures.extend(measures);
        Ok(run)
    }
}

fn judged(verdict: &Verdict, start: Instant) -> Result<[(Measure, f64); 3]> {
    let first = verdict.runs.iter().map(|run| run.bound).min().context("no pod ran")?;
    let mut runs: Vec<_> = verdict.runs.iter().collect();
    runs.sort_by_key(|run| (&run.pod.node, &run.pod.package, run.bound));
    let successive =
        runs.array_windows().filter(|[a, b]| (&a.pod.node, &a.pod.package) == (&b.pod.node, &b.pod.package));
    let gaps = successive.filter_map(|[a, b]| Some(b.bound.saturating_duration_since(a.succeeded?).as_secs_f64()));
    Ok([
        (Measure::FirstPod, (first - start).as_secs_f64()),
        (Measure::StageGap, median(gaps).context("no node ran two stages")?),
        (Measure::Violations, verdict.violations.len() as f64),
    ])
}

/// The cores used while ten nodes a second report that nothing has changed.
async fn heartbeats(lab: &Lab, replicas: &[Replica]) -> Result<f64> {
    let (before, start, mut ticks) = (cpu(replicas)?, Instant::now(), interval(Duration::from_millis(100)));
    for index in 0..HEARTBEATS {
        ticks.tick().await;
        eventually("a heartbeat", async || lab.fleet.heartbeat(index).await).await?;
    }
    Ok((cpu(replicas)? - before) / start.elapsed().as_secs_f64())
}

/// What each replica uses with no nodes.
struct Base {
    since: Instant,
    /// Its usage so far, and its cores at rest.
    replicas: Vec<(Usage, f64)>,
}

impl Base {
    async fn take(replicas: &[Replica]) -> Result<Self> {
        let before = usages(replicas)?;
        sleep(BASE_PERIOD).await;
        let rates = usages(replicas)?
            .into_iter()
            .zip(before)
            .map(|(now, before)| (now, (now.cpu - before.cpu).div_duration_f64(BASE_PERIOD)));
        Ok(Self { since: Instant::now(), replicas: rates.collect() })
    }

    /// For each measure, the most that any replica has.
    async fn shares(&self, replicas: &[Replica]) -> Result<[(Measure, f64); 4]> {
        let mut most = [Measure::CachedNodes, Measure::MemoryAboveBase, Measure::CpuAboveBase, Measure::WatchBytes]
            .map(|one| (one, 0.0_f64));
        for (replica, (base, cores)) in replicas.iter().zip(&self.replicas) {
            let (usage, metrics) = (replica.process.usage()?, replica.metrics().await?);
            let own = [
                metrics.sum_where("shoal_shard_objects", "\"Node\""),
                usage.peak_rss_mib - base.rss_mib,
                (usage.cpu - base.cpu).as_secs_f64() - cores * self.since.elapsed().as_secs_f64(),
                metrics.sum("shoal_watch_bytes_total") / f64::from(1 << 20),
            ];
            most.iter_mut().zip(own).for_each(|((_, most), own)| *most = most.max(own));
        }
        Ok(most)
    }
}
