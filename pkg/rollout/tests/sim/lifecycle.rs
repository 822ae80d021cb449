//! One node's way through installs, upgrades, config updates and uninstalls.

use serde_json::json;
use shoal_rollout::Kind;
use shoal_runtime::{Fate, ObjectId};

use crate::bench::*;

const REMOVABLE: &str = "packages: {aa: {uninstall: {enabled: true}, interrupt: {type: reboot}, configMap: {f: one}}}";
const UNINSTALL: &str = "packages: {aa: {uninstall: {apply: true}}}";

#[test]
fn a_package_waits_for_all_its_dependencies_and_is_updated_behind_finished_dependants() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply("packages: {aa: {configMap: {f: one}}, bb: {dependsOn: {aa: '1'}}, cc: {dependsOn: {bb: '1', dd: '1'}}, dd: {}}");
    assert_eq!(bench.run_except("dd").running(), ["n0 dd:apply"]);
    assert_eq!(bench.run().history("n0").last().unwrap(), "cc:config");
    assert_eq!(bench.apply("packages: {aa: {configMap: {f: two}}}").run().history("n0"), ["aa:config"]);
    assert_eq!(bench.status(), "complete");
}

#[test]
fn serial_runs_one_pod_at_a_time_on_every_node() {
    let mut bench = Bench::new(SKYHOOK, 2);
    assert_eq!(bench.apply("{serial: true, packages: {aa: {}, bb: {}}}").running(), ["n0 aa:apply", "n1 aa:apply"]);
    assert_eq!(bench.run().history("n1"), ["aa:apply", "aa:config", "bb:apply", "bb:config"]);
}

#[test]
fn a_lost_pod_or_a_dropped_interrupt_starts_nothing_over() {
    let mut bench = Bench::new(SKYHOOK, 1);
    let lost = bench.apply(REBOOTING).run_except("post").pod("n0 aa:post-interrupt");
    bench.sim.delete(&pods(), &id(&lost));
    assert_eq!(bench.settle().running(), ["n0 aa:post-interrupt"]);
    bench.run().history("n0");
    assert_eq!(bench.apply("packages: {aa: {interrupt: null}}").run().history("n0"), NONE);
}

#[test]
fn the_interrupt_waits_for_every_runnable_package_and_a_skipped_one_can_carry_it() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply("packages: {aa: {interrupt: {type: reboot}}, bb: {interrupt: {type: noop}}}");
    assert_eq!(bench.run_except("bb").running(), ["n0 bb:apply"]);
    assert_eq!(bench.run_except("interrupt").running(), ["n0 aa:interrupt"]);
    bench.fail("n0 aa:interrupt").fail("n0 aa:interrupt").fail("n0 aa:interrupt").apply("packages: {aa: null}");
    assert_eq!(bench.running(), ["n0 bb:interrupt"]);
}

#[test]
fn an_upgrade_replaces_the_entry_and_a_downgrade_applies_beside_it() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply("packages: {aa: {configMap: {f: one}}}").run().history("n0");
    assert_eq!(bench.apply("packages: {aa: {version: '2'}}").run().history("n0"), ["aa:upgrade", "aa:config"]);
    assert_eq!(bench.entries("n0"), ["aa|2 config/complete"]);
    assert!(bench.config_map("r-aa-1").is_null() && !bench.config_map("r-aa-2").is_null());
    assert_eq!(bench.apply("packages: {aa: {version: '1.5'}}").run().history("n0"), ["aa:apply", "aa:config"]);
    assert_eq!(
        bench.apply("packages: {aa: null}").run().entries("n0"),
        ["aa|1.5 config/complete", "aa|2 config/complete"]
    );
    assert_eq!((bench.history("n0").len(), bench.status()), (0, "complete".into()));
}

#[test]
fn the_budget_binds_upgrades_config_edits_reruns_and_uninstalls() {
    for kind in Kind::ALL {
        let mut bench = Bench::new(kind, 16);
        bench.apply("interruptionBudget: {count: 4}").apply(REMOVABLE).run();
        bench.apply("packages: {aa: {version: '2'}}");
        assert_eq!(
            (bench.entries("n9"), bench.node_status("n9")),
            (vec!["aa|1 post-interrupt/complete".into(), "aa|2 upgrade/in_progress".into()], "waiting".into())
        );
        bench.run().apply("packages: {aa: {configMap: {f: two}, configInterrupts: {f: {type: reboot}}}}").run();
        let reset = json!({"metadata": {"annotations": {kind.key("nodeState_r"): null}}});
        for index in 0..16 {
            bench.sim.patch(&nodes(), &ObjectId::cluster(&format!("n{index}")), &reset);
        }
        bench.settle().run().apply(UNINSTALL).run();
        assert_eq!((bench.peak, bench.status(), bench.entries("n9").len()), (4, "complete".into(), 0));
        let is_interrupt = |stage: &&String| stage.ends_with(":interrupt") || stage.ends_with(":uninstall-interrupt");
        assert_eq!(bench.history("n9").iter().filter(is_interrupt).count(), 5);
    }
}

