//! A node-local world: prints the pods of the node in `NODE_NAME` whenever they change.

use shoal_runtime::{Config, Input, Replica, World, k8s_openapi::api::core::v1::Pod, kube};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let node = std::env::var("NODE_NAME").unwrap_or_default().parse()?;
    let mut world = World::new("pods");
    let pods = world.input(Input::node_local(&node).project(|_: Pod| ()));
    let print = world.effect(async |names: Vec<String>| println!("{}", names.join(" ")));
    world.plan(move |view, plan| {
        // The targeted pass that follows an effect only brings its result.
        if view.targets().is_none() {
            plan.subject("list").perform(print, view.iter(&pods).map(|pod| pod.id().to_string()).collect());
        }
    });
    let replica = Replica::new(kube::Config::infer().await?, "census", Config::default())?;
    replica.leave_on_signal()?;
    Ok(replica.run_local(world).await?)
}
