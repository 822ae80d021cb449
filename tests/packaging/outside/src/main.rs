//! A user's crate, written from the runtime's guide.
use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use shoal_runtime::kube::api::{Patch, PatchParams};
use shoal_runtime::kube::runtime::{controller::Action, watcher};
use shoal_runtime::kube::{self, Api, ResourceExt};
use shoal_runtime::{Config, Shards};

struct Context {
    maps: Api<ConfigMap>,
    host: String,
}

async fn reconcile(map: Arc<ConfigMap>, context: Arc<Context>) -> kube::Result<Action> {
    if map.annotations().get("greeted-by") != Some(&context.host) {
        // The version keeps a former owner's late write from replacing the new owner's.
        let patch = json!({"metadata": {
            "resourceVersion": map.resource_version(),
            "annotations": {"greeted-by": context.host},
        }});
        context.maps.patch(&map.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
    }
    Ok(Action::await_change())
}

fn error_policy(_: Arc<ConfigMap>, _: &kube::Error, _: Arc<Context>) -> Action {
    Action::requeue(Duration::from_secs(5))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let host = std::env::var("HOSTNAME").map_err(|error| format!("HOSTNAME: {error}"))?;
    let shards = Shards::new(kube::Config::infer().await?, "greeter", Config::default())?;
    shards.leave_on_signal()?;
    let maps = Api::<ConfigMap>::default_namespaced(shards.client());
    shards
        .controller(maps, watcher::Config::default().labels("greet"))
        .run(reconcile, error_policy, move |term| {
            Arc::new(Context { maps: Api::default_namespaced(term.client()), host: host.clone() })
        })
        .await?;
    Ok(())
}
