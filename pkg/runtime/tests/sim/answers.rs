//! Live reads on a busy shard.

use std::time::Duration;

use serde_json::json;
use shoal_runtime::{
    Gauge, Input, ObjectId, Query, ShardId, Sim, World, k8s_openapi::api::core::v1::Node, kube::ResourceExt,
};

use crate::node;

const SHARD: ShardId = ShardId(0);

/// Marks each node, but only on a live read of it, as a drain does. It never has enough answers for
/// a node whose name starts with `insatiable`.
fn marker() -> World {
    let mut world = World::new("marker");
    let nodes = world.input(Input::filtered().project(|node: Node| node.labels().contains_key("marked")).targeted());
    world.plan(move |view, plan| {
        for node in view.iter(&nodes).filter(|node| view.covers(node.key()) && !node.value()) {
            let steps = plan.subject(node.key());
            let live = Query::all(nodes.resource()).object(&ObjectId::cluster(node.name()));
            if view.answer(node.key(), &live).is_some() && !node.name().starts_with("insatiable") {
                steps.push(node.patch(json!({"metadata": {"labels": {"marked": "yes"}}})));
            } else {
                steps.ask(live);
            }
        }
    });
    world
}

/// A simulation whose first whole pass is over.
fn started() -> Sim {
    let mut sim = Sim::new(marker());
    sim.settle();
    sim
}

/// Runs passes that take this long each. Returns how many nodes they marked.
fn run(sim: &mut Sim, passes: usize, each: Duration) -> usize {
    let mut marked = 0;
    for _ in 0..passes {
        marked += sim.step(SHARD).writes().len();
        sim.tick(each);
    }
    marked
}

#[test]
fn a_shard_whose_queue_is_longer_than_an_answer_lasts_still_finishes() {
    let mut sim = started();
    for index in 0..400 {
        sim.put(node(&format!("n{index}")));
    }
    // A pass takes at least 8 subjects here, and each node needs two turns.
    assert_eq!(run(&mut sim, 100, Duration::from_secs(1)), 400);
}

#[test]
fn subjects_that_never_stop_asking_starve_no_other() {
    let mut sim = started();
    for index in 0..100 {
        sim.put(node(&format!("insatiable-{index}")));
    }
    assert_eq!(run(&mut sim, 20, Duration::from_secs(1)), 0);
    sim.put(node("modest"));
    assert_eq!(run(&mut sim, 40, Duration::from_secs(1)), 1);
}

#[test]
fn no_plan_sees_an_answer_that_is_five_seconds_old() {
    let mut sim = started();
    sim.put(node("a"));
    assert_eq!(run(&mut sim, 10, Duration::from_secs(5)), 0);
    assert_eq!(run(&mut sim, 2, Duration::from_millis(4999)), 1);
}

#[test]
fn a_second_answer_to_one_query_replaces_the_first() {
    let mut world = World::new("counter");
    let nodes = world.input(Input::filtered().project(|_: Node| ()));
    world.plan(move |view, plan| {
        let all = Query::all(nodes.resource());
        let steps = plan.subject("count");
        if let Some(answer) = view.answer("count", &all) {
            steps.gauge(Gauge::new("nodes", "", answer.total().try_into().unwrap()));
        }
        steps.ask(all);
    });
    let mut sim = Sim::new(world);
    sim.step(SHARD);
    sim.put(node("a"));
    sim.step(SHARD);
    sim.step(SHARD);
    assert_eq!(sim.gauges()[0].value, 1);
}
