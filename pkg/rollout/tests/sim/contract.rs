//! Pods, ConfigMaps, node keys, status and metrics, as packages and tools expect them.

use serde_json::{Value, json};
use shoal_rollout::Kind;

use crate::bench::*;

#[test]
fn a_stage_pod_is_as_the_peer_makes_it() {
    let mut bench = Bench::with(SKYHOOK, 1, |settings| settings.image_pull_secret = Some("pull".into()));
    bench.apply(
        "additionalTolerations: [{key: gpu, operator: Exists}]
packages:
  tuning:
    version: 1.2.0
    configMap: {a.conf: x}
    env: [{name: MODE, value: $(rm -rf) fast}]
    gracefulShutdown: 1m30.5s
    resources: {cpuRequest: 1, cpuLimit: 4000m, memoryRequest: 1Gi, memoryLimit: 2Gi}",
    );
    let pod = bench.pod("n0 tuning:apply");
    let uid = bench.object("r")["metadata"]["uid"].clone();
    let dir = format!("/var/lib/skyhook/r/tuning-1.2.0-{}-1", text(&uid));

    let meta = &pod["metadata"];
    assert_eq!(meta["name"], "r-tuning-1-2-0-apply-n0-95755e27");
    assert_eq!(meta["labels"]["skyhook.nvidia.com/package"], "tuning-1.2.0");
    let purpose = r#"{"name":"tuning","version":"1.2.0","skyhook":"r","stage":"apply","image":"example.com/tuning"}"#;
    assert_eq!(meta["annotations"]["skyhook.nvidia.com/package"], purpose);
    assert_eq!(
        (&meta["ownerReferences"][0]["uid"], &meta["ownerReferences"][0]["blockOwnerDeletion"]),
        (&uid, &json!(true))
    );

    let spec = &pod["spec"];
    let fields = ["restartPolicy", "hostPID", "hostNetwork", "terminationGracePeriodSeconds", "imagePullSecrets"];
    assert_eq!(json!(fields.map(|field| &spec[field])), json!(["OnFailure", true, true, 90, [{"name": "pull"}]]));
    let tolerated: Vec<_> = spec["tolerations"].as_array().unwrap().iter().map(|one| text(&one["key"])).collect();
    assert_eq!(tolerated[..3], ["node.kubernetes.io/unschedulable", "skyhook.nvidia.com", "gpu"]);

    let [init, work, check] = [0, 1, 2].map(|index| &spec["initContainers"][index]);
    assert_eq!([init, work, check].map(|one| text(&one["name"])), ["tuning-init", "tuning-apply", "tuning-applycheck"]);
    assert_eq!(
        (text(&init["image"]), &init["env"]),
        ("example.com/tuning:1.2.0", &json!([{"name": "SKYHOOK_DIR", "value": dir}]))
    );
    assert_eq!(json!([work["args"], check["args"]]), json!([["apply", "/root", dir], ["apply-check", "/root", dir]]));
    let env: Vec<_> = work["env"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| format!("{}={}", text(&one["name"]), text(&one["value"])))
        .collect();
    let id = format!("SKYHOOK_RESOURCE_ID=r-{}-1_tuning_1.2.0", text(&uid));
    let logs = "SKYHOOK_LOG_DIR=/var/log/skyhook/r";
    let root = "SKYHOOK_ROOT_DIR=/var/lib/skyhook/r";
    assert_eq!(env, ["MODE=$(rm -rf) fast", logs, root, "COPY_RESOLV=false", &id, "SKYHOOK_NODE_ORDER=0"]);
    assert_eq!(
        init["resources"],
        json!({"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"cpu": "4000m", "memory": "2Gi"}})
    );
    let mounts: Vec<_> = check["volumeMounts"].as_array().unwrap().iter().map(|one| text(&one["mountPath"])).collect();
    assert_eq!(mounts, ["/root", "/skyhook-package/node-metadata", "/skyhook-package/configmaps/a.conf"]);
    assert_eq!(bench.config_map("r-tuning-1.2.0")["data"], json!({"a.conf": "x"}));
    assert_eq!(bench.object("r")["metadata"]["generation"], 1, "the spec is never rewritten");
}

#[test]
fn an_interrupt_pod_carries_the_merged_payload() {
    let mut bench = Bench::new(NODEWRIGHT, 1);
    bench.apply("packages: {aa: {interrupt: {type: service, services: [b, a]}}, bb: {interrupt: {type: service, services: [c]}}}");
    let pod = bench.run_except("interrupt").pod("n0 aa:interrupt");
    assert!(name(&pod).starts_with("r-interrupt-service-n0-"));
    assert_eq!(pod["metadata"]["labels"]["nodewright.nvidia.com/interrupt"], "True");
    // {"type":"service_restart","services":["a","b","c"]}
    assert_eq!(
        pod["spec"]["initContainers"][0]["args"][3],
        "eyJ0eXBlIjoic2VydmljZV9yZXN0YXJ0Iiwic2VydmljZXMiOlsiYSIsImIiLCJjIl19"
    );
    assert_eq!(bench.entries("n0"), ["aa|1 interrupt/in_progress", "bb|1 interrupt/skipped"]);
    assert_eq!(bench.run().history("n0")[4..], ["aa:interrupt", "aa:post-interrupt", "bb:post-interrupt"]);
}

#[test]
fn a_registry_port_survives_and_a_stray_tag_is_reported() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply("packages: {aa: {image: 'host:5000/x:9'}}");
    assert_eq!(bench.pod("n0 aa:apply")["spec"]["initContainers"][0]["image"], "host:5000/x:1");
    assert_eq!(bench.condition("ImageTagIgnored")["status"], "True");
}

#[test]
fn an_invalid_object_is_blocked_by_name_and_holds_up_no_other() {
    let cycle = "packages: {aa: {dependsOn: {cc: '1'}}, bb: {dependsOn: {aa: '1'}}, cc: {dependsOn: {bb: '1'}}}";
    for (name, spec, kind, cause) in [
        ("a", cycle, "DependencyGraphInvalid", "cycle"),
        ("a", "packages: {aa: {version: 1.0.0+build}}", "SpecRejected", "spec.packages.aa.version"),
        ("a", "packages: {aa: {preflight: true}}", "SpecRejected", "spec.packages.aa.preflight"),
        ("a", "drainConfig: {nonInterruptible: true}", "SpecRejected", "spec.drainConfig.nonInterruptible"),
        ("a", "packages: {aa: {stageTimeout: soon}}", "SpecRejected", "spec.packages.aa.stageTimeout"),
        ("a", "packages: {aa: {configMap: {a: x}, configInterrupts: {'b*': {type: noop}}}}", "SpecRejected", "b*"),
        (&"a".repeat(54), "packages: {aa: {}}", "SpecRejected", "metadata.name"),
    ] {
        let mut bench = Bench::new(SKYHOOK, 1);
        bench.apply_to(name, spec).apply("packages: {good: {}}").run();
        assert_eq!(bench.object(name)["status"]["status"], "blocked");
        assert!(text(&condition(&bench.object(name), kind)["message"]).contains(cause), "{}", bench.object(name));
        assert_eq!(bench.history("n0"), ["good:apply", "good:config"]);
        assert!(bench.delete(name).object(name).is_null());
    }
}

#[test]
fn an_edit_that_causes_no_work_is_observed() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply("packages: {aa: {}}").run().apply("priority: 7");
    assert_eq!((bench.status(), &bench.object("r")["status"]["observedGeneration"]), ("complete".into(), &json!(2)));
}

