//! What a node's work costs in writes, and how soon it is reported.

use std::sync::{Arc, Mutex};

use serde_json::json;
use shoal_runtime::{Fate, Write};

use crate::bench::{Bench, NODEWRIGHT};

/// More than a small rollout has, so that pods carry their node's files.
const NODES: usize = 30;
const TWO_PACKAGES: &str = "{interruptionBudget: {count: 1}, packages: {aa: {interrupt: {type: reboot}}, bb: {}}}";

fn record_writes(bench: &mut Bench) -> Arc<Mutex<Vec<Write>>> {
    let writes = Arc::new(Mutex::new(Vec::new()));
    let recorded = writes.clone();
    bench.sim.intercept(move |write| {
        recorded.lock().unwrap().push(write.clone());
        Fate::Land
    });
    writes
}

/// Takes `n0` as far as its reboot.
fn until_the_reboot(bench: &mut Bench) {
    bench.apply(TWO_PACKAGES).run_except("n0 aa:interrupt");
    assert_eq!(bench.running(), ["n0 aa:interrupt"]);
}

fn boot_again(bench: &mut Bench) {
    bench.patch_node("n0", json!({"status": {"nodeInfo": {"bootID": "boot-1"}}}));
}

#[test]
fn a_reboot_costs_eight_writes_to_the_node_and_one_to_its_config_map() {
    let mut bench = Bench::new(NODEWRIGHT, NODES);
    bench.settle();
    let writes = record_writes(&mut bench);
    until_the_reboot(&mut bench);
    boot_again(&mut bench);
    bench.run_except("n1 ");
    assert_eq!(bench.node_status("n0"), "complete");

    let writes = writes.lock().unwrap();
    let count = |kind: &str, name: &str| {
        writes.iter().filter(|write| write.resource().kind == kind && write.object().name().starts_with(name)).count()
    };
    // The ticket, the cordon, four that begin stages, the uncordon, and the conditions.
    assert_eq!((count("Node", "n0"), count("ConfigMap", "r-n0-")), (8, 1));
    let record = bench.node("n0")["metadata"]["annotations"]["shoal.dev/rollout_r"].to_string();
    assert!(record.contains("boot-1"), "{record}");
}

#[test]
fn the_end_of_a_nodes_work_is_reported_at_once_though_its_stages_are_not() {
    let mut bench = Bench::new(NODEWRIGHT, NODES);
    until_the_reboot(&mut bench);
    for stage in ["n0 aa:interrupt", "n0 aa:post-interrupt"] {
        bench.succeed(&bench.pod(stage));
        bench.sim.settle();
    }
    assert_eq!(bench.at_work(), ["n1"]);
}
