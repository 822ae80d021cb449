//! Nodes that go down during their work or soon after it, and `shoal skip`.

use serde_json::{Value, json};
use shoal_rollout::Kind;
use shoal_runtime::ObjectId;

use crate::bench::*;

const ONE_AT_A_TIME: &str = "interruptionBudget: {count: 1}";

/// Sets the `Ready` condition, with the taint that the node lifecycle controller would add.
fn set_ready(bench: &mut Bench, node: &str, ready: &str) {
    let object = bench.node(node);
    let others = object["status"]["conditions"].as_array().into_iter().flatten().filter(|one| one["type"] != "Ready");
    let own =
        json!({"type": "Ready", "status": ready, "lastTransitionTime": bench.sim.now().strftime("%FT%TZ").to_string()});
    let conditions: Value = others.cloned().chain([own]).collect();
    let taints = (ready != "True").then(|| json!([{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]));
    bench.patch_node(node, json!({"spec": {"taints": taints}, "status": {"conditions": conditions}}));
}

fn skip(bench: &mut Bench, node: &str, value: Option<&str>) {
    bench.patch_node(node, json!({"metadata": {"annotations": {"shoal.dev/skip_r": value}}}));
}

fn message(bench: &Bench, condition: &str) -> String {
    text(&bench.condition(condition)["message"]).into()
}

/// Runs a plain package on one node.
fn complete(bench: &mut Bench, node: &str) {
    bench.finish(&format!("{node} aa:apply")).finish(&format!("{node} aa:config"));
}

#[test]
fn a_node_is_uncordoned_and_frees_its_place_only_once_it_is_ready() {
    for kind in Kind::ALL {
        let mut bench = Bench::new(kind, 2);
        bench.apply(ONE_AT_A_TIME).apply(REBOOTING).run_except("post-interrupt");
        set_ready(&mut bench, "n0", "False");
        bench.run().wait(60);
        assert_eq!(bench.at_work(), ["n0"]);
        assert_eq!(bench.node_status("n0"), "in_progress");

        set_ready(&mut bench, "n0", "True");
        assert!(!bench.is_cordoned("n0"));
        assert_eq!(bench.run().status(), "complete");
    }
}

#[test]
fn a_package_that_kills_nodes_stops_once_the_budget_is_full_of_them() {
    let mut bench = Bench::new(NODEWRIGHT, 6);
    bench.apply("{interruptionBudget: {count: 2}, packages: {aa: {}}}");
    for node in ["n0", "n1"] {
        complete(&mut bench, node);
        set_ready(&mut bench, node, "False");
    }
    // The second batch began before n1 went down, with the one place that n0 left.
    complete(&mut bench, "n2");
    assert_eq!(bench.wait(3600).running(), NONE);
    assert_eq!(bench.status(), "erroring");
    let said = message(&bench, "NodesUnhealthy");
    assert!(said.contains("n0 (since") && said.contains("n1 (since") && !said.contains("n2"), "{said}");

    set_ready(&mut bench, "n0", "Unknown");
    assert_eq!(bench.wait(6).running(), NONE, "a later transition does not end its watch");
    set_ready(&mut bench, "n0", "True");
    assert_eq!(bench.running(), ["n3 aa:apply"]);
    assert_eq!(bench.run().status(), "erroring");

    skip(&mut bench, "n1", Some("true"));
    assert_eq!(bench.wait(6).status(), "complete");
    assert!(bench.condition("NodesUnhealthy").is_null());
}

#[test]
fn going_down_after_the_watch_or_with_it_off_counts_for_nothing() {
    for (watch, seconds) in [(900, 901), (0, 0)] {
        let mut bench =
            Bench::with(SKYHOOK, 3, |settings| settings.health_watch = std::time::Duration::from_secs(watch));
        bench.apply(ONE_AT_A_TIME).apply("packages: {aa: {}}");
        complete(&mut bench, "n0");
        set_ready(bench.wait(seconds), "n0", "False");
        assert_eq!(bench.run().status(), "complete", "{watch}");
    }
}

#[test]
fn a_complete_rollout_does_not_reopen() {
    let mut bench = Bench::new(NODEWRIGHT, 2);
    bench.apply(ONE_AT_A_TIME).apply("packages: {aa: {}}").run();
    set_ready(&mut bench, "n0", "False");
    assert_eq!(bench.wait(60).status(), "complete");
    assert_eq!(bench.node_status("n0"), "complete");

    bench.sim.put(node("n2"));
    assert_eq!(bench.wait(6).running(), ["n2 aa:apply"], "nor does the dead node count later");
    assert_eq!(bench.run().status(), "complete");
}

#[test]
fn a_node_that_misses_an_edit_during_its_reboot_does_not_reboot_twice() {
    let mut bench = Bench::new(NODEWRIGHT, 1);
    bench.apply("packages: {aa: {configMap: {boot: '0', plain: '0'}, configInterrupts: {boot: {type: reboot}}}}");
    bench.run().apply("packages: {aa: {configMap: {boot: '1'}}}").run_except("interrupt").ran.clear();
    set_ready(&mut bench, "n0", "Unknown");
    bench.wait(310).apply("packages: {aa: {configMap: {plain: '1'}}}");
    assert_eq!(bench.config_map("r-aa-1")["data"]["plain"], "1");

    set_ready(&mut bench, "n0", "True");
    assert_eq!(bench.run().history("n0"), ["aa:interrupt", "aa:config", "aa:post-interrupt"]);
}

#[test]
fn a_skipped_new_node_is_not_tainted() {
    let mut bench = Bench::new(NODEWRIGHT, 1);
    skip(&mut bench, "n0", Some("true"));
    bench.apply("{runtimeRequired: true, autoTaintNewNodes: true, packages: {aa: {}}}");
    assert!(bench.node("n0")["spec"]["taints"].is_null());
}

#[test]
fn another_rollouts_reboot_does_not_count() {
    let mut bench = Bench::new(NODEWRIGHT, 2);
    bench.apply(ONE_AT_A_TIME).apply("packages: {aa: {}}").apply_to("s", "packages: {bb: {interrupt: {type: reboot}}}");
    complete(&mut bench, "n0");
    bench.finish("n0 bb:apply").finish("n0 bb:config");
    assert_eq!(bench.running(), ["n0 bb:interrupt", "n1 aa:apply"]);
    set_ready(&mut bench, "n0", "Unknown");
    assert!(bench.wait(6).condition("NodesUnhealthy").is_null());
    assert_eq!(bench.run_except("n0").status(), "complete");
}

#[test]
fn a_node_that_never_comes_back_is_named_and_can_be_skipped_unselected_or_deleted() {
    type Remedy = fn(&mut Bench);
    let remedies: [Remedy; 3] = [
        |bench| skip(bench, "n0", Some("true")),
        |bench| bench.sim.patch(&nodes(), &ObjectId::cluster("n0"), &json!({"metadata": {"labels": {"pool": "out"}}})),
        |bench| bench.sim.delete(&nodes(), &ObjectId::cluster("n0")),
    ];
    for remedy in remedies {
        let mut bench = Bench::new(NODEWRIGHT, 2);
        bench.apply(ONE_AT_A_TIME).apply("nodeSelectors: {matchLabels: {pool: gpu}}");
        bench.apply(REBOOTING).run_except("interrupt");
        set_ready(&mut bench, "n0", "Unknown");
        assert!(bench.wait(280).condition("NodesNotBack").is_null(), "a reboot takes a while");
        assert!(message(bench.wait(30), "NodesNotBack").contains("n0 (since"));

        remedy(&mut bench);
        assert_eq!(bench.wait(6).run_except("n0").status(), "complete");
        if bench.sim.get(&nodes(), &ObjectId::cluster("n0")).is_some() {
            assert!(bench.run().is_cordoned("n0"), "not while it is down");
            set_ready(&mut bench, "n0", "True");
            assert!(!bench.wait(6).is_cordoned("n0"));
        }
    }
}

#[test]
fn a_skipped_node_is_named_and_gets_its_work_when_it_is_put_back() {
    let mut bench = Bench::new(SKYHOOK, 2);
    skip(&mut bench, "n0", Some("true"));
    assert_eq!(bench.apply("packages: {aa: {}}").run().status(), "complete");
    assert!(message(&bench, "NodesSkipped").ends_with(": n0"));
    assert_eq!(bench.history("n0"), NONE);

    skip(&mut bench, "n0", None);
    assert_eq!(bench.run().history("n0"), ["aa:apply", "aa:config"]);
    assert!(bench.condition("NodesSkipped").is_null());
}

#[test]
fn a_deleted_rollout_waits_only_a_while_for_a_node_that_is_down_and_still_uncordons_it_on_its_return() {
    let mut bench = Bench::new(NODEWRIGHT, 1);
    bench.apply(REBOOTING).run_except("post-interrupt");
    set_ready(&mut bench, "n0", "False");
    assert!(!bench.run().delete("r").object("r").is_null());

    assert!(bench.wait(300).object("r").is_null());
    assert!(bench.is_cordoned("n0"));
    set_ready(&mut bench, "n0", "True");
    assert!(!bench.is_cordoned("n0"));
}

#[test]
fn a_node_out_of_reach_holds_no_config_edit_back_and_gets_every_edit_on_its_return() {
    type Switch = fn(&mut Bench, bool);
    let switches: [Switch; 3] = [
        |bench, away| set_ready(bench, "n0", if away { "Unknown" } else { "True" }),
        |bench, away| {
            bench.patch_node("n0", json!({"metadata": {"labels": {"nodewright.nvidia.com/ignore": away.to_string()}}}));
        },
        |bench, away| {
            let taints = away.then(|| json!([{"key": "repair", "effect": "NoSchedule"}]));
            bench.patch_node("n0", json!({"spec": {"taints": taints}}));
        },
    ];
    for switch in switches {
        let mut bench = Bench::new(NODEWRIGHT, 3);
        bench.apply(ONE_AT_A_TIME);
        bench.apply("packages: {aa: {configMap: {boot: '0', plain: '0'}, configInterrupts: {boot: {type: reboot}}}}");
        bench.run().wait(901).ran.clear();
        switch(&mut bench, true);

        bench.apply("packages: {aa: {configMap: {boot: '1'}}}").run();
        bench.apply("packages: {aa: {configMap: {plain: '1'}}}").run();
        assert_eq!(bench.history("n2"), ["aa:config", "aa:interrupt", "aa:post-interrupt", "aa:config"]);
        assert_eq!(bench.history("n0"), NONE);

        switch(&mut bench, false);
        assert_eq!(bench.run().status(), "complete");
        assert_eq!(bench.history("n0"), ["aa:config", "aa:interrupt", "aa:post-interrupt"]);
    }
}

#[test]
fn only_a_taint_that_keeps_pods_off_or_a_node_that_is_down_holds_a_start_back() {
    let mut bench = Bench::new(SKYHOOK, 2);
    bench.patch_node("n0", json!({"spec": {"taints": [{"key": "candidate", "effect": "PreferNoSchedule"}]}}));
    // The taint comes a while after the condition.
    bench.patch_node("n1", json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}));
    assert_eq!(bench.apply("packages: {aa: {}}").running(), ["n0 aa:apply"]);

    bench.apply("additionalTolerations: [{key: node.kubernetes.io/not-ready, operator: Exists}]");
    assert_eq!(bench.running(), ["n0 aa:apply", "n1 aa:apply"]);
}
