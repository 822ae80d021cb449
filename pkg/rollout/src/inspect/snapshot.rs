//! Reads the parts of a cluster that the planners look at.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, ListParams},
};
use serde_json::{Value, json};

use super::{Error, failed};
use crate::{
    api::{
        own::{ledger, limit},
        peer::kind::Kind,
    },
    observe::inputs::package_config_selector,
};

const PAGE: u32 = 500;

/// Every object that matches, without its bulkiest fields. A kind that is not installed has none.
pub(super) async fn list(
    client: &Client,
    resource: &ApiResource,
    namespace: Option<&str>,
    params: ListParams,
) -> Result<Vec<Value>, Error> {
    let all = || Api::<DynamicObject>::all_with(client.clone(), resource);
    let api = namespace.map_or_else(all, |namespace| Api::namespaced_with(client.clone(), namespace, resource));
    let (mut objects, mut params) = (Vec::new(), params.limit(PAGE));
    loop {
        let page = match api.list(&params).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => return Ok(objects),
            page => page.map_err(failed(format!("list {}", resource.plural)))?,
        };
        objects.extend(page.items.into_iter().map(|object| slim(resource, object)));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(objects);
        }
    }
}

fn slim(resource: &ApiResource, mut object: DynamicObject) -> Value {
    object.metadata.managed_fields = None;
    // Nothing in a rehearsal would remove a pod's.
    object.metadata.finalizers.take_if(|_| resource.kind == "Pod");
    let is_package = crate::api::peer::kind::either(&object.metadata.labels, "package").is_some();
    let mut value = json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": object.metadata});
    let mut keep = |pointer: &str| object.data.pointer_mut(pointer).map(Value::take);
    let rest = match resource.kind.as_str() {
        "Node" => {
            let conditions = keep("/status/conditions").and_then(|all| serde_json::from_value::<Vec<Value>>(all).ok());
            let own = conditions
                .into_iter()
                .flatten()
                .filter(|one| Kind::split(crate::inspect::text(&one["type"])).is_some());
            let status =
                json!({"conditions": own.collect::<Value>(), "nodeInfo": {"bootID": keep("/status/nodeInfo/bootID")}});
            json!({"spec": keep("/spec"), "status": status})
        }
        "Pod" if !is_package => {
            let volumes = keep("/spec/volumes").and_then(|all| serde_json::from_value::<Vec<Value>>(all).ok());
            let scratch: Value = volumes.into_iter().flatten().filter(|one| !one["emptyDir"].is_null()).collect();
            let spec = json!({"nodeName": keep("/spec/nodeName"), "tolerations": keep("/spec/tolerations"), "volumes": scratch});
            let conditions = keep("/status/conditions").and_then(|all| serde_json::from_value::<Vec<Value>>(all).ok());
            let ready: Value = conditions.into_iter().flatten().filter(|one| one["type"] == "Ready").collect();
            json!({"spec": spec, "status": {"phase": keep("/status/phase"), "conditions": ready}})
        }
        _ => object.data,
    };
    json_patch::merge(&mut value, &rest);
    value
}

/// What every shard sees: rollouts, policies, limits, ledgers and package ConfigMaps.
pub(super) async fn shared(client: &Client, namespace: &str) -> Result<Vec<Value>, Error> {
    let everywhere = Kind::ALL.into_iter().flat_map(|kind| [kind.resource(), kind.policy_resource()]);
    let everywhere = everywhere.chain([limit::resource()]).map(|resource| (resource, None, ListParams::default()));
    let own = [
        (ledger::resource(), Some(namespace), ListParams::default()),
        (
            ApiResource::erase::<ConfigMap>(&()),
            Some(namespace),
            ListParams::default().labels(&package_config_selector()),
        ),
    ];
    let lists = everywhere
        .chain(own)
        .map(async |(resource, namespace, params)| list(client, &resource, namespace, params).await);
    Ok(futures::future::try_join_all(lists).await?.concat())
}
