//! How long a whole pass takes to plan, in memory, with 1% of the fleet at work and the rest waiting.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use shoal_lab::fleet;
use shoal_rollout::{Kind, Settings, world};
use shoal_runtime::{ObjectId, Ring, ShardCount, Sim};

use super::{Measure, Run, report::median};

const ROUNDS: usize = 5;

pub fn run(nodes: usize, shards: u16) -> Result<Run> {
    let count = ShardCount::try_from(shards)?;
    let (ring, mut sim, kind) =
        (Ring::new(count), Sim::sharded(world(Settings::default()), count), Kind::NodeWright.resource());
    for index in 0..nodes {
        let mut node = fleet::node(index);
        // No pass sees the rest of the status, and the simulator would hold it all.
        node["status"] = json!({"nodeInfo": {"bootID": node["status"]["nodeInfo"]["bootID"]}});
        node["metadata"]["labels"]["shoal.dev/shard.sim"] =
            json!(format!("{}-of-{count}", ring.shard_of(&fleet::node_name(index))));
        sim.put(node);
    }
    let spec = json!({"interruptionBudget": {"percent": 1}, "packages": {"tuning": {"version": "1", "image": "example.com/tuning"}}});
    sim.put(json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": "bench"}, "spec": spec}));
    sim.advance(Duration::from_secs(20));
    let status = sim.get(&kind, &ObjectId::cluster("bench")).context("it is gone")?["status"].take();
    ensure!(status["nodesInProgress"] == nodes / 100, "{} nodes are at work", status["nodesInProgress"]);

    let (coordinator, mut times) = (ring.shard_of("rollout/bench"), Vec::new());
    for _ in 0..ROUNDS {
        // An edit of an unused policy wakes every shard, and changes nothing.
        let policy = json!({"default": {"budget": {"count": times.len() + 1}, "strategy": {"fixed": {}}}});
        sim.put(json!({"apiVersion": kind.api_version, "kind": "DeploymentPolicy", "metadata": {"name": "unused"}, "spec": policy}));
        sim.tick(Duration::from_secs(1));
        for shard in count.shards() {
            let outcome = sim.step(shard);
            ensure!(outcome.passes() == 1, "shard {shard} ran no pass");
            times.push((shard == coordinator, outcome.planning().as_secs_f64() * 1e3));
        }
    }
    let of = |coordinates| {
        median(times.iter().filter(|(is, _)| *is == coordinates).map(|(_, millis)| *millis)).context("no pass")
    };
    Ok(Run {
        measures: [(Measure::Pass, of(false)?), (Measure::CoordinatorPass, of(true)?)].into(),
        progress: Vec::new(),
    })
}
