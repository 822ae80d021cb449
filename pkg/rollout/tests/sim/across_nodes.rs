//! Budgets, batches, order, taints and limits.

use serde_json::json;
use shoal_runtime::ObjectId;

use crate::bench::*;

const POLICIED: &str = "{deploymentPolicy: p, packages: {aa: {}}}";

fn policy(count: u32, strategy: &str) -> String {
    format!("default: {{budget: {{count: {count}}}, strategy: {strategy}}}")
}

/// Finishes one batch at a time, and returns their sizes.
fn batches(bench: &mut Bench) -> Vec<usize> {
    let mut sizes = Vec::new();
    loop {
        let batch = bench.at_work();
        if batch.is_empty() {
            return sizes;
        }
        sizes.push(batch.len());
        for node in batch {
            bench.finish(&format!("{node} aa:apply")).finish(&format!("{node} aa:config"));
        }
    }
}

#[test]
fn batches_grow_by_their_strategy_up_to_the_ceiling() {
    for (strategy, sizes) in [
        ("{fixed: {initialBatch: 9}}", vec![5, 5, 5, 1]),
        ("{linear: {delta: 2}}", vec![1, 3, 5, 5, 2]),
        ("{exponential: {}}", vec![1, 2, 4, 5, 4]),
    ] {
        let mut bench = Bench::new(SKYHOOK, 16);
        bench.policy(&policy(5, strategy)).apply(POLICIED);
        assert_eq!(batches(&mut bench), sizes, "{strategy}");
        assert_eq!(bench.wait(6).batch_state(), json!({"currentBatch": 1}));
    }
}

#[test]
fn a_node_joins_the_safest_compartment_that_matches() {
    let mut bench = Bench::new(NODEWRIGHT, 6);
    for node in ["n0", "n1", "n2"] {
        bench.patch_node(node, json!({"metadata": {"labels": {"canary": "yes"}}}));
    }
    bench.kind = SKYHOOK;
    bench.policy(
        "default: {budget: {count: 1}, strategy: {fixed: {}}}
compartments:
- {name: all, selector: {matchLabels: {pool: gpu}}, budget: {percent: 100}}
- {name: wide, selector: {matchLabels: {canary: 'yes'}}, budget: {count: 3}, strategy: {fixed: {initialBatch: 3}}}
- {name: narrow, selector: {matchExpressions: [{key: canary, operator: Exists}]}, budget: {count: 1}, strategy: {fixed: {}}}",
    );
    bench.kind = NODEWRIGHT;
    assert_eq!(bench.apply(POLICIED).at_work(), ["n0", "n3", "n4", "n5"]);
    let statuses = bench.object("r")["status"]["compartmentStatuses"].clone();
    assert_eq!(
        json!([statuses["narrow"]["matched"], statuses["wide"]["matched"], statuses["all"]["batchState"]]),
        json!([3, 0, null])
    );
}

#[test]
fn failed_batches_halt_until_the_clis_reset() {
    for reset in [
        json!({"currentBatch": 1}),
        json!({"currentBatch": 1, "lastBatchSize": 0, "failedNodes": 0, "shouldStop": false}),
    ] {
        let mut bench = Bench::new(SKYHOOK, 8);
        bench
            .policy(&policy(3, "{fixed: {failureThreshold: 2}}"))
            .apply(POLICIED)
            .fail("n0 aa:apply")
            .fail("n1 aa:apply");
        assert_eq!(
            (bench.at_work().len(), bench.status(), &bench.batch_state()["shouldStop"]),
            (2, "erroring".into(), &json!(true))
        );
        assert!(
            bench.condition("Stopped")["status"] == "True"
                && bench.events().contains(&"Warning Stopped Skyhook".into())
        );

        bench.patch("r", json!({"status": {"compartmentStatuses": {"__default__": {"batchState": reset}}}}));
        assert_eq!(bench.at_work(), ["n0", "n1", "n2"], "the failing nodes keep their slots");
        assert_eq!((bench.run().status(), bench.peak), ("complete".into(), 3));
    }
}

