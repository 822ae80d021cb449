//! Edits and accidents that must cause no extra reboot, skip no stage, and hang nothing.

use serde_json::json;
use shoal_runtime::Fate;

use crate::bench::*;

const GUARDED: &str = "packages: {aa: {interrupt: {type: reboot}, uninstall: {enabled: true}, configMap: {f: two}}}";

/// Two nodes that a config update has left at `config/complete`, with no interrupt owed.
fn updated() -> Bench {
    let mut bench = Bench::new(SKYHOOK, 2);
    bench.apply("interruptionBudget: {count: 1}").apply(&GUARDED.replace("two", "one")).run();
    bench.apply(GUARDED).run();
    bench.ran.clear();
    bench
}

#[test]
fn losing_the_keys_of_a_config_update_reboots_nothing() {
    let unguarded = GUARDED.replace("true", "false");
    let edits: [&dyn Fn(&mut Bench) -> &mut Bench; 3] = [
        &|bench| bench.apply("packages: {aa: null}").apply(GUARDED),
        &|bench| bench.apply(&unguarded).apply("packages: {aa: null}").apply(&unguarded),
        &|bench| bench.apply(&unguarded).delete("r").apply(&unguarded),
    ];
    for edit in edits {
        let mut bench = updated();
        edit(&mut bench);
        assert_eq!((bench.run().ran.len(), bench.status()), (0, "complete".into()));
    }
}

#[test]
fn a_refused_removal_changes_nothing_on_nodes_and_holds_a_deletion() {
    let mut bench = updated();
    bench
        .apply("packages: {aa: {uninstall: {apply: true}}}")
        .apply("packages: {aa: null}")
        .finish("n0 aa:uninstall")
        .delete("r");
    assert_eq!(
        (bench.is_cordoned("n0"), &bench.condition("DeletionBlocked")["reason"]),
        (true, &json!("UninstallRequired"))
    );
    assert_eq!(bench.apply(GUARDED).run().history("n0").last().unwrap(), "aa:uninstall-interrupt");
    assert!(bench.object("r").is_null());
}

#[test]
fn a_merged_uninstall_interrupt_runs_once_whatever_versions_a_node_has() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench
        .apply(REBOOTING)
        .apply("packages: {bb: {version: '2', interrupt: {type: reboot}}}")
        .run()
        .apply("packages: {bb: {version: '1'}}")
        .run()
        .history("n0");
    bench.apply(
        "packages: {aa: {uninstall: {enabled: true, apply: true}}, bb: {uninstall: {enabled: true, apply: true}}}",
    );
    assert_eq!(bench.run().history("n0"), ["aa:uninstall", "bb:uninstall", "aa:uninstall-interrupt"]);
}

#[test]
fn a_fix_for_a_failing_post_interrupt_runs_it_again_without_a_reboot() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply(&GUARDED.replace("two", "broken")).run_except("post").fail("n0 aa:post-interrupt").history("n0");
    assert_eq!(bench.apply(GUARDED).run().history("n0"), ["aa:config", "aa:post-interrupt"]);
}

#[test]
fn a_failing_install_does_not_bring_back_an_old_updates_reboot() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply("packages: {aa: {configMap: {boot: one, note: one}, configInterrupts: {boot: {type: reboot}}}}").run();
    bench.apply("packages: {aa: {configMap: {boot: two}}}").run().history("n0");
    bench.sim.put(node("n1"));
    assert_eq!(
        bench.settle().fail("n1 aa:apply").apply("packages: {aa: {configMap: {note: two}}}").run().history("n0"),
        ["aa:config"]
    );
}

#[test]
fn an_edit_during_a_reapplied_reboot_keeps_its_resource_id() {
    let mut bench = Bench::with(SKYHOOK, 1, |settings| settings.reapply_on_reboot = true);
    let first = bench.apply(REBOOTING).run_except("interrupt").pod("n0 aa:interrupt");
    bench.apply("priority: 3").patch_node("n0", json!({"status": {"nodeInfo": {"bootID": "boot-1"}}}));
    let second = bench.run_except("interrupt").pod("n0 aa:interrupt");
    assert_eq!(variable(&second, "SKYHOOK_RESOURCE_ID"), variable(&first, "SKYHOOK_RESOURCE_ID"));
}

#[test]
fn a_result_survives_state_that_is_unreadable_for_a_while() {
    let mut bench = Bench::new(SKYHOOK, 1);
    let state = bench.apply("packages: {aa: {}}").annotation("n0", "nodeState_r");
    bench.annotate("n0", "nodeState_r", Some("{")).finish("n0 aa:apply");
    bench.annotate("n0", "nodeState_r", state.as_deref());
    assert_eq!(bench.running(), ["n0 aa:config"]);
}

#[test]
fn an_unbound_pod_is_deleted_when_the_spec_turns_invalid() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.sim.intercept(|write| if write.subresource() == Some("binding") { Fate::Delay } else { Fate::Land });
    assert_eq!(bench.apply("packages: {aa: {}}").sim.list(&pods()).len(), 1);
    bench.apply("misspelt: true").wait(30).sim.land();
    assert_eq!(bench.sim.list(&pods()).len(), 0);
}

#[test]
fn one_rollouts_refused_pods_do_not_hold_anothers_deletion() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply("packages: {aa: {}}").run();
    bench
        .sim
        .intercept(|write| if write.resource().kind == "Pod" { Fate::Refuse(403, "quota".into()) } else { Fate::Land });
    assert!(bench.apply_to("s", "packages: {bb: {}}").delete("r").wait(60).object("r").is_null());
}

#[test]
fn the_longest_name_makes_valid_keys() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.workload("bare", "n0", "{}");
    let node = bench.apply_to(&"x".repeat(53), &format!("{{drainConfig: {{force: false}}, {REBOOTING}}}")).node("n0");
    let names: Vec<_> =
        node["metadata"]["annotations"].as_object().unwrap().keys().map(|key| key.split_once('/').unwrap().1).collect();
    assert!(
        names.iter().any(|name| name.starts_with("drainBlocked_")) && names.iter().all(|name| name.len() <= 63),
        "{names:?}"
    );
}

#[test]
fn a_package_may_be_dropped_during_the_last_pod_of_its_uninstall() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply(GUARDED).run().apply("packages: {aa: {uninstall: {apply: true}}}").finish("n0 aa:uninstall");
    bench.apply("packages: {aa: null}").run();
    assert_eq!((bench.status(), bench.entries("n0").len(), bench.is_cordoned("n0")), ("complete".into(), 0, false));
}

#[test]
fn a_reapplied_reboot_is_carried_by_the_same_package_and_only_once() {
    let mut bench = Bench::with(SKYHOOK, 1, |settings| settings.reapply_on_reboot = true);
    bench.apply(REBOOTING).apply("packages: {bb: {configMap: {f: one}, configInterrupts: {f: {type: reboot}}}}").run();
    let id = |bench: &mut Bench| {
        variable(&bench.run_except("interrupt").pod("n0 bb:interrupt"), "SKYHOOK_RESOURCE_ID").to_owned()
    };
    let first = id(bench.apply("packages: {bb: {configMap: {f: two}}}"));
    assert_eq!(id(bench.patch_node("n0", json!({"status": {"nodeInfo": {"bootID": "boot-1"}}}))), first);
    assert_ne!(id(bench.run().apply("packages: {bb: {configMap: {f: three}}}")), first);
}