#[test]
fn a_config_edit_is_held_until_every_node_has_finished() {
    let mut bench = Bench::new(SKYHOOK, 2);
    bench.apply("packages: {aa: {configMap: {a.conf: one, b: one}, configInterrupts: {'*.conf': {type: service, services: [x]}}}}");
    bench.run_except("n1").apply("packages: {aa: {configMap: {a.conf: two}}}");
    assert_eq!(
        (&bench.config_map("r-aa-1")["data"]["a.conf"], &bench.condition("ConfigUpdateHeld")["status"]),
        (&json!("one"), &json!("True"))
    );
    assert_eq!(bench.run().history("n0")[2..], ["aa:config", "aa:interrupt", "aa:post-interrupt"]);
    assert_eq!(bench.object("r")["status"]["configUpdates"], json!({"aa": ["a.conf"]}));
    assert_eq!(bench.apply("packages: {aa: {configMap: {b: two}}}").run().history("n0"), ["aa:config"]);
}

#[test]
fn a_later_node_gets_its_own_interrupt_and_a_deleted_key_counts() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply("packages: {aa: {interrupt: {type: reboot}, configMap: {a: one, b: one}}}").run().history("n0");
    assert_eq!(bench.apply("packages: {aa: {configMap: {b: null}}}").run().history("n0"), ["aa:config"]);
    assert_eq!(bench.object("r")["status"]["configUpdates"], json!({"aa": ["b"]}));
    bench.sim.put(node("n1"));
    assert_eq!(bench.settle().run().history("n1"), ["aa:apply", "aa:config", "aa:interrupt", "aa:post-interrupt"]);
}

#[test]
fn a_fix_reaches_a_failing_node_and_others_still_apply_first() {
    let mut bench = Bench::new(SKYHOOK, 2);
    bench
        .apply("{interruptionBudget: {count: 1}, packages: {aa: {configMap: {f: broken}}}}")
        .finish("n0 aa:apply")
        .fail("n0 aa:config");
    let failing = bench.pod("n0 aa:config");
    bench.apply("packages: {aa: {configMap: {f: fixed}}}");
    assert_ne!(bench.pod("n0 aa:config")["metadata"]["uid"], failing["metadata"]["uid"]);
    assert_eq!(bench.run().history("n1"), ["aa:apply", "aa:config"]);
}

#[test]
fn a_config_map_that_is_edited_or_deleted_by_hand_is_restored_and_runs_nothing() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply("packages: {aa: {interrupt: {type: reboot}, configMap: {f: one}}}").run();
    bench.apply("packages: {aa: {configMap: {f: two}}}").run().history("n0");
    let config = ObjectId::namespaced("skyhook", "r-aa-1");
    bench.sim.patch(&config_maps(), &config, &json!({"data": {"f": "meddled", "g": "more"}}));
    assert_eq!(bench.settle().config_map("r-aa-1")["data"], json!({"f": "two"}));
    bench.sim.delete(&config_maps(), &config);
    assert_eq!(bench.settle().config_map("r-aa-1")["data"], json!({"f": "two"}));
    assert_eq!((bench.run().history("n0").len(), bench.status()), (0, "complete".into()));
}

#[test]
fn a_corrected_script_reaches_a_failing_uninstall() {
    let mut bench = Bench::new(SKYHOOK, 1);
    let failing = bench.apply(REMOVABLE).run().apply(UNINSTALL).fail("n0 aa:uninstall").pod("n0 aa:uninstall");
    assert_eq!(bench.condition("UninstallFailed")["reason"], "UninstallPodFailing");
    bench.apply("packages: {aa: {configMap: {f: two}}}");
    assert_eq!(bench.config_map("r-aa-1")["data"]["f"], "two");
    assert_ne!(bench.pod("n0 aa:uninstall")["metadata"]["uid"], failing["metadata"]["uid"]);
}

