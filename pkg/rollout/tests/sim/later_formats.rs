//! What a later release stored: new fields are kept, and a new version stops one object.

use std::time::Duration;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use shoal_runtime::{ObjectId, Ring, ShardId, kube::api::ApiResource};

use crate::bench::*;

const ONE_AT_A_TIME: &str = "{interruptionBudget: {count: 1}, packages: {aa: {configMap: {f: one}}}}";

/// One stored object.
struct Place {
    resource: ApiResource,
    id: ObjectId,
}

impl Place {
    fn ledger() -> Self {
        Self { resource: own("Rollout", "rollouts"), id: ObjectId::namespaced("skyhook", "r") }
    }

    fn report(shard: ShardId) -> Self {
        Self {
            resource: own("ShardReport", "shardreports"),
            id: ObjectId::namespaced("skyhook", &format!("r.{shard}")),
        }
    }

    fn config_map() -> Self {
        Self { resource: config_maps(), id: ObjectId::namespaced("skyhook", "r-aa-1") }
    }

    fn limit() -> Self {
        Self { resource: own("DisruptionLimit", "disruptionlimits"), id: ObjectId::cluster("few") }
    }

    fn get(&self, bench: &Bench) -> Value {
        bench.sim.get(&self.resource, &self.id).unwrap_or_default()
    }

    fn patch(&self, bench: &mut Bench, patch: Value) {
        bench.sim.patch(&self.resource, &self.id, &patch);
    }

    /// Changes a ledger or report as a replica would, with a seal that fits.
    fn reseal(&self, bench: &mut Bench, patch: Value) {
        let mut object = self.get(bench);
        let spec = &mut object["spec"];
        json_patch::merge(spec, &patch);
        spec.as_object_mut().unwrap().remove("seal");
        spec.sort_all_objects();
        spec["seal"] = hex::encode(&Sha256::digest(spec.to_string())[..8]).into();
        bench.sim.put(object);
    }
}

fn shard_of(key: &str) -> ShardId {
    Ring::new(3.try_into().unwrap()).shard_of(key)
}

fn add_limit(bench: &mut Bench, spec: Value) {
    let metadata = json!({"name": "few"});
    bench.sim.put(
        json!({"apiVersion": "shoal.dev/v1alpha1", "kind": "DisruptionLimit", "metadata": metadata, "spec": spec}),
    );
}

#[test]
fn what_is_written_says_its_version() {
    let mut bench = Bench::new(SKYHOOK, 1);
    add_limit(&mut bench, json!({"maxNodes": 1}));
    bench.apply(ONE_AT_A_TIME).apply(REBOOTING);

    assert_eq!(Place::ledger().get(&bench)["spec"]["formatVersion"], 1);
    assert_eq!(Place::report(ShardId(0)).get(&bench)["spec"]["formatVersion"], 1);
    assert_eq!(Place::limit().get(&bench)["status"]["formatVersion"], 1);
    assert_eq!(Place::config_map().get(&bench)["metadata"]["annotations"]["shoal.dev/format-version"], "1");
}

#[test]
fn new_fields_of_a_ledger_and_a_config_map_outlive_a_whole_rollout() {
    let mut bench = Bench::new(SKYHOOK, 3);
    bench.policy("default: {budget: {count: 1}, strategy: {fixed: {}}}");
    bench.apply("{deploymentPolicy: p, packages: {aa: {configMap: {f: one}}}}");
    let uid = Place::ledger().get(&bench)["metadata"]["uid"].clone();
    let compartments = json!({"__default__": {"later": 2, "state": {"later": 3}}});
    Place::ledger()
        .reseal(&mut bench, json!({"later": 1, "compartments": compartments, "packages": {"aa": {"later": 4}}}));
    Place::config_map().patch(&mut bench, json!({"metadata": {"annotations": {"shoal.dev/later": "5"}}}));

    assert_eq!(bench.run().apply("packages: {aa: {configMap: {f: two}}}").run().status(), "complete");

    let ledger = Place::ledger().get(&bench);
    assert_eq!(ledger["metadata"]["uid"], uid);
    let holders = ["", "/compartments/__default__", "/compartments/__default__/state", "/packages/aa"];
    let kept = holders.map(|holder| ledger.pointer(&format!("/spec{holder}/later")).cloned());
    assert_eq!(json!(kept), json!([1, 2, 3, 4]));
    assert_eq!(Place::config_map().get(&bench)["metadata"]["annotations"]["shoal.dev/later"], "5");
}