#[test]
fn a_missing_policy_blocks_and_policy_edits_are_followed() {
    let mut bench = Bench::new(SKYHOOK, 4);
    bench.apply(POLICIED);
    assert_eq!((bench.status(), bench.node_status("n0")), ("blocked".into(), "unknown".into()));
    assert_eq!(bench.condition("skyhook.nvidia.com/DeploymentPolicyNotFound")["status"], "True");
    bench.policy(&policy(1, "{fixed: {}}")).policy(&policy(3, "{fixed: {initialBatch: 3}}"));
    assert_eq!(batches(&mut bench), [1, 3]);
}

#[test]
fn a_version_change_resets_batches_once() {
    let mut bench = Bench::new(SKYHOOK, 7);
    bench.policy(&policy(9, "{exponential: {}}")).apply("{deploymentPolicy: p, packages: {aa: {version: '2'}}}");
    bench.finish("n0 aa:apply").finish("n0 aa:config").apply("packages: {aa: {version: '1'}}");
    assert_eq!(bench.batch_state()["currentBatch"], 1);
    assert_eq!(batches(&mut bench), [2, 4, 1]);
}

#[test]
fn node_order_is_fixed_at_admission_and_restarted_only_by_the_cli() {
    let mut bench = Bench::new(SKYHOOK, 5);
    bench.apply("{interruptionBudget: {count: 3}, packages: {aa: {}}}").run_except("n0").run();
    let orders = |bench: &mut Bench| {
        let mut orders: Vec<_> = bench
            .ran
            .drain(..)
            .map(|pod| format!("{}={}", node_of(&pod), variable(&pod, "SKYHOOK_NODE_ORDER")))
            .collect();
        orders.sort();
        orders.dedup();
        orders
    };
    assert_eq!(orders(&mut bench), ["n0=0", "n1=1", "n2=2", "n3=3", "n4=4"]);
    assert_eq!(orders(bench.annotate("n4", "nodeState_r", None).run()), ["n4=5"]);
    bench.patch("r", json!({"status": {"nodeOrderOffset": 0, "nodePriority": null}}));
    assert_eq!(orders(bench.annotate("n3", "nodeState_r", None).run()), ["n3=0"]);
}

#[test]
fn nodes_that_an_earlier_rollout_holds_do_not_use_up_the_budget() {
    let mut bench = Bench::new(SKYHOOK, 2);
    bench
        .apply_to("first", "{priority: 1, packages: {zz: {}}}")
        .apply("{interruptionBudget: {count: 1}, packages: {aa: {}}}")
        .run_except("n0");
    assert_eq!([bench.node_status("n0"), bench.node_status("n1")], ["waiting", "complete"]);
}

#[test]
fn sequencing_all_waits_for_every_node_and_only_a_disabled_rollout_holds_nothing() {
    let mut bench = Bench::new(SKYHOOK, 2);
    bench
        .apply("{priority: 1, sequencing: all, packages: {zz: {}}}")
        .apply_to("later", "packages: {aa: {}}")
        .run_except("n0");
    assert_eq!(
        (bench.running(), &bench.object("later")["status"]["status"]),
        (vec!["n0 zz:apply".into()], &json!("waiting"))
    );
    assert_eq!(bench.switch("pause", true).running().len(), 1);
    assert_eq!(bench.switch("pause", false).switch("disable", true).running().len(), 3);
}

