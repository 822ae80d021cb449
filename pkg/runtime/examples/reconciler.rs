//! A kube-rs reconciler, sharded: every ConfigMap labelled `mirror` gets a Secret with its data.
//! Start as many as you like, with the usual kubeconfig.

use std::{sync::Arc, time::Duration};

use shoal_runtime::{
    Config, Replica,
    k8s_openapi::api::core::v1::{ConfigMap, Secret},
    kube::{
        self, Api, Client, Resource, ResourceExt,
        api::{Patch, PatchParams},
        runtime::{controller::Action, watcher},
    },
};

async fn reconcile(source: Arc<ConfigMap>, client: Arc<Client>) -> kube::Result<Action> {
    let mut mirror = Secret { string_data: source.data.clone(), ..Secret::default() };
    mirror.metadata.name = source.metadata.name.clone();
    mirror.metadata.owner_references = Some(source.controller_owner_ref(&()).into_iter().collect());
    let secrets = Api::<Secret>::default_namespaced(Client::clone(&client));
    secrets.patch(&source.name_any(), &PatchParams::apply("mirror"), &Patch::Apply(mirror)).await?;
    Ok(Action::await_change())
}

fn error_policy(_: Arc<ConfigMap>, _: &kube::Error, _: Arc<Client>) -> Action {
    Action::requeue(Duration::from_secs(5))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let replica = Replica::new(kube::Config::infer().await?, "mirror", Config::default())?;
    replica.leave_on_signal()?;
    replica
        .controller(Api::<ConfigMap>::default_namespaced(replica.client()), watcher::Config::default().labels("mirror"))
        .owns(Api::<Secret>::default_namespaced(replica.client()), watcher::Config::default())
        .run(reconcile, error_policy, |term| Arc::new(term.client()))
        .await?;
    Ok(())
}
