//! Cordons and drains.

use serde_json::json;
use shoal_rollout::Kind;
use shoal_runtime::{Fate, ObjectId};

use crate::bench::*;

const OWNED: &str =
    "metadata: {ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: x, uid: x, controller: true}]}";

fn refuse_evictions_of(bench: &mut Bench, pod: &'static str) {
    let refusal = Fate::Refuse(429, "Cannot evict pod as it would violate the pod's disruption budget.".into());
    bench.sim.intercept(move |write| if write.object().name() == pod { refusal.clone() } else { Fate::Land });
}

#[test]
fn only_our_own_cordon_is_lifted_and_only_by_its_last_holder() {
    let mut bench = Bench::new(SKYHOOK, 2);
    bench.patch_node("n0", json!({"spec": {"unschedulable": true}})).apply(REBOOTING);
    bench.annotate("n1", "cordon_other", Some("true")).run();
    assert_eq!((bench.status(), bench.is_cordoned("n0"), bench.is_cordoned("n1")), ("complete".into(), true, true));
    assert_eq!(bench.annotation("n1", "cordon_r"), None);
}

#[test]
fn a_cordon_that_is_lifted_midway_is_put_back_as_our_own() {
    let mut bench = Bench::new(NODEWRIGHT, 1);
    bench.patch_node("n0", json!({"spec": {"unschedulable": true}})).apply(REBOOTING);
    assert!(bench.patch_node("n0", json!({"spec": {"unschedulable": null}})).is_cordoned("n0"));
    assert!(!bench.run().is_cordoned("n0"));
}

#[test]
fn a_node_that_stops_matching_is_released() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply("nodeSelectors: {matchLabels: {pool: gpu}}").apply(REBOOTING);
    bench.patch_node("n0", json!({"metadata": {"labels": {"pool": "cpu"}}}));
    assert_eq!((bench.at_work().len(), bench.sim.list(&config_maps()).len()), (0, 0));
    assert_eq!((bench.entries("n0").len(), &bench.object("r")["status"]["completeNodes"]), (1, &json!("0/0")));
}

#[test]
fn pods_must_be_gone_before_any_interrupt_and_daemons_and_mirrors_stay() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply("packages: {aa: {}}").run();
    bench.workload("slow", "n0", "metadata: {finalizers: [example.com/slow]}");
    bench.workload("daemon", "n0", &OWNED.replace("ReplicaSet", "DaemonSet"));
    bench.workload("mirror", "n0", "metadata: {annotations: {kubernetes.io/config.mirror: x}}");
    assert_eq!((bench.apply(REBOOTING).wait(60).running().len(), bench.is_cordoned("n0")), (0, true));
    bench.sim.patch(&pods(), &ObjectId::namespaced("default", "slow"), &json!({"metadata": {"finalizers": null}}));
    assert_eq!(
        (bench.wait(6).running(), bench.workloads()),
        (vec!["n0 aa:interrupt".into()], vec!["daemon".into(), "mirror".into()])
    );
}

#[test]
fn package_pods_are_exempt_by_label_and_the_kinds_differ_on_the_rest() {
    for (kind, left) in
        [(SKYHOOK, ["tolerant", "system", "package"]), (NODEWRIGHT, ["tolerant", "wildcard", "package"])]
    {
        let mut bench = Bench::new(kind, 1);
        let labels = "{skyhook.nvidia.com/name: elsewhere, skyhook.nvidia.com/package: x-1}";
        bench.workload(
            "package",
            "n0",
            &format!("{{metadata: {{namespace: skyhook, labels: {labels}}}, status: {{phase: Pending}}}}"),
        );
        bench.workload("system", "n0", "metadata: {namespace: kube-system}");
        bench.workload("wildcard", "n0", "spec: {tolerations: [{operator: Exists}]}");
        bench.workload(
            "tolerant",
            "n0",
            "spec: {tolerations: [{key: node.kubernetes.io/unschedulable, operator: Exists}]}",
        );
        assert_eq!(bench.apply(REBOOTING).running(), ["n0 aa:apply"]);
        assert_eq!(bench.workloads(), left);
    }
}

#[test]
fn protected_pods_are_waited_for_outside_the_drain_timeout() {
    let mut bench = Bench::new(NODEWRIGHT, 1);
    bench.workload("training", "n0", "metadata: {labels: {job: long}}");
    bench.workload("web", "n0", "{}");
    bench
        .apply("{podNonInterruptLabels: {matchLabels: {job: long}}, drainConfig: {timeout: 10s}}")
        .apply(REBOOTING)
        .wait(60);
    assert_eq!((bench.node_status("n0"), bench.workloads().len()), ("waiting".into(), 2));
    assert_eq!(bench.condition("Blocked")["reason"], "NonInterruptPodsRunning");
    bench.sim.patch(&pods(), &ObjectId::namespaced("default", "training"), &json!({"status": {"phase": "Succeeded"}}));
    assert_eq!(bench.wait(6).run().status(), "complete");
}

#[test]
fn a_refused_eviction_holds_only_its_node_and_then_times_out() {
    for kind in Kind::ALL {
        let mut bench = Bench::new(kind, 2);
        bench.workload("guarded", "n0", "{}");
        refuse_evictions_of(&mut bench, "guarded");
        bench.apply("drainConfig: {timeout: 2m}").apply(REBOOTING).run();
        assert_eq!(
            (bench.node_status("n1"), &bench.condition("DrainBlocked")["reason"]),
            ("complete".into(), &json!("PodDisruptionBudget"))
        );
        assert!(bench.annotation("n0", "drainBlocked_r").unwrap().contains(r#""name":"guarded""#));

        bench.wait(120).sim.intercept(|_| Fate::Land);
        assert_eq!((bench.wait(60).node_status("n0"), bench.workloads().len()), ("erroring".into(), 1));
        assert!(bench.events().contains(&"Warning Drain Node".into()));
        assert_eq!(bench.annotate("n0", "drainStart_r", None).wait(6).run().status(), "complete");
    }
}

#[test]
fn drain_config_can_forbid_and_force() {
    let mut bench = Bench::new(NODEWRIGHT, 1);
    bench.workload("bare", "n0", "{}");
    bench.workload("scratch", "n0", &format!("{{{OWNED}, spec: {{volumes: [{{name: v, emptyDir: {{}}}}]}}}}"));
    bench.workload("daemon", "n0", &OWNED.replace("ReplicaSet", "DaemonSet"));
    bench.wait(2).apply("drainConfig: {force: false, deleteEmptyDirData: false}").apply(REBOOTING);
    assert_eq!((&bench.condition("DrainBlocked")["reason"], bench.workloads().len()), (&json!("MultipleCauses"), 3));

    bench.put("r", "drainConfig: {force: true, deleteEmptyDirData: true, ignoreDaemonSets: false, disableEviction: true, gracePeriod: 1500ms}");
    let outcome = bench.sim.advance(std::time::Duration::from_secs(6));
    let removals = outcome
        .writes()
        .iter()
        .filter(|write| write.resource().kind == "Pod" && write.object().namespace() == "default");
    let removals: Vec<_> =
        removals.map(|write| (write.subresource(), write.body()["gracePeriodSeconds"].clone())).collect();
    assert_eq!(removals, vec![(None, json!(2)); 3]);
}
