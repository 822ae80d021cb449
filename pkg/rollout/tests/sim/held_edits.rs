//! A package's ConfigMap survives meddling while an edit of it is held.

use serde_json::{Value, json};
use shoal_runtime::{ObjectId, ShardId};

use crate::bench::*;

const SPEC: &str = "packages: {aa: {configMap: {boot: one, note: one}, configInterrupts: {boot: {type: reboot}}}}";
const HARMLESS_EDIT: &str = "packages: {aa: {configMap: {note: two}}}";

fn config() -> ObjectId {
    ObjectId::namespaced("skyhook", "r-aa-1")
}

/// The last edit called for a reboot. `n0` has finished it, and the new `n1` is still at work.
fn unfinished() -> Bench {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply(SPEC).run().apply("packages: {aa: {configMap: {boot: two}}}").run().history("n0");
    bench.sim.put(node("n1"));
    bench.settle();
    bench
}

fn fail_over(bench: &mut Bench) {
    for shard in 0..3 {
        bench.sim.failover(ShardId(shard));
    }
}

fn package_config_maps(bench: &Bench) -> Vec<Value> {
    bench.sim.list(&config_maps()).into_iter().filter(|config| config["data"]["note"].is_string()).collect()
}

fn assert_still_held_and_then_released(bench: &mut Bench) {
    assert_eq!(bench.wait(6).config_map("r-aa-1")["data"], json!({"boot": "two", "note": "one"}));
    assert_eq!(bench.condition("ConfigUpdateHeld")["status"], "True");
    assert_eq!(bench.running(), ["n1 aa:apply"]);

    assert_eq!(bench.run().history("n0"), ["aa:config"], "only `note` changed, so there is no reboot");
    assert_eq!(bench.config_map("r-aa-1")["data"], json!({"boot": "two", "note": "two"}));
    assert_eq!(bench.object("r")["status"]["configUpdates"], json!({"aa": ["note"]}));
    assert_eq!(package_config_maps(bench).len(), 1, "no copy is left");
}

#[test]
fn a_deleted_config_map_is_restored_even_by_a_new_coordinator() {
    let mut bench = unfinished();
    bench.apply(HARMLESS_EDIT);
    bench.sim.delete(&config_maps(), &config());
    fail_over(&mut bench);
    assert_still_held_and_then_released(&mut bench);
}

#[test]
fn it_is_restored_when_its_copy_goes_too() {
    let mut bench = unfinished();
    for config in package_config_maps(bench.apply(HARMLESS_EDIT)) {
        bench.sim.delete(&config_maps(), &id(&config));
    }
    assert_still_held_and_then_released(&mut bench);
}

#[test]
fn it_is_restored_when_it_goes_in_the_moment_of_the_edit() {
    let mut bench = unfinished();
    bench.put("r", HARMLESS_EDIT);
    bench.sim.delete(&config_maps(), &config());
    assert_still_held_and_then_released(&mut bench);
}

#[test]
fn it_is_restored_after_a_pause() {
    let mut bench = unfinished();
    bench.switch("pause", true).apply(HARMLESS_EDIT);
    bench.sim.delete(&config_maps(), &config());
    fail_over(&mut bench);
    bench.settle().switch("pause", false);
    assert_still_held_and_then_released(&mut bench);
}

#[test]
fn an_edit_by_hand_is_undone_and_releases_nothing() {
    let mut bench = unfinished();
    bench.apply(HARMLESS_EDIT);
    bench.sim.patch(&config_maps(), &config(), &json!({"data": {"boot": "meddled", "more": "x"}}));
    assert_still_held_and_then_released(&mut bench);
}

#[test]
fn the_copy_goes_when_the_edit_is_taken_back_or_the_rollout_is_deleted() {
    let mut bench = unfinished();
    assert_eq!(package_config_maps(bench.apply(HARMLESS_EDIT)).len(), 2);
    assert_eq!(package_config_maps(bench.apply("packages: {aa: {configMap: {note: one}}}")).len(), 1);
    assert_eq!(package_config_maps(bench.apply(HARMLESS_EDIT).delete("r").run()).len(), 0);
}

#[test]
fn a_rollout_whose_config_map_would_have_the_same_name_leaves_the_copy_alone() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply("packages: {aa-bb: {configMap: {note: one}}}").apply("packages: {aa-bb: {configMap: {note: two}}}");
    let copy = bench.config_map("r-aa-bb-1.before-edit");
    assert_eq!(copy["data"]["note"], "one");

    bench.apply_to("r-aa", "packages: {bb: {configMap: {note: one}}}").wait(10);
    assert_eq!(bench.config_map("r-aa-bb-1.before-edit"), copy);
}
