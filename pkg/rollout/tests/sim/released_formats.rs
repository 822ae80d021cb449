//! Replicas of release 1 and of today share a ring, so they must agree on what a report describes.

use std::{collections::BTreeMap, fs, path::Path, time::Duration};

use serde_json::Value;
use shoal_rollout::{Settings, world};
use shoal_runtime::Sim;

use crate::bench::{name, own};

fn stored(collection: &str) -> Vec<Value> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/release/v1/mid-rollout");
    serde_json::from_str(&fs::read_to_string(directory.join(format!("{collection}.json"))).unwrap()).unwrap()
}

/// By report, one field of its spec.
fn field<'a>(reports: &'a [Value], field: &str) -> BTreeMap<&'a str, &'a Value> {
    reports.iter().map(|report| (name(report), &report["spec"][field])).collect()
}

#[test]
fn todays_shards_arrive_at_the_basis_that_the_release_did() {
    let mut sim = Sim::sharded(world(Settings::default()), 4.try_into().unwrap());
    for collection in ["nodewrights", "skyhooks", "policies", "ledgers", "limits", "configmaps", "nodes", "pods"] {
        for object in stored(collection) {
            sim.put(object);
        }
    }
    sim.advance(Duration::from_secs(1));

    let today = sim.list(&own("ShardReport", "shardreports"));
    let released = stored("reports");
    assert_eq!(released.len(), 12);
    for name in ["basis", "seen", "nodes"] {
        assert_eq!(field(&today, name), field(&released, name), "{name}");
    }
}
