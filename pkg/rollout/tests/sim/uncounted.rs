//! A rollout that waits because its nodes are not all accounted for says so.

use serde_json::Value;
use shoal_runtime::{Ring, ShardId};

use crate::bench::*;

const ONE_AT_A_TIME: &str = "{interruptionBudget: {count: 1}, packages: {aa: {}}}";

fn shard_of(key: &str) -> ShardId {
    Ring::new(3.try_into().unwrap()).shard_of(key)
}

fn coordinator() -> ShardId {
    shard_of("rollout/r")
}

/// Adds a node that its shard does not get to see. Returns that shard.
fn add_unseen_node(bench: &mut Bench) -> ShardId {
    let busy = [coordinator(), shard_of("n0")];
    let name = (0..).map(|index| format!("new-{index}")).find(|name| !busy.contains(&shard_of(name))).unwrap();
    bench.sim.lag(shard_of(&name), true);
    bench.sim.put(node(&name));
    shard_of(&name)
}

fn uncounted(bench: &Bench) -> Value {
    bench.condition("NodesUncounted")
}

#[test]
fn a_headcount_that_holds_admission_is_explained_until_it_matches() {
    let mut bench = Bench::new(SKYHOOK, 3);
    bench.apply(ONE_AT_A_TIME);
    let shard = add_unseen_node(&mut bench);
    bench.finish("n0 aa:apply");
    let began = bench.sim.now();
    bench.finish("n0 aa:config");

    assert_eq!(uncounted(bench.wait(20)), Value::Null, "a brief mismatch is ordinary");
    let condition = uncounted(bench.wait(20));
    assert_eq!(bench.running(), NONE);
    assert_eq!(condition["reason"], "CountMismatch");
    assert!(text(&condition["message"]).starts_with("The cluster has 4 nodes, but the shards report 3"), "{condition}");
    let since: shoal_runtime::k8s_openapi::jiff::Timestamp = text(&condition["lastTransitionTime"]).parse().unwrap();
    assert!(since.duration_since(began).as_secs().abs() <= 2, "{condition}");
    assert!(bench.events().contains(&"Warning NodesUncounted Skyhook".into()));
    let reports = bench.sim.list(&own("ShardReport", "shardreports"));
    assert!(reports.iter().any(|report| report["spec"]["reasons"]["Uncounted"].is_object()), "{reports:?}");

    bench.sim.failover(coordinator());
    let outcome = bench.sim.advance(std::time::Duration::from_secs(40));
    assert!(outcome.writes().iter().all(|write| write.subresource() != Some("status")), "it must not flap");

    bench.sim.lag(shard, false);
    assert_eq!(uncounted(bench.wait(6)), Value::Null);
    assert_eq!(bench.run().status(), "complete");
}

#[test]
fn a_headcount_that_holds_completion_is_explained() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply(ONE_AT_A_TIME);
    let shard = add_unseen_node(&mut bench);

    assert_eq!(uncounted(bench.run().wait(40))["reason"], "CountMismatch");
    assert_ne!(bench.status(), "complete");

    bench.sim.lag(shard, false);
    assert_eq!(bench.wait(6).run().status(), "complete");
    assert_eq!(uncounted(&bench), Value::Null);
}

#[test]
fn a_shard_that_does_not_report_is_named() {
    let mut bench = Bench::new(NODEWRIGHT, 3);
    let silent = (0..3).map(ShardId).find(|shard| *shard != coordinator()).unwrap();
    bench.sim.lag(silent, true);

    assert_eq!(uncounted(bench.apply(ONE_AT_A_TIME).wait(20)), Value::Null);
    let condition = uncounted(bench.wait(20));
    assert_eq!(condition["reason"], "ReportsMissing");
    assert!(text(&condition["message"]).contains(&format!("from shard {silent}.")), "{condition}");

    bench.sim.lag(silent, false);
    assert_eq!(uncounted(bench.wait(6)), Value::Null);
    assert_eq!(bench.run().status(), "complete");
}

#[test]
fn a_shard_that_does_not_answer_for_its_tickets_is_named() {
    let mut bench = Bench::new(SKYHOOK, 1);
    let busy = [coordinator(), shard_of("n0")];
    let second = (0..).map(|index| format!("new-{index}")).find(|name| !busy.contains(&shard_of(name))).unwrap();
    bench.sim.put(node(&second));
    bench.apply(ONE_AT_A_TIME).sim.lag(shard_of(&second), true);

    let condition = uncounted(bench.run().wait(40));
    assert_eq!(condition["reason"], "ReportsStale");
    assert!(text(&condition["message"]).contains(&format!("from shard {} ", shard_of(&second))), "{condition}");

    bench.sim.lag(shard_of(&second), false);
    assert_eq!(uncounted(bench.wait(6)), Value::Null);
}

#[test]
fn a_slow_node_is_no_reason_to_speak_of_counts() {
    let mut bench = Bench::new(SKYHOOK, 3);
    assert_eq!(uncounted(bench.apply(ONE_AT_A_TIME).wait(120)), Value::Null);
    assert_eq!(uncounted(bench.run().wait(120)), Value::Null);
}
