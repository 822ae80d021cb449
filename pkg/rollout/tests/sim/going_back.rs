//! Setting a package back to a version that it had before.

use serde_json::json;
use shoal_rollout::Kind;
use shoal_runtime::ObjectId;

use crate::bench::*;

const INSTALL: [&str; 4] = ["aa:apply", "aa:config", "aa:interrupt", "aa:post-interrupt"];

fn installed(kind: Kind, nodes: usize) -> Bench {
    let mut bench = Bench::new(kind, nodes);
    bench.apply("interruptionBudget: {count: 1}").apply(REBOOTING).run().ran.clear();
    bench
}

#[test]
fn a_version_that_the_host_had_before_is_applied_again() {
    let mut bench = installed(NODEWRIGHT, 1);
    bench.apply("packages: {aa: {version: '2'}}").run().ran.clear();
    assert_eq!(bench.apply("packages: {aa: {version: '1'}}").run().history("n0"), INSTALL);
    assert_eq!(bench.status(), "complete");
}

#[test]
fn reverting_an_upgrade_mends_the_nodes_that_it_touched_before_they_are_uncordoned() {
    for (kind, fails) in [(SKYHOOK, true), (NODEWRIGHT, true), (NODEWRIGHT, false)] {
        let mut bench = installed(kind, 2);
        bench.apply("packages: {aa: {version: '2'}}");
        if fails {
            bench.fail("n0 aa:upgrade");
        }

        bench.apply("packages: {aa: {version: '1'}}");
        assert_eq!(bench.running(), ["n0 aa:apply"]);
        assert!(bench.is_cordoned("n0"));
        assert_eq!(bench.run().status(), "complete");
        assert_eq!(bench.history("n0"), INSTALL);
        assert_eq!(bench.history("n1"), NONE);
        for node in ["n0", "n1"] {
            assert_eq!(bench.entries(node), ["aa|1 post-interrupt/complete"]);
        }
    }
}

#[test]
fn an_upgrade_that_another_operator_began_counts_too() {
    let mut bench = installed(NODEWRIGHT, 1);
    bench.apply("packages: {aa: {version: '2'}}");
    let record = text(&bench.node("n0")["metadata"]["annotations"]["shoal.dev/rollout_r"]).to_owned();
    let of_release_1 = record.replace(r#","upgrading":"2""#, "");
    assert_ne!(of_release_1, record);
    bench.patch_node("n0", json!({"metadata": {"annotations": {"shoal.dev/rollout_r": of_release_1}}}));
    assert_eq!(bench.apply("packages: {aa: {version: '1'}}").run().history("n0"), INSTALL);
}

#[test]
fn reverting_a_version_whose_image_never_came_runs_nothing() {
    let mut bench = installed(NODEWRIGHT, 1);
    let pod = bench.apply("packages: {aa: {version: '22'}}").pod("n0 aa:upgrade");
    let copy = json!({"name": "aa-init", "state": {"waiting": {"reason": "ImagePullBackOff"}}});
    bench.sim.patch(&pods(), &id(&pod), &json!({"status": {"phase": "Pending", "initContainerStatuses": [copy]}}));

    assert_eq!(bench.settle().apply("packages: {aa: {version: '1'}}").run().status(), "complete");
    assert_eq!(bench.history("n0"), NONE);
    assert!(!bench.is_cordoned("n0"));
}

#[test]
fn what_another_operator_finished_or_gave_up_long_ago_runs_nothing() {
    let entry = |version: &str, stage: &str, state: &str| json!({"name": "aa", "version": version, "stage": stage, "state": state});
    let upgraded = json!({"aa|2": entry("2", "post-interrupt", "complete")});
    let gave_up = json!({"aa|1": entry("1", "post-interrupt", "complete"), "aa|2": entry("2", "upgrade", "erroring")});
    for (version, entries) in [("2", upgraded), ("1", gave_up)] {
        let mut bench = installed(NODEWRIGHT, 1);
        let state = json!({"metadata": {"annotations": {NODEWRIGHT.key("nodeState_r"): entries.to_string()}}});
        bench.sim.patch(&nodes(), &ObjectId::cluster("n0"), &state);
        bench.apply(&format!("packages: {{aa: {{version: '{version}'}}}}"));
        assert_eq!(bench.run().history("n0"), NONE, "{version}");
        assert_eq!(bench.status(), "complete");
    }
}