#[test]
fn the_node_config_map_names_the_agents_tag() {
    let mut bench =
        Bench::with(SKYHOOK, 1, |settings| settings.agent_image = Some("host:5000/agent:v7@sha256:ab".into()));
    bench.apply(REBOOTING).patch_node("n0", json!({"metadata": {"labels": {"rack": "7"}}}));
    let config = bench.config_map("r-n0-metadata-e81765fb");
    let file = |name: &str| serde_json::from_str::<Value>(text(&config["data"][name])).unwrap();
    let package = json!({"name": "aa", "version": "1", "image": "example.com/aa", "interrupt": {"type": "reboot"}});
    assert_eq!(file("packages.json"), json!({"agentVersion": "v7", "packages": {"aa": package}}));
    assert_eq!(file("labels.json")["rack"], "7");
    assert_eq!(config["metadata"]["labels"]["skyhook.nvidia.com/skyhook-node-meta"], "r");
}

#[test]
fn nodes_and_status_show_progress_under_each_kinds_prefix() {
    for kind in Kind::ALL {
        let mut bench = Bench::new(kind, 3);
        bench.apply("{interruptionBudget: {count: 1}, packages: {aa: {}}}").run_except("n1");
        assert_eq!(bench.condition("Ready")["message"], "1/3 nodes complete (n0), 1 in progress (n1), 1 waiting (n2)");
        assert_eq!(bench.condition(&kind.key("Ready"))["reason"], "Progressing");
        let status = bench.object("r")["status"].clone();
        assert_eq!(status["nodeStatus"], json!({"n0": "complete", "n1": "in_progress", "n2": "waiting"}));
        assert_eq!(
            json!([status["completeNodes"], status["nodesInProgress"], status["packageList"]]),
            json!(["1/3", 1, "aa:1"])
        );
        assert_eq!((status["nodePriority"].as_object().unwrap().len(), &status["nodeOrderOffset"]), (1, &json!(1)));

        let done = bench.node("n0");
        let state =
            r#"{"aa|1":{"name":"aa","version":"1","image":"example.com/aa","stage":"config","state":"complete"}}"#;
        assert_eq!(bench.annotation("n0", "nodeState_r").unwrap(), state);
        assert_eq!(done["metadata"]["labels"][kind.key("status_r")], "complete");
        let not_ready = condition(&done, &kind.key("r/NotReady"));
        assert_eq!(
            (text(&not_ready["reason"]), text(&not_ready["message"])),
            ("Complete", &*format!("{kind} r Ready"))
        );
        assert_eq!(done["metadata"]["labels"][NODEWRIGHT.key("bootstrapped")].is_string(), kind == NODEWRIGHT);
        assert_eq!(
            bench.node("n2")["metadata"]["labels"][NODEWRIGHT.key("status")].as_str(),
            (kind == NODEWRIGHT).then_some("waiting")
        );
        for event in
            ["Normal Apply Node", "Normal State Node", &format!("Normal Apply {kind}"), &format!("Normal State {kind}")]
        {
            assert!(bench.events().iter().any(|one| one == event), "{event}");
        }
        assert_eq!(bench.run().condition("Ready")["status"], "True");
    }
}