#[test]
fn a_newer_object_stops_its_rollout_alone_and_is_never_touched() {
    let newer_spec = json!({"spec": {"formatVersion": 2, "tickets": "reshaped", "nodes": "reshaped"}});
    let newer_config = json!({"metadata": {"annotations": {"shoal.dev/format-version": "2"}}, "data": {"f": "other"}});
    for (place, patch) in [
        (Place::ledger(), newer_spec.clone()),
        (Place::report(shard_of("n0")), newer_spec),
        (Place::config_map(), newer_config),
    ] {
        let what = place.resource.kind.clone();
        let mut bench = Bench::new(SKYHOOK, 3);
        bench.apply(ONE_AT_A_TIME);
        let readable = place.get(&bench);
        place.patch(&mut bench, patch);
        let newer = place.get(&bench);

        bench.apply_to("first", "{priority: 1, packages: {zz: {}}}").run_except("aa:");
        // Where the node at work may finish, that must free no place.
        for _stage in ["apply", "config"] {
            for pod in bench.pods() {
                bench.succeed(&pod);
            }
            bench.wait(30);
        }
        let condition = bench.condition("NewerFormat");
        assert!(text(&condition["message"]).starts_with(&format!("{what} {}", place.id)), "{what}: {condition}");
        assert_eq!(bench.status(), "blocked", "{what}");
        assert_eq!(bench.history("n1"), ["zz:apply", "zz:config"], "{what}");
        assert_eq!(place.get(&bench), newer, "{what}");

        bench.sim.put(readable);
        assert_eq!(bench.wait(6).run().status(), "complete", "{what}");
        assert_eq!(bench.condition("NewerFormat"), Value::Null, "{what}");
    }
}

#[test]
fn a_newer_ledger_outlives_its_rollout() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply(ONE_AT_A_TIME).run();
    Place::ledger().patch(&mut bench, json!({"spec": {"formatVersion": 2}}));

    assert!(bench.delete("r").object("r").is_object(), "the finalizer stays");
    assert!(bench.patch("r", json!({"metadata": {"finalizers": null}})).delete("r").object("r").is_null());
    assert_eq!(Place::ledger().get(&bench)["spec"]["formatVersion"], 2);
}

#[test]
fn a_sealed_ledger_that_cannot_be_decoded_is_not_damage_but_one_edited_by_hand_is() {
    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply(ONE_AT_A_TIME);
    Place::ledger().reseal(&mut bench, json!({"size": "Vast"}));
    assert_eq!(Place::ledger().get(bench.wait(6))["spec"]["size"], "Vast");
    assert_eq!(bench.condition("NewerFormat")["status"], "True");

    Place::ledger().patch(&mut bench, json!({"spec": {"lastTicket": 99}}));
    assert_eq!(bench.wait(6).run().status(), "complete");
}

#[test]
fn a_report_with_an_unknown_flag_is_read_but_lets_nothing_through() {
    // With one node it is completion that must wait, and with two, admission.
    for count in [1, 2] {
        let mut bench = Bench::new(SKYHOOK, count);
        bench.apply(ONE_AT_A_TIME);
        let busy = ["n0", "n1", "rollout/r"].map(shard_of);
        let idle = (0..3).map(ShardId).find(|shard| !busy.contains(shard)).unwrap();
        // As if a later replica owned this shard: this one must not write its report again.
        bench.sim.lag(idle, true);
        Place::report(idle).reseal(&mut bench, json!({"flags": {"Unwell": {"count": 1, "names": ["x"]}}}));

        bench.run();
        assert_eq!(bench.history("n0"), ["aa:apply", "aa:config"]);
        assert_eq!(bench.history("n1"), NONE);
        assert_ne!(bench.status(), "complete");
        assert!(text(&bench.condition("NewerFormat")["message"]).contains("Unwell"), "{}", bench.object("r"));

        bench.sim.lag(idle, false);
        assert_eq!(bench.wait(40).run().status(), "complete");
    }
}

#[test]
fn new_fields_of_a_limit_are_kept() {
    let mut bench = Bench::new(SKYHOOK, 2);
    add_limit(&mut bench, json!({"maxNodes": 2}));
    bench.apply(REBOOTING);
    let mut holders = Place::limit().get(&bench)["status"]["holders"].clone();
    for holder in holders.as_array_mut().unwrap() {
        holder["later"] = json!(2);
    }
    Place::limit().patch(&mut bench, json!({"status": {"later": 1, "holders": holders}}));

    let status = &Place::limit().get(bench.run_except("n1"))["status"];
    assert_eq!(json!([status["disrupted"], status["later"], status["holders"][0]["later"]]), json!([1, 1, 2]));
}

#[test]
fn a_version_that_an_older_crd_prunes_is_not_written_again() {
    let mut bench = Bench::new(SKYHOOK, 1);
    add_limit(&mut bench, json!({"maxNodes": 1}));
    bench.apply(REBOOTING).wait(6);

    Place::limit().patch(&mut bench, json!({"status": {"formatVersion": null}}));
    assert_eq!(bench.sim.advance(Duration::from_secs(60)).writes().len(), 0);
}

#[test]
fn a_newer_limit_holds_the_nodes_that_it_covers_and_is_never_written() {
    let mut bench = Bench::new(SKYHOOK, 2);
    bench.patch_node("n1", json!({"metadata": {"labels": {"rack": "a"}}}));
    add_limit(&mut bench, json!({"maxNodes": 1, "nodeSelector": {"matchLabels": {"rack": "a"}}}));
    Place::limit().patch(&mut bench, json!({"status": {"formatVersion": 2, "holders": {"reshaped": true}}}));
    let newer = Place::limit().get(&bench);

    bench.apply(REBOOTING).run();
    assert_eq!(bench.node_status("n0"), "complete");
    assert!(!bench.is_cordoned("n1") && bench.history("n1").is_empty());
    assert!(text(&bench.condition("NewerFormat")["message"]).starts_with("DisruptionLimit few"));
    assert_eq!(Place::limit().get(&bench), newer);
}
