//! A world pass: every node gets the annotation `profile` from the ConfigMap that its `pool` label names.

use serde_json::json;
use shoal_runtime::{
    Config, Input, ObjectId, Replica, World,
    k8s_openapi::api::core::v1::{ConfigMap, Node},
    kube::{self, ResourceExt},
};

/// All that is cached of a node. A change to anything else wakes nothing.
#[derive(PartialEq)]
struct Tuning {
    pool: Option<String>,
    profile: Option<String>,
}

fn tuning(node: Node) -> Tuning {
    Tuning { pool: node.labels().get("pool").cloned(), profile: node.annotations().get("profile").cloned() }
}

fn profile(pool: ConfigMap) -> Option<String> {
    pool.data?.remove("profile")
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut world = World::new("nodes");
    let profiles = world.input(Input::broadcast().namespace("default").project(profile));
    let nodes = world.input(Input::labelled().project(tuning).filter(|node| node.pool.is_some()));
    world.plan(move |view, plan| {
        for node in view.iter(&nodes) {
            let Some(pool) = &node.pool else { continue };
            let Some(wanted) = view.get(&profiles, &ObjectId::namespaced("default", pool)).found() else { continue };
            if *wanted != node.profile {
                plan.push(node.patch(json!({"metadata": {"annotations": {"profile": *wanted}}})));
            }
        }
    });

    let replica = Replica::new(kube::Config::infer().await?, "tuner", Config::default())?;
    replica.leave_on_signal()?;
    Ok(replica.run(world).await?)
}
