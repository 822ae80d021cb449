//! Adopting what the peer left. The fixtures are written from its documented formats.

use serde_json::{Value, json};
use shoal_rollout::Kind;
use shoal_runtime::{ObjectId, k8s_openapi::api::batch::v1::Job, kube::api::ApiResource};

use crate::bench::*;

/// Puts the peer's keys for package `aa` on a node.
fn left(bench: &mut Bench, kind: Kind, node: &str, stage: &str, state: &str, cordoned: bool) {
    let entry =
        json!({"aa|1": {"name": "aa", "version": "1", "image": "example.com/aa", "stage": stage, "state": state}});
    let annotations = json!({
        kind.key("nodeState_r"): entry.to_string(),
        kind.key("status_r"): if state == "complete" { "complete" } else { "in_progress" },
        kind.key("cordon_r"): cordoned.then_some("true"),
    });
    let patch = json!({"metadata": {"annotations": annotations}, "spec": {"unschedulable": cordoned.then_some(true)}});
    bench.sim.patch(&nodes(), &ObjectId::cluster(node), &patch);
}

fn peers_pod(kind: Kind, node: &str, stage: &str) -> Value {
    let purpose = json!({"name": "aa", "version": "1", "skyhook": "r", "stage": stage, "image": "example.com/aa"});
    let env =
        json!([{"name": "SKYHOOK_RESOURCE_ID", "value": "r-old-7_aa_1"}, {"name": "SKYHOOK_NODE_ORDER", "value": "4"}]);
    let container = if stage == "interrupt" { "interrupt".into() } else { format!("aa-{stage}check") };
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": format!("peer-{node}"),
            "namespace": "skyhook",
            "labels": {kind.key("name"): "r", kind.key("package"): "aa-1"},
            "annotations": {kind.key("package"): purpose.to_string()},
        },
        "spec": {"nodeName": node, "containers": [], "initContainers": [{"name": container, "args": [stage, "/root", "/old/dir"], "env": env}]},
    })
}

#[test]
fn finished_running_and_rebooting_nodes_go_on_under_either_prefix() {
    for (kind, theirs) in [(SKYHOOK, SKYHOOK), (NODEWRIGHT, NODEWRIGHT), (NODEWRIGHT, SKYHOOK)] {
        let mut bench = Bench::new(kind, 5);
        left(&mut bench, theirs, "n0", "post-interrupt", "complete", false);
        left(&mut bench, theirs, "n1", "config", "in_progress", true);
        left(&mut bench, theirs, "n2", "interrupt", "in_progress", true);
        // Marked by an edit that ignored the budget, but never started.
        left(&mut bench, theirs, "n3", "config", "in_progress", false);
        bench.sim.put(peers_pod(theirs, "n1", "config"));
        bench.sim.put(peers_pod(theirs, "n2", "interrupt"));
        bench.apply(&format!("{{interruptionBudget: {{count: 1}}, {REBOOTING}}}"));
        assert_eq!(bench.pods().iter().map(name).collect::<Vec<_>>(), ["peer-n1", "peer-n2"]);
        assert_eq!((bench.at_work(), bench.node_status("n3")), (vec!["n1".into(), "n2".into()], "waiting".into()));

        // The reboot loses its pod. A new resource ID would reboot again.
        bench.sim.delete(&pods(), &ObjectId::namespaced("skyhook", "peer-n2"));
        let retry = bench.settle().pod("n2 aa:interrupt");
        assert_eq!(
            [variable(&retry, "SKYHOOK_RESOURCE_ID"), variable(&retry, "SKYHOOK_NODE_ORDER")],
            ["r-old-7_aa_1", "4"]
        );
        assert_eq!(retry["spec"]["initContainers"][0]["args"][2], "/old/dir");

        bench.run();
        assert_eq!(["n0", "n1", "n2", "n3", "n4"].map(|node| bench.history(node).len()), [0, 3, 2, 3, 4]);
        assert_eq!((bench.status(), bench.at_work().len()), ("complete".into(), 0));
        let other_prefix = if kind == SKYHOOK { "nodewright.nvidia.com" } else { "skyhook.nvidia.com" };
        assert!(!bench.node("n1")["metadata"].to_string().contains(other_prefix));
    }
}

