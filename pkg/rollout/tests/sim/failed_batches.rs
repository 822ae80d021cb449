//! A batch is judged by its own failures, whatever happens to the other nodes meanwhile.

use serde_json::json;
use shoal_runtime::ObjectId;

use crate::bench::*;

/// Twelve nodes, of which the first batch is at work.
fn started(parameters: &str) -> Bench {
    let mut bench = Bench::new(SKYHOOK, 12);
    bench
        .policy(&format!("default: {{budget: {{count: 8}}, strategy: {{fixed: {{safetyLimit: 100, {parameters}}}}}}}"));
    bench.apply("{deploymentPolicy: p, nodeSelectors: {matchLabels: {pool: gpu}}, packages: {aa: {}}}");
    bench
}

/// Lets every stage on these nodes succeed.
fn complete(bench: &mut Bench, names: &[&str]) {
    for name in names {
        while let Some(stage) = bench.running().into_iter().find(|stage| stage.starts_with(&format!("{name} "))) {
            bench.finish(&stage);
        }
    }
}

fn delete_node(bench: &mut Bench, name: &str) {
    bench.sim.delete(&nodes(), &ObjectId::cluster(name));
    bench.settle();
}

fn deselect(bench: &mut Bench, name: &str) {
    bench.patch_node(name, json!({"metadata": {"labels": {"pool": "cpu"}}}));
}

fn reset(bench: &mut Bench, name: &str) {
    bench.annotate(name, "nodeState_r", None);
}

fn add_package(bench: &mut Bench, _: &str) {
    bench.apply("packages: {bb: {}}");
}

fn is_halted(bench: &mut Bench) -> bool {
    bench.wait(6).batch_state()["shouldStop"] == true
}

type Mishap = fn(&mut Bench, &str);

#[test]
fn a_failed_batch_halts_though_complete_nodes_were_lost_meanwhile() {
    let mishaps: [(&str, Mishap); 4] =
        [("deleted", delete_node), ("deselected", deselect), ("reset", reset), ("edited", add_package)];
    for (what, mishap) in mishaps {
        let mut bench = started("initialBatch: 2, failureThreshold: 1");
        complete(&mut bench, &["n0", "n1"]);
        let batch = bench.at_work();

        mishap(&mut bench, "n0");
        mishap(&mut bench, "n1");
        bench.fail(&format!("{} aa:apply", batch[0]));
        complete(&mut bench, &[&batch[1]]);

        assert!(is_halted(&mut bench), "{what}");
        assert_eq!(bench.at_work(), batch[..1], "{what}");
    }
}

#[test]
fn an_earlier_failure_that_goes_away_hides_no_new_one() {
    let recover: Mishap = |bench, name| complete(bench, &[name]);
    for (what, mishap) in [("recovered", recover), ("deleted", delete_node), ("deselected", deselect)] {
        let mut bench = started("initialBatch: 2, failureThreshold: 2");
        complete(bench.fail("n0 aa:apply"), &["n1"]);
        let batch = bench.at_work().split_off(1);

        mishap(&mut bench, "n0");
        bench.fail(&format!("{} aa:apply", batch[0]));
        complete(&mut bench, &[&batch[1]]);

        assert!(is_halted(&mut bench), "{what}");
    }
}

#[test]
fn a_failure_stands_when_its_node_is_taken_away_but_not_when_it_recovers() {
    let recover: Mishap = |bench, name| complete(bench, &[name]);
    for (what, mishap, halts) in
        [("deleted", delete_node as Mishap, true), ("deselected", deselect, true), ("recovered", recover, false)]
    {
        let mut bench = started("initialBatch: 2, failureThreshold: 1");
        bench.fail("n0 aa:apply");

        mishap(&mut bench, "n0");
        complete(&mut bench, &["n1"]);

        assert_eq!(is_halted(&mut bench), halts, "{what}");
    }
}

#[test]
fn successes_that_an_edit_undoes_still_count_for_their_batch() {
    let mut bench = started("initialBatch: 4, failureThreshold: 1, batchThreshold: 75");
    let batch = bench.at_work();
    complete(&mut bench, &[&batch[0], &batch[1]]);

    bench.apply("packages: {bb: {}}").fail(&format!("{} aa:apply", batch[2]));
    complete(&mut bench, &[&batch[3]]);

    assert!(!is_halted(&mut bench));
    assert_eq!(bench.batch_state()["lastBatchSize"], 4);
}

#[test]
fn a_batch_whose_ledger_was_lost_is_judged_too() {
    let mut bench = started("initialBatch: 2, failureThreshold: 2");
    complete(bench.fail("n0 aa:apply"), &["n1"]);
    let batch = bench.wait(6).at_work().split_off(1);
    bench.sim.delete(&own("Rollout", "rollouts"), &ObjectId::namespaced("skyhook", "r"));
    bench.settle();

    delete_node(&mut bench, "n0");
    delete_node(&mut bench, "n1");
    bench.fail(&format!("{} aa:apply", batch[0]));
    complete(&mut bench, &[&batch[1]]);

    assert!(is_halted(&mut bench));
}
