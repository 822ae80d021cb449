//! A rehearsal with shortcuts must say what one without them says.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Manifest, Rehearsal, Settings, rehearse};
use crate::api::peer::kind::Kind;

const NODES: usize = 14;

fn node(index: usize, kind: Kind, rng: &mut Rng) -> Value {
    let mut node = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": format!("n{index:02}"), "labels": {"rack": format!("rack-{}", index % 2)}},
        "status": {"nodeInfo": {"bootID": format!("boot-{index}")}, "allocatable": {"memory": index.to_string()}},
    });
    let installed = json!({"name": "kernel", "version": "1", "stage": "post-interrupt", "state": "complete"});
    match rng.u8(..12) {
        0 => node["spec"] = json!({"unschedulable": true}),
        1 => node["spec"] = json!({"taints": [{"key": "private", "effect": "NoSchedule"}]}),
        2 => node["status"]["conditions"] = json!([{"type": "Broken", "status": "True"}]),
        3..6 => {
            node["metadata"]["annotations"][kind.key("nodeState_r")] = json!({"kernel|1": installed}).to_string().into()
        }
        _ => {}
    }
    if node["status"]["conditions"].is_null() {
        node["status"]["conditions"] = json!([{"type": "Broken", "status": "False"}]);
    }
    node
}

fn pod(index: usize, rng: &mut Rng) -> Value {
    let owner =
        |kind: &str| json!([{"apiVersion": "apps/v1", "kind": kind, "name": "o", "uid": "o", "controller": true}]);
    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": format!("p{index}"), "namespace": "ns", "ownerReferences": owner("ReplicaSet")},
        "spec": {"nodeName": format!("n{index:02}")},
        "status": {"phase": "Running"},
    });
    match rng.u8(..20) {
        0 => pod["metadata"]["labels"] = json!({"job": "long"}),
        1 => pod["metadata"]["labels"] = json!({"app": "db"}),
        2 => pod["metadata"]["ownerReferences"] = json!([]),
        3..5 => pod["metadata"]["ownerReferences"] = owner("DaemonSet"),
        5..7 => pod["spec"]["tolerations"] = json!([{"operator": "Exists"}]),
        7..9 => pod["status"]["phase"] = json!("Succeeded"),
        _ => {}
    }
    pod
}

fn tight_budget() -> Value {
    json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "db", "namespace": "ns"},
        "spec": {"selector": {"matchLabels": {"app": "db"}}},
        "status": {"disruptionsAllowed": 0, "desiredHealthy": 2, "currentHealthy": 2, "expectedPods": 2},
    })
}

fn policy(rng: &mut Rng) -> Value {
    let mut spec = json!({"health": {"allocatable": ["memory"], "conditions": {"Broken": "False"}}});
    match rng.u8(..3) {
        0 => spec["waves"] = json!([{"name": "canary", "size": 5}]),
        1 => spec["order"] = json!("IdleFirst"),
        _ => spec["pace"] = json!("Batches"),
    }
    json!({"apiVersion": "shoal.dev/v1alpha1", "kind": "RolloutPolicy", "metadata": {"name": "default"}, "spec": spec})
}

/// A drain's timeout would fall together with a policy's halt, and either may win that race.
fn rollout(kind: Kind, has_policy: bool, rng: &mut Rng) -> Value {
    let mut kernel = json!({"version": "2", "image": "kernel"});
    if rng.u8(..4) > 0 {
        kernel["interrupt"] = json!({"type": "reboot"});
    }
    let spec = json!({
        "packages": {"kernel": kernel},
        "interruptionBudget": {"count": rng.u8(5..9)},
        "podNonInterruptLabels": {"matchLabels": {"job": "long"}},
        "drainConfig": {"force": rng.bool(), "timeout": if has_policy { "0s" } else { "10m" }},
    });
    let resource = kind.resource();
    json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {"name": "r"}, "spec": spec})
}

#[test]
fn shortcuts_change_nothing_in_a_preview() {
    for seed in 0..8 {
        let rng = &mut Rng::with_seed(seed);
        let kind = Kind::ALL[rng.usize(..2)];
        let mut objects = vec![tight_budget()];
        for index in 0..NODES {
            objects.extend([node(index, kind, rng), pod(index, rng)]);
        }
        let has_policy = rng.bool();
        objects.extend(has_policy.then(|| policy(rng)));
        let manifests = [Manifest::new(&rollout(kind, has_policy, rng)).unwrap().unwrap()];

        let [mut short, mut full] = [Rehearsal::new, Rehearsal::in_full]
            .map(|stage| rehearse(stage, &Settings::default(), objects.clone(), &manifests, |_, _| {}).remove(0));
        // These messages have the time of day in them.
        for notice in short.blockers.iter_mut().chain(&mut full.blockers) {
            notice.message.clear();
        }
        assert!(!full.routes.is_empty(), "seed {seed}: {full:#?}");
        assert_eq!(json!(short), json!(full), "seed {seed}");
    }
}
