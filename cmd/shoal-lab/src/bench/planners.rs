//! How long a whole pass takes to plan, in memory, with 1% of the fleet at work and the rest waiting.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shoal_lab::fleet;
use shoal_rollout::{Kind, Settings, world};
use shoal_runtime::{ObjectId, Ring, ShardCount, Sim};

use super::results::{Measure, Measures, Run, median};

const ROUNDS: usize = 5;

pub fn run(nodes: usize, shards: u16) -> Result<Run> {
    let count = ShardCount::try_from(shards)?;
    let ring = Ring::new(count);
    let mut sim = in_mid_rollout(&ring, nodes)?;

    let coordinator = ring.shard_of("rollout/bench");
    let mut coordinator_millis = Vec::new();
    let mut other_millis = Vec::new();
    for round in 0..ROUNDS {
        sim.put(unused_policy(round));
        sim.tick(Duration::from_secs(1));
        for shard in count.shards() {
            let outcome = sim.step(shard);
            ensure!(outcome.passes() == 1, "shard {shard} ran no pass");
            let millis = if shard == coordinator { &mut coordinator_millis } else { &mut other_millis };
            millis.push(outcome.planning().as_secs_f64() * 1e3);
        }
    }

    let measures = Measures::from([
        (Measure::Pass, median(other_millis).context("no pass")?),
        (Measure::CoordinatorPass, median(coordinator_millis).context("no pass")?),
    ]);
    Ok(Run { measures, progress: Vec::new() })
}

fn in_mid_rollout(ring: &Ring, nodes: usize) -> Result<Sim> {
    let mut sim = Sim::sharded(world(Settings::default()), ring.count());
    for index in 0..nodes {
        sim.put(labelled_node(ring, index));
    }
    let tuning = json!({"version": "1", "image": "example.com/tuning"});
    let spec = json!({"interruptionBudget": {"percent": 1}, "packages": {"tuning": tuning}});
    sim.put(object("NodeWright", "bench", spec));
    sim.advance(Duration::from_secs(20));

    let rollout = sim.get(&Kind::NodeWright.resource(), &ObjectId::cluster("bench")).context("it is gone")?;
    let at_work = &rollout["status"]["nodesInProgress"];
    ensure!(*at_work == nodes / 100, "{at_work} nodes are at work");
    Ok(sim)
}

fn labelled_node(ring: &Ring, index: usize) -> Value {
    let mut node = fleet::node(index);
    // No pass sees the rest of the status, and the simulator would hold it all.
    node["status"] = json!({"nodeInfo": {"bootID": node["status"]["nodeInfo"]["bootID"]}});
    let shard = ring.shard_of(&fleet::node_name(index));
    node["metadata"]["labels"]["shoal.dev/shard.sim"] = json!(format!("{shard}-of-{}", ring.count()));
    node
}

/// It differs in each round. An edit of an unused policy wakes every shard, and changes nothing.
fn unused_policy(round: usize) -> Value {
    let spec = json!({"default": {"budget": {"count": round + 1}, "strategy": {"fixed": {}}}});
    object("DeploymentPolicy", "unused", spec)
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let api_version = Kind::NodeWright.resource().api_version;
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}
