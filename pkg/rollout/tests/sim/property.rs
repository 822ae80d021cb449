//! Random edits, failures, resets, lag, lost replies, late writes and failovers over several shards.
//! After every single pass, I7 to I9 must hold, and in the end the rollout must settle.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fastrand::Rng;
use serde_json::{Value, json};
use shoal_rollout::Kind;
use shoal_runtime::{Fate, ObjectId, ShardId};

use crate::bench::*;

const NODES: usize = 6;
const BUDGET: usize = 2;
const EVENTS: usize = 500;
const SPEC: &str =
    "{interruptionBudget: {count: 2}, packages: {aa: {interrupt: {type: reboot}}, bb: {configMap: {f: '0'}}}}";

fn node_names() -> impl Iterator<Item = String> {
    (0..NODES).map(|index| format!("n{index}"))
}

/// Checks the invariants.
#[derive(Default)]
struct Watcher {
    /// The UIDs of the pods that have been checked.
    seen: BTreeSet<String>,
    /// By node: the stages that have succeeded since it last had a reason to run them again.
    done: BTreeMap<String, BTreeSet<String>>,
    observed_generation: i64,
}

impl Watcher {
    /// `<version> <package>:<stage>`.
    fn key(pod: &Value) -> String {
        format!("{} {}", text(&purpose(pod).unwrap()["version"]), stage_of(pod))
    }

    fn check(&mut self, bench: &Bench, seed: u64) {
        let at_work = bench.at_work();
        assert!(at_work.len() <= BUDGET, "I7, seed {seed}: {at_work:?}");

        for pod in bench.pods() {
            let is_new = self.seen.insert(pod["metadata"]["uid"].to_string());
            if is_new {
                self.check_new_pod(bench, &pod, seed);
            }
        }
        self.check_conclusion(bench, seed);
    }

    /// I8: no finished stage runs again, and an interrupt finds its node cordoned and drained.
    fn check_new_pod(&self, bench: &Bench, pod: &Value, seed: u64) {
        let node = node_of(pod);
        let key = Self::key(pod);
        assert!(
            !self.done.get(node).is_some_and(|done| done.contains(&key)),
            "I8, seed {seed}: {key} runs again on {node}"
        );
        if key.ends_with(":interrupt") {
            assert!(
                bench.is_cordoned(node) && !bench.workloads().contains(&format!("app-{node}")),
                "I8, seed {seed}: {node}"
            );
        }
    }

    /// I9: when a generation is first called complete, every node has the versions that it asked for.
    fn check_conclusion(&mut self, bench: &Bench, seed: u64) {
        let object = bench.object("r");
        let observed = object["status"]["observedGeneration"].as_i64().unwrap_or(0);
        let is_news = observed != self.observed_generation;
        self.observed_generation = observed;
        if !is_news || object["metadata"]["generation"] != observed {
            return;
        }

        let finished = format!("{} aa:post-interrupt", text(&object["spec"]["packages"]["aa"]["version"]));
        let has_finished = |node: &str| bench.ran.iter().any(|pod| node_of(pod) == node && Self::key(pod) == finished);
        assert!(node_names().all(|node| has_finished(&node)), "I9, seed {seed}");
    }
}

/// One thing that happens to the cluster.
enum Event {
    PodSucceeds(Value),
    PodCrashes(Value),
    PodIsDeleted(Value),
    LateWriteLands,
    CacheLags(ShardId),
    CacheCatchesUp(ShardId),
    Failover(ShardId),
    VersionIsRaised,
    ConfigIsEdited { content: u8 },
    NodeIsReset(String),
    LedgerIsDeleted,
    ReportIsDeleted(ShardId),
    Reshard { shards: u16 },
    TimePasses(Duration),
    Pass(ShardId),
}

/// One rollout, with all that a seed does to it.
struct Trial {
    seed: u64,
    rng: Rng,
    bench: Bench,
    watcher: Watcher,
    /// Of package `aa`.
    version: u32,
    shards: u16,
    config_edited: bool,
}

impl Trial {
    fn new(seed: u64) -> Self {
        let mut bench = Bench::new(Kind::ALL[seed as usize % 2], NODES);
        for node in node_names() {
            bench.workload(&format!("app-{node}"), &node, "{}");
        }
        bench.put("r", SPEC);

        let mut rng = Rng::with_seed(seed);
        let mut faults = rng.fork();
        bench.sim.intercept(move |_| match faults.u8(..40) {
            0 => Fate::Delay,
            1 => Fate::LoseReply,
            2 => Fate::Refuse(500, "a fault".into()),
            _ => Fate::Land,
        });
        Self { seed, rng, bench, watcher: Watcher::default(), version: 1, shards: 3, config_edited: false }
    }

    /// The ranges are the weights. An event that is not possible at the moment becomes a pass.
    fn draw(&mut self) -> Event {
        let rng = &mut self.rng;
        let shard = ShardId(rng.u16(..self.shards));
        let node = format!("n{}", rng.usize(..NODES));
        let mut unreported = self.bench.pods();
        unreported.retain(|pod| pod["status"]["phase"] != "Running");
        let pod = rng.choice(unreported);

        match (rng.u16(..400), pod) {
            (0..60, Some(pod)) => Event::PodSucceeds(pod),
            (60..64, Some(pod)) => Event::PodCrashes(pod),
            (64..66, Some(pod)) => Event::PodIsDeleted(pod),
            (66..76, _) => Event::LateWriteLands,
            (76..88, _) => match rng.u8(..3) {
                0 => Event::CacheLags(shard),
                _ => Event::CacheCatchesUp(shard),
            },
            (88..93, _) => Event::Failover(shard),
            (93, _) => Event::VersionIsRaised,
            (94, _) => Event::ConfigIsEdited { content: rng.u8(..) },
            (95, _) if !self.bench.at_work().contains(&node) => Event::NodeIsReset(node),
            (96, _) => Event::LedgerIsDeleted,
            (97, _) => Event::ReportIsDeleted(shard),
            (98, _) => Event::Reshard { shards: rng.u16(2..5) },
            (99..150, _) => Event::TimePasses(Duration::from_millis(rng.u64(..3000))),
            _ => Event::Pass(shard),
        }
    }

