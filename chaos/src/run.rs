//! One run of a scenario: keeps a rollout going, plays faults over it, and judges the result.

use std::{
    collections::BTreeSet,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shoal_lab::{Lab, Options, api, checker::Rules, eventually, fleet, proxy::Held, replica::Replica};

use crate::{
    faults::Undo,
    scenario::{Fault, Kind, Scenario, Step, Time},
    soak,
};

pub const ROLLOUT: &str = "chaos";
pub const SHARD_LABEL: &str = "shoal.dev/shard.shoal-rollout";
pub const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/skyhook/leases";

pub struct Run {
    pub replicas: Vec<Replica>,
    /// Process IDs of replicas that are stopped, and so cannot be scraped.
    pub frozen: BTreeSet<u32>,
    /// In a soak the first replica is never restarted, so that growth in its memory would show.
    pub spare_first: bool,
    pub held: Vec<Held>,
    pub scenario: Scenario,
    pub rng: fastrand::Rng,
    pub path: String,
    pub next_node: usize,
    pub rounds: u32,
    pub started: Instant,
    /// The nodes as they were when this round began.
    round_nodes: Vec<Value>,
    undo: Option<Undo>,
    pub lab: Lab,
}

impl Run {
    pub async fn start(shoal: &Path, scenario: Scenario, seed: u64, soak: bool) -> Result<Self> {
        let nodes = scenario.fleet.nodes.get().into();
        let own_server = soak || scenario.timeline.iter().any(|step| step.fault == Fault::Outage);
        let mut options =
            Options { proxies: true, own_server, seed, ..Options::nodes(nodes) }.flags(&["--watch-timeout=5s"]);
        options.timing.stage = Duration::from_millis(400);
        options.flags.extend(scenario.fleet.lease.map(|lease| format!("--lease-duration={}ms", lease.0.as_millis())));
        let lab = Lab::start(shoal, options).await?;
        let replicas = lab.replicas(scenario.fleet.replicas.get().into()).await?;
        let (frozen, held, path, rng, started) =
            (BTreeSet::new(), Vec::new(), String::new(), fastrand::Rng::with_seed(seed), Instant::now());
        Ok(Self {
            replicas,
            frozen,
            spare_first: soak,
            held,
            scenario,
            rng,
            path,
            next_node: nodes,
            rounds: 0,
            started,
            round_nodes: Vec::new(),
            undo: None,
            lab,
        })
    }

    pub fn say(&self, what: impl std::fmt::Display) {
        let (at, complete) = (self.started.elapsed().as_secs_f64(), self.lab.checker.complete(ROLLOUT));
        println!("{at:7.1} s  round {}, {complete:>3} complete  {what}", self.rounds);
    }

    pub async fn play(&mut self, soak: Option<Time>) -> Result<()> {
        self.ensure_work().await?;
        let first = self.lab.api.list("/api/v1/nodes").await?;
        match soak {
            Some(Time(duration)) => soak::play(self, duration).await?,
            None => {
                for step in self.scenario.timeline.clone() {
                    self.step(&step).await?;
                }
            }
        }
        self.heal().await?;
        Lab::balanced(&self.replicas).await?;
        self.end_round().await?;
        // Whatever the late writes left must be cleared away, and must have started nothing.
        eventually("the pods to be gone", async || {
            let pods = self.lab.api.list("/api/v1/namespaces/skyhook/pods").await?;
            ensure!(pods.is_empty(), "{} are left", pods.len());
            Ok(())
        })
        .await?;
        self.lab.complete(&self.path).await?;
        self.check_labels(&first).await?;
        let verdict = self.lab.checker.verdict(&Rules::budget(self.scenario.expect.budget)).await?;
        self.say(&verdict);
        ensure!(verdict.ok()?.still_cordoned.is_empty(), "nodes are left cordoned");
        Ok(())
    }

    /// Every fault meets a rollout that is under way.
    pub async fn step(&mut self, step: &Step) -> Result<()> {
        if self.undo.is_none() {
            self.ensure_work().await?;
        }
        self.say(format_args!(
            "{:?}{}",
            step.fault,
            if step.lasts == Time::default() { String::new() } else { format!(" for {:?}", step.lasts) }
        ));
        let undo = self.inject(step.fault).await.with_context(|| format!("{:?}", step.fault))?;
        self.watch_owners(step.lasts.0).await?;
        self.heal().await?;
        self.undo = Some(undo);
        if step.overlap { Ok(()) } else { self.heal().await }
    }

    async fn heal(&mut self) -> Result<()> {
        if let Some(undo) = self.undo.take() {
            self.revert(undo).await?;
        }
        for replica in &mut self.replicas {
            let exited = replica.process.exited();
            ensure!(
                exited.is_none() || replica.address.is_empty(),
                "{} exited by itself: {}",
                replica.identity,
                replica.process.log_tail()
            );
        }
        Ok(())
    }

    /// Replicas that can answer a scrape.
    pub fn live(&self) -> impl Iterator<Item = &Replica> {
        self.replicas
            .iter()
            .filter(|replica| !replica.address.is_empty() && !self.frozen.contains(&replica.process.id()))
    }

    /// Lets time pass, and checks all the while that no shard has two owners (I2).
    async fn watch_owners(&self, time: Duration) -> Result<()> {
        let end = Instant::now() + time;
        loop {
            let mut scrapes = Vec::new();
            for replica in self.live().chain(self.live()) {
                scrapes.push(replica.metrics().await.unwrap_or_default().owned());
            }
            // Scrapes take time, so an owner counts only if it says so both before and after the other.
            let count = scrapes.len() / 2;
            for (a, b) in (0..count).flat_map(|a| (a + 1..count).map(move |b| (a, b))) {
                let shared = &(&scrapes[a] & &scrapes[a + count]) & &scrapes[b];
                ensure!(shared.is_empty(), "shards {shared:?} have two owners");
            }
            if Instant::now() >= end {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    pub async fn ensure_work(&mut self) -> Result<()> {
        let at_work = async |run: &Self| {
            let over = run.path.is_empty() || Lab::is_complete(&run.lab.api.get(&run.path).await?);
            let busy = !run.lab.api.list("/api/v1/namespaces/skyhook/pods?limit=1").await?.is_empty()
                || run.lab.checker.cordoned() > 0;
            ensure!(
                over || busy,
                "no node is at work: {}",
                run.lab.api.get(&run.path).await?["status"]["conditions"][0]
            );
            Ok(!over)
        };
        while !eventually("the rollout to move", async || at_work(self).await).await? {
            self.end_round().await?;
            for node in self.lab.api.list("/api/v1/nodes").await? {
                let index = api::name(&node)["node-".len()..].parse()?;
                // It is there already if its node joined after its last turn.
                let _ = self.lab.api.create(&fleet::workload(&format!("app-{index}"), index)).await;
            }
            self.next_version().await?;
        }
        Ok(())
    }

    /// Held writes land only now, when the next owners have finished every node.
    async fn end_round(&mut self) -> Result<()> {
        if !self.path.is_empty() {
            self.lab.complete(&self.path).await?;
            let unfinished = self.unfinished().await?;
            ensure!(unfinished.is_empty(), "status says complete, but not these nodes (I9): {unfinished:?}");
        }
        for held in std::mem::take(&mut self.held) {
            let description = held.description.clone();
            self.say(format_args!("{description} lands late: {}", held.deliver().await?));
        }
        Ok(())
    }

    /// The nodes that this round began with, and that do not show its version as complete.
    pub async fn unfinished(&self) -> Result<Vec<String>> {
        let nodes = self.lab.api.list("/api/v1/nodes").await?;
        let began =
            |node: &&Value| self.round_nodes.iter().any(|old| old["metadata"]["uid"] == node["metadata"]["uid"]);
        let shows =
            |node: &Value, key, part: &str| api::text(&node["metadata"]["annotations"][self.key(key)]).contains(part);
        let finished = |node: &&Value| {
            shows(node, "status", "complete") && shows(node, "nodeState", &format!("|{}\"", self.rounds))
        };
        Ok(nodes.iter().filter(began).filter(|node| !finished(node)).map(|node| api::name(node).into()).collect())
    }

    /// One of the rollout's node annotations.
    pub fn key(&self, what: &str) -> String {
        format!("{:?}.nvidia.com/", self.scenario.rollout.kind).to_lowercase() + what + "_" + ROLLOUT
    }

    /// Under one count, a node is in the shard that it started in, whatever happened since (I1).
    async fn check_labels(&self, first: &[Value]) -> Result<()> {
        let label = |node: &Value| api::text(&node["metadata"]["labels"][SHARD_LABEL]).to_owned();
        let count = format!("-of-{}", self.replicas[0].metrics().await?.sum("shoal_shards"));
        eventually("the shard labels to be right", async || {
            for node in self.lab.api.list("/api/v1/nodes").await? {
                let was = first
                    .iter()
                    .find(|old| api::name(old) == api::name(&node))
                    .map(label)
                    .filter(|was| was.ends_with(&count));
                ensure!(
                    label(&node).ends_with(&count) && was.is_none_or(|was| was == label(&node)),
                    "{} is in {}",
                    api::name(&node),
                    label(&node)
                );
            }
            Ok(())
        })
        .await
    }

    pub async fn next_version(&mut self) -> Result<()> {
        self.round_nodes = self.lab.api.list("/api/v1/nodes").await?;
        self.rounds += 1;
        let mut spec = self.scenario.rollout.spec.clone();
        for (index, (name, package)) in spec["packages"].as_object_mut().into_iter().flatten().enumerate() {
            if let Value::Object(package) = package {
                package.insert("version".into(), json!(if index == 0 { self.rounds } else { 1 }.to_string()));
                package.entry("image").or_insert(json!(format!("registry.example.com/{name}")));
            }
        }
        let group = match self.scenario.rollout.kind {
            Kind::NodeWright => "nodewright.nvidia.com/v1alpha1",
            Kind::Skyhook => "skyhook.nvidia.com/v1alpha1",
        };
        let object = json!({"apiVersion": group, "kind": format!("{:?}", self.scenario.rollout.kind), "metadata": {"name": ROLLOUT}, "spec": spec});
        self.path = api::path(&self.lab.api.apply(&object).await?);
        Ok(())
    }
}