#[test]
fn ignored_and_tainted_nodes_are_blocked_and_take_no_slot() {
    let mut bench = Bench::new(NODEWRIGHT, 3);
    bench.patch_node("n0", json!({"metadata": {"labels": {"skyhook.nvidia.com/ignore": "true"}}}));
    bench.patch_node("n1", json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}));
    bench.apply("{interruptionBudget: {count: 1}, packages: {aa: {}}}").run();
    assert_eq!(bench.condition("Ready")["message"], "1/3 nodes complete (n2), 2 blocked (n0, n1)");
    assert!(
        text(&bench.condition("NodesIgnored")["message"]).ends_with("n0")
            && bench.condition("TaintNotTolerable")["status"] == "True"
    );
    assert_eq!(
        bench.apply("additionalTolerations: [{key: gpu, operator: Exists}]").run().node_status("n1"),
        "complete"
    );
}

#[test]
fn a_new_node_is_tainted_until_its_required_rollouts_are_complete() {
    let mut bench = Bench::new(NODEWRIGHT, 0);
    bench.apply_to("first", "{priority: 1, packages: {zz: {}}}");
    bench.apply(
        "{runtimeRequired: true, autoTaintNewNodes: true, runtimeRequiredCordonAfter: true, packages: {aa: {}}}",
    );
    bench.sim.put(node("n0"));
    assert_eq!(bench.settle().run_except("aa:config").node("n0")["spec"]["taints"][0]["key"], "nodewright.nvidia.com");
    assert_eq!((&bench.run().node("n0")["spec"]["taints"], bench.is_cordoned("n0")), (&json!([]), true));
    assert!(bench.apply(REBOOTING).run().is_cordoned("n0"), "that cordon is never released");
    bench.patch_node("n0", json!({"spec": {"unschedulable": null}}));
    assert_eq!(
        (bench.annotation("n0", "runtimeRequiredCordon"), &bench.node("n0")["spec"]["taints"]),
        (None, &json!([]))
    );
}

#[test]
fn a_disruption_limit_holds_per_rack_across_rollouts() {
    let mut bench = Bench::new(NODEWRIGHT, 6);
    for index in 0..6 {
        bench.patch_node(
            &format!("n{index}"),
            json!({"metadata": {"labels": {"rack": (index % 2).to_string(), "team": (index / 3).to_string()}}}),
        );
    }
    bench.sim.put(json!({
        "apiVersion": "shoal.dev/v1alpha1",
        "kind": "DisruptionLimit",
        "metadata": {"name": "racks"},
        "spec": {"maxNodes": 1, "topologyKey": "rack"},
    }));
    for (name, team) in [("r", 0), ("s", 1)] {
        bench.apply_to(name, &format!("{{nodeSelectors: {{matchLabels: {{team: '{team}'}}}}, {REBOOTING}}}"));
    }
    let racks: Vec<_> =
        bench.at_work().iter().map(|node| bench.node(node)["metadata"]["labels"]["rack"].clone()).collect();
    assert!(racks.len() == 2 && racks[0] != racks[1], "{racks:?}");

    // Its holders finish, though this would hold them back and itself needs their slots.
    bench.apply_to("earlier", &format!("{{priority: 1, interruptionBudget: {{count: 1}}, {REBOOTING}}}")).run();
    assert!(["r", "s", "earlier"].iter().all(|name| bench.object(name)["status"]["status"] == "complete"));
    let limit = bench.sim.get(&own("DisruptionLimit", "disruptionlimits"), &ObjectId::cluster("racks")).unwrap();
    assert_eq!((bench.peak, &limit["status"]["disrupted"]), (2, &json!(0)));
}

#[test]
fn the_ledger_stays_small_and_is_no_hidden_budget() {
    let mut bench = Bench::new(SKYHOOK, 700);
    bench.put("r", "{interruptionBudget: {count: 600}, packages: {aa: {}}}");
    let outcome = bench.sim.advance(std::time::Duration::from_secs(5));
    let ledgers = outcome.writes().iter().filter(|write| write.resource().kind == "Rollout");
    assert!(ledgers.map(|write| write.body().to_string().len()).max().unwrap() < 100_000);
    assert_eq!(bench.pods().len(), 600);
}