#[test]
fn a_large_rollout_leaves_the_node_maps_out_and_says_so() {
    let mut bench = Bench::with(SKYHOOK, 5, |settings| settings.status_node_limit = 4);
    bench.apply("packages: {aa: {}}").run();
    assert_eq!(bench.object("r")["status"]["completeNodes"], "5/5");
    assert!(bench.object("r")["status"]["nodeState"].is_null());
    assert_eq!(bench.condition("NodeDetailOmitted")["status"], "True");
}

#[test]
fn package_counts_add_up_over_stages_and_states() {
    let mut bench = Bench::new(NODEWRIGHT, 3);
    bench.apply("packages: {aa: {}}").finish("n0 aa:apply").fail("n1 aa:apply");
    for prefix in ["nodewright", "skyhook"] {
        assert_eq!(bench.gauge(&format!("{prefix}_package_state_count"), "in_progress"), Some(2));
        assert_eq!(bench.gauge(&format!("{prefix}_package_stage_count"), "apply"), Some(2));
        assert_eq!(bench.gauge(&format!("{prefix}_package_stage_count"), "upgrade"), Some(0));
        assert_eq!(bench.gauge(&format!("{prefix}_rollout_matched_nodes"), "legacy"), Some(3));
    }
    assert_eq!(bench.delete("r").sim.gauges(), []);
}

#[test]
fn a_pause_keeps_the_counts() {
    let mut bench = Bench::new(SKYHOOK, 2);
    bench.apply("packages: {aa: {}}").run().switch("pause", true);
    assert_eq!((bench.status(), bench.node_status("n0")), ("paused".into(), "paused".into()));
    assert_eq!(bench.object("r")["status"]["completeNodes"], "2/2");
    assert_eq!(bench.gauge("skyhook_rollout_completed", "r"), Some(2));
}
