//! The three files that tell a package about its node.

use serde_json::{Value, json};
use shoal_rollout::Kind;
use shoal_runtime::ObjectId;

use crate::bench::*;

/// Nodes for each way of supplying the files, with `status_node_limit` at 30.
const SIZES: [usize; 3] = [1, 26, 31];

fn fleet(kind: Kind, nodes: usize) -> Bench {
    Bench::with(kind, nodes, |settings| settings.status_node_limit = 30)
}

/// A file as the kubelet would give it to a pod.
fn file_in_pod(bench: &Bench, pod: &Value, file: &str) -> Value {
    let volumes = pod["spec"]["volumes"].as_array().unwrap();
    let volume = volumes.iter().find(|volume| text(&volume["name"]).starts_with("metadata-")).unwrap();
    let content = if let Some(items) = volume["downwardAPI"]["items"].as_array() {
        let path = text(&items.iter().find(|item| item["path"] == file).unwrap()["fieldRef"]["fieldPath"]);
        let key = path.strip_prefix("metadata.annotations['").unwrap().strip_suffix("']").unwrap();
        pod["metadata"]["annotations"][key].clone()
    } else {
        bench.config_map(text(&volume["configMap"]["name"]))["data"][file].clone()
    };
    serde_json::from_str(text(&content)).unwrap()
}

/// The node's labels or annotations, without those under `shoal.dev`.
fn keys_of_node(bench: &Bench, field: &str) -> Value {
    let mut keys = bench.node("n0")["metadata"][field].clone();
    keys.as_object_mut().unwrap().retain(|key, _| !key.starts_with("shoal.dev/"));
    keys
}

#[test]
fn every_stage_pod_sees_its_node_as_it_is_with_the_operators_keys() {
    for (kind, nodes) in [NODEWRIGHT, SKYHOOK, NODEWRIGHT].into_iter().zip(SIZES) {
        let mut bench = fleet(kind, nodes);
        bench.apply("{interruptionBudget: {count: 1}, packages: {aa: {}}}");
        for stage in ["apply", "config"] {
            let pod = bench.pod(&format!("n0 aa:{stage}"));
            let annotations = file_in_pod(&bench, &pod, "annotations.json");
            assert!(text(&annotations[kind.key("nodeState_r")]).contains(stage), "{nodes} nodes: {annotations}");
            assert_eq!(annotations, keys_of_node(&bench, "annotations"), "{nodes} nodes");
            assert_eq!(file_in_pod(&bench, &pod, "labels.json"), keys_of_node(&bench, "labels"), "{nodes} nodes");
            assert_eq!(file_in_pod(&bench, &pod, "packages.json")["packages"]["aa"]["version"], "1");
            bench.finish(&label(&pod));
        }
    }
}

#[test]
fn the_config_map_follows_a_node_at_rest_unless_the_rollout_is_large() {
    for (nodes, exists) in SIZES.into_iter().zip([true, true, false]) {
        let mut bench = fleet(NODEWRIGHT, nodes);
        bench.apply("{interruptionBudget: {count: 1}, packages: {aa: {}}}").run_except("n1");
        let data = bench.config_map("r-n0-metadata-e81765fb")["data"].clone();
        assert_eq!(data.is_object(), exists, "{nodes} nodes");
        if exists {
            let file = |name: &str| serde_json::from_str::<Value>(text(&data[name])).unwrap();
            assert_eq!(file("labels.json")["nodewright.nvidia.com/status_r"], "complete");
            assert_eq!(file("labels.json"), keys_of_node(&bench, "labels"));
            assert_eq!(file("annotations.json"), keys_of_node(&bench, "annotations"));
        }
    }
}

#[test]
fn files_too_large_for_a_pods_annotations_come_from_the_config_map() {
    let mut bench = fleet(NODEWRIGHT, 31);
    let large = json!({"metadata": {"annotations": {"example.com/inventory": "x".repeat(250_000)}}});
    bench.sim.patch(&nodes(), &ObjectId::cluster("n0"), &large);
    bench.apply("{interruptionBudget: {count: 1}, packages: {aa: {}}}").finish("n0 aa:apply");
    let pod = bench.pod("n0 aa:config");
    assert!(pod["metadata"].to_string().len() < 10_000);
    assert_eq!(file_in_pod(&bench, &pod, "annotations.json"), keys_of_node(&bench, "annotations"));
}
