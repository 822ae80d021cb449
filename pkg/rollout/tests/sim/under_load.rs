//! A shard with more work than time, and an API server that keeps refusing.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use serde_json::json;
use shoal_rollout::{Settings, world};
use shoal_runtime::{Fate, ShardId, Sim};

use crate::bench::*;

/// Refuses every write to a kind, and counts them.
fn refuse(bench: &mut Bench, kind: &'static str) -> Arc<AtomicUsize> {
    let attempts = Arc::new(AtomicUsize::new(0));
    let counted = attempts.clone();
    bench.sim.intercept(move |write| {
        if write.resource().kind != kind {
            return Fate::Land;
        }
        counted.fetch_add(1, SeqCst);
        Fate::Refuse(403, "forbidden".into())
    });
    attempts
}

fn in_one_shard(nodes: usize) -> Bench {
    let mut bench = Bench::new(NODEWRIGHT, 0);
    bench.sim = Sim::new(world(Settings::default()));
    for index in 0..nodes {
        bench.sim.put(node(&format!("n{index}")));
    }
    bench
}

#[test]
fn drains_finish_on_a_shard_whose_passes_are_slow() {
    let mut bench = in_one_shard(120);
    bench.put("r", REBOOTING);
    for _ in 0..80 {
        bench.sim.step(ShardId(0));
        bench.sim.tick(Duration::from_secs(3));
    }
    assert_eq!(bench.pods().len(), 120);
}

#[test]
fn a_report_that_is_refused_backs_off() {
    let mut bench = in_one_shard(1);
    let attempts = refuse(&mut bench, "ShardReport");
    bench.apply(REBOOTING).wait(58);
    assert!((5..=9).contains(&attempts.load(SeqCst)), "{attempts:?} attempts");

    bench.sim.intercept(|_| Fate::Land);
    assert_eq!(bench.wait(31).run().status(), "complete");
}

#[test]
fn a_limit_that_is_refused_backs_off() {
    let mut bench = in_one_shard(1);
    bench.sim.put(json!({
        "apiVersion": "shoal.dev/v1alpha1",
        "kind": "DisruptionLimit",
        "metadata": {"name": "all"},
        "spec": {"maxNodes": 1},
    }));
    let attempts = refuse(&mut bench, "DisruptionLimit");
    bench.apply(REBOOTING).wait(58);
    assert!((5..=9).contains(&attempts.load(SeqCst)), "{attempts:?} attempts");

    bench.sim.intercept(|_| Fate::Land);
    assert_eq!(bench.wait(31).run().status(), "complete");
}

#[test]
fn a_report_stands_still_while_its_only_node_waits_for_a_pass() {
    let mut bench = in_one_shard(120);
    bench.patch_node("n0", json!({"metadata": {"labels": {"pool": "other"}}}));
    bench.apply("{nodeSelectors: {matchLabels: {pool: gpu}}, packages: {aa: {}}}");
    bench.apply_to("s", "{nodeSelectors: {matchLabels: {pool: other}}, packages: {aa: {}}}");
    // The pod of `s` comes last, and so its node is last in the queue.
    for pod in bench.pods() {
        bench.succeed(&pod);
    }

    let mut report_writes = 0;
    for _ in 0..3 {
        bench.sim.tick(Duration::from_secs(6));
        let outcome = bench.sim.step(ShardId(0));
        report_writes += outcome.writes().iter().filter(|write| write.object().name() == "s.0").count();
    }
    assert!(bench.running().contains(&"n0 aa:apply".into()), "it has had its turn");
    assert_eq!(report_writes, 1);
}