#[test]
fn an_uninstall_starts_from_a_failure_and_always_ends_its_cycle() {
    let mut bench = Bench::new(SKYHOOK, 1);
    assert_eq!(bench.apply(REMOVABLE).fail("n0 aa:apply").apply(UNINSTALL).running(), ["n0 aa:uninstall"]);
    let state = bench.annotation("n0", "nodeState_r").unwrap().replace("in_progress", "complete");
    assert_eq!(bench.annotate("n0", "nodeState_r", Some(&state)).running(), ["n0 aa:uninstall-interrupt"]);
    bench.sim.delete(&pods(), &id(&bench.pod("n0 aa:uninstall-interrupt")));
    bench.apply("packages: {aa: {interrupt: null}}").run();
    assert_eq!((bench.annotation("n0", "nodeState_r").unwrap(), bench.is_cordoned("n0")), ("{}".into(), false));
}

#[test]
fn a_cancelled_uninstall_reinstalls_only_where_it_had_begun() {
    let mut bench = Bench::new(SKYHOOK, 2);
    bench.apply("interruptionBudget: {count: 1}").apply(REMOVABLE).run();
    bench.ran.clear();
    bench.apply(UNINSTALL).apply("packages: {aa: {uninstall: {apply: false}}}").run();
    assert_eq!((bench.history("n0").len(), bench.history("n1").len(), bench.status()), (4, 0, "complete".into()));
}

#[test]
fn an_uninstalled_dependency_blocks_its_unfinished_dependants() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply(REMOVABLE).run().apply("packages: {aa: {uninstall: {apply: true}}, bb: {dependsOn: {aa: '1'}}}").run();
    assert_eq!(
        (bench.status(), &bench.condition("Blocked")["reason"]),
        ("blocked".into(), &json!("DependencyUninstalled"))
    );
    assert_eq!((bench.entries("n0").len(), bench.is_cordoned("n0")), (0, false));
}

#[test]
fn a_removable_package_cannot_be_dropped_while_a_node_has_it() {
    let mut bench = Bench::new(NODEWRIGHT, 1);
    bench.apply(REMOVABLE).run().apply("packages: {aa: null, bb: {}}");
    assert_eq!((&bench.condition("SpecRejected")["reason"], bench.running().len()), (&json!("UninstallRequired"), 0));
    bench.apply(REMOVABLE).apply(UNINSTALL).run().apply("packages: {aa: null}").run();
    assert_eq!(bench.status(), "complete");
}

#[test]
fn deletion_uninstalls_and_removes_exactly_its_own_keys() {
    for kind in Kind::ALL {
        let mut bench = Bench::new(kind, 1);
        bench.apply(REMOVABLE).apply("packages: {kept: {}}").apply_to("x_r", "{}").run().history("n0");
        bench.annotate("n0", "note_r", Some("mine")).switch("pause", true).delete("r");
        assert_eq!(bench.condition("DeletionBlocked")["reason"], "PausedWithPendingUninstall");
        assert_eq!(bench.switch("pause", false).run().history("n0"), ["aa:uninstall", "aa:uninstall-interrupt"]);
        assert!(bench.object("r").is_null() && bench.config_map("r-aa-1").is_null());
        let node = bench.node("n0");
        let keys = node["metadata"]["annotations"]
            .as_object()
            .unwrap()
            .keys()
            .filter(|key| key.ends_with("_r") && !key.ends_with("x_r"));
        assert_eq!(keys.cloned().collect::<Vec<_>>(), ["nodeState_r", "note_r", "version_r"].map(|key| kind.key(key)));
        assert!(
            condition(&node, &kind.key("r/NotReady")).is_null()
                && !condition(&node, &kind.key("x_r/NotReady")).is_null()
        );
        assert_eq!(bench.sim.list(&own("Rollout", "rollouts")).len(), 1);
        assert_eq!(bench.sim.list(&own("ShardReport", "shardreports")).len(), 3);
    }
}

#[test]
fn malformed_state_stops_only_its_node_and_is_never_overwritten() {
    let mut bench = Bench::new(SKYHOOK, 2);
    bench
        .apply("packages: {aa: {}}")
        .annotate("n0", "nodeState_r", Some("{oops"))
        .finish("n0 aa:apply")
        .run_except("n0");
    assert_eq!(
        (bench.annotation("n0", "nodeState_r").unwrap(), bench.node_status("n1")),
        ("{oops".into(), "complete".into())
    );
    assert_eq!(
        bench.condition("NodeStateMalformed")["message"],
        "nodeState annotation cannot be parsed on 1 node(s): n0"
    );
    assert_eq!(bench.annotate("n0", "nodeState_r", None).run().status(), "complete");
}

#[test]
fn preflight_state_is_refused_by_name() {
    let mut bench = Bench::new(NODEWRIGHT, 1);
    let state = r#"{"aa|1":{"name":"aa","version":"1","image":"i","stage":"preflight","state":"complete"}}"#;
    bench.annotate("n0", "nodeState_r", Some(state)).apply("packages: {aa: {}}");
    assert!(text(&bench.condition("NodeStateRefused")["message"]).contains("preflight"));
    assert_eq!((bench.annotation("n0", "nodeState_r").unwrap(), bench.running().len()), (state.into(), 0));
}