#[test]
fn the_peers_jobs_are_waited_for_recorded_or_dropped() {
    let mut bench = Bench::new(NODEWRIGHT, 4);
    let jobs = ApiResource::erase::<Job>(&());
    let ended = |how: &str| json!({"conditions": [{"type": how, "status": "True"}], "failed": 4});
    for (node, suspend, status) in [
        ("n0", false, json!({})),
        ("n1", true, json!({})),
        ("n2", false, ended("Complete")),
        ("n3", false, ended("Failed")),
    ] {
        left(&mut bench, NODEWRIGHT, node, "apply", "in_progress", false);
        let pod = peers_pod(NODEWRIGHT, node, "apply");
        let spec = json!({"suspend": suspend, "template": {"metadata": pod["metadata"], "spec": pod["spec"]}});
        bench.sim.put(json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": pod["metadata"],
            "spec": spec,
            "status": status,
        }));
    }
    bench.apply("packages: {aa: {}}").wait(600);
    assert_eq!(
        (bench.running(), bench.node_status("n3")),
        (vec!["n1 aa:apply".into(), "n2 aa:config".into()], "erroring".into())
    );
    assert_eq!(bench.sim.list(&jobs).iter().map(name).collect::<Vec<_>>(), ["peer-n0"]);
    bench.sim.patch(&jobs, &ObjectId::namespaced("skyhook", "peer-n0"), &json!({"status": ended("Complete")}));
    assert_eq!((bench.settle().run().history("n0"), bench.sim.list(&jobs).len()), (vec!["aa:config".into()], 0));
}

#[test]
fn a_paused_rollout_is_adopted_with_its_config_updates_and_its_halt() {
    let mut bench = Bench::new(SKYHOOK, 2);
    left(&mut bench, SKYHOOK, "n0", "config", "complete", false);
    bench.policy("default: {budget: {count: 1}, strategy: {fixed: {}}}");
    bench.put("r", "{deploymentPolicy: p, packages: {aa: {interrupt: {type: reboot}, configMap: {f: two}}}}");
    let compartments = json!({"__default__": {"batchState": {"currentBatch": 3, "shouldStop": true}}});
    let status = json!({"configUpdates": {"aa": ["f"]}, "packageList": "aa:1", "compartmentStatuses": compartments});
    bench.patch("r", json!({"metadata": {"annotations": {SKYHOOK.key("pause"): "true"}}, "status": status}));
    assert_eq!(bench.status(), "paused");
    bench.switch("pause", false).wait(10);
    assert_eq!(
        (bench.node_status("n0"), bench.at_work().len()),
        ("complete".into(), 0),
        "no reboot is owed, and the halt stands"
    );
}

#[test]
fn a_nodewright_supersedes_its_skyhook_even_in_one_commit() {
    const SPEC: &str = "packages: {aa: {interrupt: {type: reboot}, uninstall: {enabled: true}, configMap: {f: one}}}";
    for delete_first in [false, true] {
        let mut bench = Bench::new(SKYHOOK, 1);
        bench.apply(SPEC).run().apply("packages: {aa: {configMap: {f: two}}}").run().history("n0");
        if delete_first {
            bench.sim.delete(&SKYHOOK.resource(), &ObjectId::cluster("r"));
        }
        bench.wait(5);
        bench.kind = NODEWRIGHT;
        bench.apply(&SPEC.replace("one", "two")).wait(20).run();
        assert_eq!((bench.history("n0").len(), bench.status(), bench.entries("n0").len()), (0, "complete".into(), 1));
        assert_eq!(bench.config_map("r-aa-1")["metadata"]["ownerReferences"][0]["kind"], "NodeWright");

        bench.kind = SKYHOOK;
        assert_eq!((bench.annotation("n0", "nodeState_r"), bench.object("r").is_null()), (None, delete_first));
        assert_eq!(bench.condition("Superseded").is_null(), delete_first);
        assert!(bench.delete("r").object("r").is_null() && bench.running().is_empty());
    }
}

#[test]
fn state_under_both_prefixes_is_never_merged() {
    let mut bench = Bench::new(NODEWRIGHT, 2);
    for node in ["n0", "n1"] {
        left(&mut bench, SKYHOOK, node, "config", "complete", false);
    }
    left(&mut bench, NODEWRIGHT, "n0", "apply", "complete", false);
    bench.annotate("n1", "nodeState_r", Some("{}")).apply("packages: {aa: {}}");
    assert_eq!(bench.running(), ["n0 aa:config"]);
    assert!(text(&bench.condition("NodeStateRefused")["message"]).ends_with("n1"));
}

#[test]
fn the_clis_rerun_and_reset_work_and_leave_no_cordon_behind() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply(REBOOTING).run().history("n0");
    left(&mut bench, SKYHOOK, "n0", "post-interrupt", "in_progress", false);
    assert_eq!(bench.settle().run().history("n0"), ["aa:post-interrupt"]);

    bench.annotate("n0", "nodeState_r", None).finish("n0 aa:apply").history("n0");
    let keys: serde_json::Map<_, _> = ["nodeState_r", "status_r", "cordon_r", "version_r"]
        .map(|key| (SKYHOOK.key(key), Value::Null))
        .into_iter()
        .collect();
    bench.patch_node("n0", json!({"metadata": {"annotations": keys}})).run();
    assert_eq!((bench.history("n0").len(), bench.is_cordoned("n0")), (4, false));
}
