//! A world pass: every node gets the annotation `profile` from the ConfigMap that its `pool` label names.

use serde_json::json;
use shoal_runtime::{
    Config, Input, ObjectId, Replica, World,
    k8s_openapi::api::core::v1::{ConfigMap, Node},
    kube::{self, ResourceExt},
};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut world = World::new("nodes");
    let pools =
        world.input(Input::broadcast().namespace("default").project(|pool: ConfigMap| pool.data?.remove("profile")));
    let pool_and_profile =
        |node: Node| (node.labels().get("pool").cloned(), node.annotations().get("profile").cloned());
    let nodes = world.input(Input::labelled().project(pool_and_profile).filter(|(pool, _)| pool.is_some()));
    world.plan(move |view, plan| {
        for node in view.iter(&nodes) {
            let (Some(pool), profile) = node.value() else { continue };
            let wanted = view.get(&pools, &ObjectId::namespaced("default", pool)).found();
            if let Some(wanted) = wanted.filter(|wanted| wanted.value() != profile) {
                plan.push(node.patch(json!({"metadata": {"annotations": {"profile": wanted.value()}}})));
            }
        }
    });
    let replica = Replica::new(kube::Config::infer().await?, "tuner", Config::default())?;
    replica.leave_on_signal()?;
    Ok(replica.run(world).await?)
}