#[test]
fn the_entry_is_saved_before_the_pod_and_a_stale_result_is_discarded() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench
        .sim
        .intercept(|write| if write.resource().kind == "Node" { Fate::Refuse(500, "down".into()) } else { Fate::Land });
    assert_eq!(bench.apply("packages: {aa: {}}").sim.list(&pods()).len(), 0);
    bench.sim.intercept(|_| Fate::Land);
    let stale = bench.wait(30).finish("n0 aa:apply").pod("n0 aa:config");
    bench.succeed(&stale);
    assert_eq!(bench.annotate("n0", "nodeState_r", None).entries("n0"), ["aa|1 apply/in_progress"]);
}

#[test]
fn a_write_from_a_stale_view_loses_no_entry() {
    let mut bench = Bench::new(SKYHOOK, 1);
    let pod = bench.apply("packages: {aa: {}}").pod("n0 aa:apply");
    bench.sim.intercept(|write| if write.resource().kind == "Node" { Fate::Delay } else { Fate::Land });
    bench.succeed(&pod);
    bench.settle();
    let other = r#"{"zz|1":{"name":"zz","version":"1","image":"i","stage":"config","state":"complete"},"#;
    let state = bench.annotation("n0", "nodeState_r").unwrap().replacen('{', other, 1);
    bench.annotate("n0", "nodeState_r", Some(&state)).sim.intercept(|_| Fate::Land);
    assert!(bench.sim.land());
    assert_eq!(bench.wait(30).entries("n0"), ["aa|1 config/in_progress", "zz|1 config/complete"]);
}

#[test]
fn only_a_real_edit_makes_a_pod_stale() {
    let mut bench = Bench::new(SKYHOOK, 1);
    let mut pod = bench
        .apply("packages: {aa: {env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]}}")
        .pod("n0 aa:apply");
    pod["spec"]["initContainers"][1]["env"][0]["valueFrom"]["fieldRef"]["apiVersion"] = json!("v1");
    bench.sim.put(&pod);
    assert_eq!(bench.apply("priority: 3").pod("n0 aa:apply")["metadata"]["uid"], pod["metadata"]["uid"]);
    assert_ne!(bench.apply("packages: {aa: {env: []}}").pod("n0 aa:apply")["metadata"]["uid"], pod["metadata"]["uid"]);
}

#[test]
fn a_retry_keeps_its_resource_id_and_directory_and_a_new_interrupt_does_not() {
    let mut bench = Bench::new(SKYHOOK, 1);
    let first = bench.apply(REBOOTING).run_except("interrupt").pod("n0 aa:interrupt");
    bench.apply("priority: 3").sim.delete(&pods(), &id(&first));
    let retry = bench.settle().pod("n0 aa:interrupt");
    assert_eq!(retry["spec"]["initContainers"], first["spec"]["initContainers"]);
    let mut ids = vec![variable(&first, "SKYHOOK_RESOURCE_ID").to_owned()];
    for _ in 0..2 {
        let pod = bench.run().annotate("n0", "nodeState_r", None).run_except("interrupt").pod("n0 aa:interrupt");
        assert!(!ids.iter().any(|id| id == variable(&pod, "SKYHOOK_RESOURCE_ID")), "{ids:?}");
        ids.push(variable(&pod, "SKYHOOK_RESOURCE_ID").into());
    }
    assert!(ids.iter().all(|id| id.matches('_').count() == 2));
}

#[test]
fn reapply_on_reboot_starts_over_with_the_same_resource_id() {
    let mut bench = Bench::with(SKYHOOK, 1, |settings| settings.reapply_on_reboot = true);
    let first = bench.apply(REBOOTING).run_except("interrupt").pod("n0 aa:interrupt");
    bench.patch_node("n0", json!({"status": {"nodeInfo": {"bootID": "boot-1"}}}));
    assert_eq!((bench.running(), bench.is_cordoned("n0")), (vec!["n0 aa:apply".into()], true));
    let second = bench.run_except("interrupt").pod("n0 aa:interrupt");
    assert_eq!(variable(&second, "SKYHOOK_RESOURCE_ID"), variable(&first, "SKYHOOK_RESOURCE_ID"));
    assert!(bench.events().contains(&"Normal Reboot Node".into()));

    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply(REBOOTING).run().patch_node("n0", json!({"status": {"nodeInfo": {"bootID": "boot-1"}}}));
    assert_eq!((bench.running().len(), &bench.object("r")["status"]["nodeBootIds"]["n0"]), (0, &json!("boot-1")));
}