    fn undergo(&mut self, event: Event) {
        let sim = &mut self.bench.sim;
        match event {
            Event::PodSucceeds(pod) => self.succeed(&pod),
            Event::PodCrashes(pod) => self.bench.crash(&pod),
            Event::PodIsDeleted(pod) => sim.delete(&pods(), &id(&pod)),
            Event::LateWriteLands => {
                sim.land();
            }
            Event::CacheLags(shard) => sim.lag(shard, true),
            Event::CacheCatchesUp(shard) => sim.lag(shard, false),
            Event::Failover(shard) => sim.failover(shard),
            Event::VersionIsRaised => self.raise_version(),
            Event::ConfigIsEdited { content } => self.edit_config(content),
            Event::NodeIsReset(node) => self.reset(&node),
            Event::LedgerIsDeleted => sim.delete(&own("Rollout", "rollouts"), &ObjectId::namespaced("skyhook", "r")),
            Event::ReportIsDeleted(shard) => {
                let report = ObjectId::namespaced("skyhook", &format!("r.{shard}"));
                sim.delete(&own("ShardReport", "shardreports"), &report);
            }
            Event::Reshard { shards } => {
                self.shards = shards;
                sim.reshard(shards.try_into().unwrap());
            }
            Event::TimePasses(time) => sim.tick(time),
            Event::Pass(shard) => {
                sim.step(shard);
            }
        }
    }

    fn succeed(&mut self, pod: &Value) {
        self.bench.succeed(pod);

        // A result counts once it is recorded, which an edit or a reset can forestall.
        let purpose = purpose(pod).unwrap();
        let is_wanted = self.bench.entries(node_of(pod)).iter().any(|entry| entry.contains(text(&purpose["stage"])));
        let may_repeat = self.config_edited && stage_of(pod) == "bb:config";
        if is_wanted && !may_repeat {
            self.watcher.done.entry(node_of(pod).into()).or_default().insert(Watcher::key(pod));
        }
    }

    fn raise_version(&mut self) {
        self.version += 1;
        self.bench.put("r", &format!("packages: {{aa: {{version: '{}'}}}}", self.version));
    }

    fn edit_config(&mut self, content: u8) {
        self.config_edited = true;
        for done in self.watcher.done.values_mut() {
            done.remove("1 bb:config");
        }
        self.bench.put("r", &format!("packages: {{bb: {{configMap: {{f: '{content}'}}}}}}"));
    }

    /// What the peer's CLI does to make a node run everything again.
    fn reset(&mut self, node: &str) {
        self.watcher.done.remove(node);
        let patch = json!({"metadata": {"annotations": {self.bench.kind.key("nodeState_r"): null}}});
        self.bench.sim.patch(&nodes(), &ObjectId::cluster(node), &patch);
    }

    fn end_faults(&mut self) {
        let sim = &mut self.bench.sim;
        sim.intercept(|_| Fate::Land);
        for shard in 0..self.shards {
            sim.lag(ShardId(shard), false);
        }
        while sim.land() {}
    }

    fn check_that_it_settles(&mut self) {
        let seed = self.seed;
        for _ in 0..100 {
            self.bench.wait(10);
            self.watcher.check(&self.bench, seed);
            if self.has_settled() {
                let finished = [format!("aa|{} post-interrupt/complete", self.version), "bb|1 config/complete".into()];
                for node in node_names() {
                    assert_eq!(self.bench.entries(&node), finished, "seed {seed}");
                }
                return;
            }
            self.help_along();
        }
        panic!(
            "seed {seed} does not settle: {}\n{:#?}",
            self.bench.object("r")["status"],
            self.bench.sim.list(&own("Rollout", "rollouts"))
        );
    }

    fn has_settled(&self) -> bool {
        let bench = &self.bench;
        bench.status() == "complete" && bench.sim.list(&pods()).is_empty() && bench.at_work().is_empty()
    }

    /// Every running stage succeeds, and a person deletes the pod that a stage out of attempts has kept.
    fn help_along(&mut self) {
        for pod in self.bench.pods() {
            self.bench.succeed(&pod);
        }
        for pod in self.bench.sim.list(&pods()) {
            if pod["status"]["phase"] == "Failed" {
                self.bench.sim.delete(&pods(), &id(&pod));
            }
        }
    }
}

fn run(seed: u64) {
    let mut trial = Trial::new(seed);
    for _ in 0..EVENTS {
        let event = trial.draw();
        trial.undergo(event);
        trial.watcher.check(&trial.bench, seed);
    }
    trial.end_faults();
    trial.check_that_it_settles();
}

/// `SHOAL_SEEDS=100..2000` tries others.
#[test]
fn the_invariants_hold_and_the_rollout_settles() {
    let range = std::env::var("SHOAL_SEEDS").unwrap_or("0..24".into());
    let (first, end) = range.split_once("..").expect("SHOAL_SEEDS is FIRST..END");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        run(seed);
    }
}
