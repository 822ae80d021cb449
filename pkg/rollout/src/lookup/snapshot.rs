//! Reads the parts of a cluster that the planners look at.

use futures::future::try_join_all;
use k8s_openapi::api::{
    apps::v1::ControllerRevision,
    batch::v1::Job,
    core::v1::{ConfigMap, Node, Pod},
};
use kube::{
    Client,
    api::{ApiResource, DynamicObject, ListParams},
};
use serde_json::{Value, json};

use crate::{
    api::{
        own::{ledger, ledger::OWNER_LABEL, limit, pull::PULL_LABEL, rollout_policy, window},
        peer::kind::{Kind, either},
    },
    lookup::{error::Error, json::items, list::list_with},
    observe::inputs::package_config_selector,
    syntax::names::object_name,
};

/// Every object that matches, without its bulkiest fields. A kind that is not installed has none.
pub(crate) async fn list(
    client: &Client,
    resource: &ApiResource,
    namespace: Option<&str>,
    params: ListParams,
) -> Result<Vec<Value>, Error> {
    list_with(client, resource, namespace, params, |object| slim(resource, object)).await
}

/// It lists rather than gets, which is all that the viewer's role allows.
pub(crate) async fn node(client: &Client, name: &str) -> Result<Value, Error> {
    let name = object_name(name).map_err(Error::Refused)?;
    let named = ListParams::default().fields(&format!("metadata.name={name}"));
    let found = list(client, &ApiResource::erase::<Node>(&()), None, named).await?.pop();
    found.ok_or_else(|| Error::NotFound(format!("node named {name}")))
}

/// The objects of [`Source::shared`].
pub(crate) async fn shared(client: &Client, namespace: &str) -> Result<Vec<Value>, Error> {
    Ok(try_join_all(Source::shared(namespace).iter().map(|source| source.list(client))).await?.concat())
}

/// Some objects of one kind.
pub(crate) struct Source {
    pub resource: ApiResource,
    pub namespace: Option<String>,
    pub labels: Option<String>,
}

impl Source {
    /// What every shard sees: rollouts, policies, limits, windows, ledgers, revisions and package ConfigMaps.
    pub fn shared(namespace: &str) -> Vec<Self> {
        let peer_kinds = Kind::ALL.into_iter().flat_map(|kind| [kind.resource(), kind.policy_resource()]);
        let cluster_wide = peer_kinds.chain([limit::resource(), rollout_policy::resource(), window::resource()]);
        let config_maps = Self::within(namespace, ApiResource::erase::<ConfigMap>(&()));
        let revisions = Self::within(namespace, ApiResource::erase::<ControllerRevision>(&()));
        let namespaced = [
            Self::within(namespace, ledger::resource()),
            Self { labels: Some(package_config_selector()), ..config_maps },
            Self { labels: Some(OWNER_LABEL.into()), ..revisions },
        ];
        cluster_wide.map(Self::all).chain(namespaced).collect()
    }

    /// Those, the Nodes that a selector matches, and the pods and Jobs that run stages. No kind comes twice.
    pub fn of_fleet(namespace: &str, selector: Option<&str>) -> Vec<Self> {
        let mut sources = Self::shared(namespace);
        sources.extend([
            Self { labels: selector.map(Into::into), ..Self::all(ApiResource::erase::<Node>(&())) },
            Self::within(namespace, ApiResource::erase::<Pod>(&())),
            Self::within(namespace, ApiResource::erase::<Job>(&())),
        ]);
        sources
    }

    fn all(resource: ApiResource) -> Self {
        Self { resource, namespace: None, labels: None }
    }

    fn within(namespace: &str, resource: ApiResource) -> Self {
        Self { namespace: Some(namespace.into()), ..Self::all(resource) }
    }

    pub async fn list(&self, client: &Client) -> Result<Vec<Value>, Error> {
        let params = ListParams { label_selector: self.labels.clone(), ..ListParams::default() };
        list(client, &self.resource, self.namespace.as_deref(), params).await
    }
}

/// The object without its bulkiest fields.
pub(crate) fn slim(resource: &ApiResource, object: DynamicObject) -> Value {
    let DynamicObject { mut metadata, data, .. } = object;
    metadata.managed_fields = None;
    if resource.kind == "Pod" {
        // Nothing in a rehearsal would remove them.
        metadata.finalizers = None;
    }

    let is_pull = metadata.labels.as_ref().is_some_and(|labels| labels.contains_key(PULL_LABEL));
    let is_for_a_package = is_pull || either(&metadata.labels, "package").is_some();
    let body = match resource.kind.as_str() {
        "Node" => slim_node(&data),
        "Pod" if !is_for_a_package => slim_workload(&data),
        _ => data,
    };
    let mut slim = json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata});
    // Merging drops the nulls that stand for absent fields.
    json_patch::merge(&mut slim, &body);
    slim
}

/// Of the status, only the boot ID, the conditions and what is allocatable.
fn slim_node(node: &Value) -> Value {
    let status = &node["status"];
    json!({
        "spec": node["spec"],
        "status": {"conditions": status["conditions"], "allocatable": status["allocatable"], "nodeInfo": {"bootID": status["nodeInfo"]["bootID"]}},
    })
}

/// Only what decides whether a drain takes the pod.
fn slim_workload(pod: &Value) -> Value {
    let spec = &pod["spec"];
    let status = &pod["status"];
    let scratch_volumes = only(&spec["volumes"], |volume| !volume["emptyDir"].is_null());
    let ready = only(&status["conditions"], |condition| condition["type"] == "Ready");
    json!({
        "spec": {"nodeName": spec["nodeName"], "tolerations": spec["tolerations"], "volumes": scratch_volumes},
        "status": {"phase": status["phase"], "conditions": ready},
    })
}

fn only(array: &Value, is_wanted: impl Fn(&Value) -> bool) -> Vec<&Value> {
    items(array).iter().filter(|item| is_wanted(item)).collect()
}
