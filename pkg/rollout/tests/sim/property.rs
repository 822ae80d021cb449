//! Random edits, failures, resets, lag, lost replies, late writes and failovers over several shards.
//! After every single pass, I7 to I9 must hold, and in the end the rollout must settle.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};
use shoal_rollout::Kind;
use shoal_runtime::{Fate, ObjectId, ShardId};

use crate::bench::*;

const NODES: usize = 6;
const BUDGET: usize = 2;

#[derive(Default)]
struct Watcher {
    seen: BTreeSet<String>,
    /// By node: the stages that have succeeded since it last had a reason to run them again.
    done: BTreeMap<String, BTreeSet<String>>,
    observed_generation: i64,
}

impl Watcher {
    fn key(pod: &Value) -> String {
        format!("{} {}", text(&purpose(pod).unwrap()["version"]), &label(pod)[3..])
    }

    fn check(&mut self, bench: &Bench, seed: u64) {
        let at_work = bench.at_work();
        assert!(at_work.len() <= BUDGET, "I7, seed {seed}: {at_work:?}");
        for pod in bench.pods().into_iter().filter(|pod| self.seen.insert(pod["metadata"]["uid"].to_string())) {
            let (node, key) = (text(&pod["spec"]["nodeName"]), Self::key(&pod));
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
        // I9: when a generation is first called complete, every node has the versions that it asked for.
        let object = bench.object("r");
        let observed = object["status"]["observedGeneration"].as_i64().unwrap_or(0);
        if std::mem::replace(&mut self.observed_generation, observed) != observed
            && object["metadata"]["generation"] == observed
        {
            let finished = format!("{} aa:post-interrupt", text(&object["spec"]["packages"]["aa"]["version"]));
            let ever =
                |node: &str| bench.ran.iter().any(|pod| pod["spec"]["nodeName"] == node && Self::key(pod) == finished);
            assert!((0..NODES).all(|index| ever(&format!("n{index}"))), "I9, seed {seed}");
        }
    }
}

fn run(seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut bench = Bench::new(Kind::ALL[seed as usize % 2], NODES);
    (0..NODES).for_each(|index| bench.workload(&format!("app-n{index}"), &format!("n{index}"), "{}"));
    bench.put(
        "r",
        "{interruptionBudget: {count: 2}, packages: {aa: {interrupt: {type: reboot}}, bb: {configMap: {f: '0'}}}}",
    );
    let faults = Arc::new(Mutex::new(Some(rng.fork())));
    let gate = faults.clone();
    bench.sim.intercept(move |_| match gate.lock().unwrap().as_mut().map(|rng| rng.u8(..40)) {
        Some(0) => Fate::Delay,
        Some(1) => Fate::LoseReply,
        Some(2) => Fate::Refuse(500, "a fault".into()),
        _ => Fate::Land,
    });

    let (mut watcher, mut version, mut shards, mut config_edited) = (Watcher::default(), 1, 3, false);
    for _ in 0..500 {
        let (shard, node) = (ShardId(rng.u16(..shards)), format!("n{}", rng.usize(..NODES)));
        let unreported = |pod: &Value| pod["status"]["phase"] != "Running";
        let pod = rng.choice(bench.pods().into_iter().filter(unreported).collect::<Vec<_>>());
        match (rng.u16(..400), pod) {
            (0..60, Some(pod)) => {
                bench.succeed(&pod);
                // A result counts once it is recorded, which an edit or a reset can forestall.
                let wanted = bench
                    .entries(text(&pod["spec"]["nodeName"]))
                    .iter()
                    .any(|one| one.contains(text(&purpose(&pod).unwrap()["stage"])));
                let repeats = config_edited && label(&pod).ends_with("bb:config");
                let done = watcher.done.entry(text(&pod["spec"]["nodeName"]).into()).or_default();
                done.extend((wanted && !repeats).then(|| Watcher::key(&pod)));
            }
            (60..64, Some(pod)) => bench.crash(&pod),
            (64..66, Some(pod)) => bench.sim.delete(&pods(), &id(&pod)),
            (66..76, _) => _ = bench.sim.land(),
            (76..88, _) => bench.sim.lag(shard, rng.u8(..3) == 0),
            (88..93, _) => bench.sim.failover(shard),
            (93, _) => {
                version += 1;
                bench.put("r", &format!("packages: {{aa: {{version: '{version}'}}}}"));
            }
            (94, _) => {
                config_edited = true;
                watcher.done.values_mut().for_each(|done| _ = done.remove("1 bb:config"));
                bench.put("r", &format!("packages: {{bb: {{configMap: {{f: '{}'}}}}}}", rng.u8(..)));
            }
            (95, _) if !bench.at_work().contains(&node) => {
                watcher.done.remove(&node);
                bench.sim.patch(
                    &nodes(),
                    &ObjectId::cluster(&node),
                    &json!({"metadata": {"annotations": {bench.kind.key("nodeState_r"): null}}}),
                );
            }
            (96, _) => bench.sim.delete(&own("Rollout", "rollouts"), &ObjectId::namespaced("skyhook", "r")),
            (97, _) => bench
                .sim
                .delete(&own("ShardReport", "shardreports"), &ObjectId::namespaced("skyhook", &format!("r.{shard}"))),
            (98, _) => {
                shards = rng.u16(2..5);
                bench.sim.reshard(shards.try_into().unwrap());
            }
            (99..150, _) => bench.sim.tick(std::time::Duration::from_millis(rng.u64(..3000))),
            _ => _ = bench.sim.step(shard),
        }
        watcher.check(&bench, seed);
    }

    faults.lock().unwrap().take();
    (0..shards).for_each(|shard| bench.sim.lag(ShardId(shard), false));
    while bench.sim.land() {}
    for _ in 0..100 {
        bench.wait(10);
        watcher.check(&bench, seed);
        if bench.status() == "complete" && bench.sim.list(&pods()).is_empty() && bench.at_work().is_empty() {
            let finished = [format!("aa|{version} post-interrupt/complete"), "bb|1 config/complete".into()];
            return (0..NODES)
                .for_each(|index| assert_eq!(bench.entries(&format!("n{index}")), finished, "seed {seed}"));
        }
        bench.pods().iter().for_each(|pod| bench.succeed(pod));
        // A person deletes the pod that a stage out of attempts has kept.
        bench
            .sim
            .list(&pods())
            .iter()
            .filter(|pod| pod["status"]["phase"] == "Failed")
            .for_each(|pod| bench.sim.delete(&pods(), &id(pod)));
    }
    panic!(
        "seed {seed} does not settle: {}\n{:#?}",
        bench.object("r")["status"],
        bench.sim.list(&own("Rollout", "rollouts"))
    );
}

/// `SHOAL_SEEDS=100..2000` tries others.
#[test]
fn the_invariants_hold_and_the_rollout_settles() {
    let range = std::env::var("SHOAL_SEEDS").unwrap_or("0..24".into());
    let (first, end) = range.split_once("..").expect("SHOAL_SEEDS is FIRST..END");
    (first.parse().unwrap()..end.parse().unwrap()).for_each(run);
}
