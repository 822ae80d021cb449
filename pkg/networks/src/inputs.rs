//! What is watched: the node's running pods, and every NetworkAttachmentDefinition.

use serde::Deserialize;
use serde_json::Value;
use shoal_runtime::{
    Handle, Input, NodeName, ObjectId, View, World,
    k8s_openapi::api::core::v1,
    kube::api::{ApiResource, GroupVersionKind},
};

use crate::{attachment::STATUS, request::REQUESTS};

#[derive(Clone)]
pub(crate) struct Inputs {
    pub pods: Handle<Pod>,
    /// Each definition's CNI configuration, if it has one.
    definitions: Handle<Option<Value>>,
}

impl Inputs {
    pub fn declare(world: &mut World, node: &NodeName) -> Self {
        // Before and after that phase, the networks are the CNI's own to set up and tear down.
        let pods = Input::<v1::Pod>::node_local(node).fields("status.phase=Running").project(Pod::from).targeted();
        let definitions = Input::broadcast_as(definition_resource()).optional().project(Definition::config);
        Self { pods: world.input(pods), definitions: world.input(definitions) }
    }

    /// The CNI configuration of the network `namespace/name`.
    pub fn config(&self, view: &View<'_>, network: &str) -> Option<Value> {
        let (namespace, name) = network.split_once('/')?;
        let definition = view.get(&self.definitions, &ObjectId::namespaced(namespace, name)).found()?;

        // A plugin needs a name, and a definition may leave it out.
        let mut config = definition.value().clone()?;
        config.as_object_mut()?.entry("name").or_insert(name.into());
        Some(config)
    }
}

pub(crate) fn definition_resource() -> ApiResource {
    let kind = GroupVersionKind::gvk("k8s.cni.cncf.io", "v1", "NetworkAttachmentDefinition");
    ApiResource::from_gvk_with_plural(&kind, "network-attachment-definitions")
}

/// A pod, as far as its networks depend on it.
#[derive(PartialEq)]
pub(crate) struct Pod {
    /// The text of [`REQUESTS`].
    pub requests: Option<String>,
    /// The text of [`STATUS`].
    pub status: Option<String>,
    pub host_network: bool,
    pub deleting: bool,
}

impl From<v1::Pod> for Pod {
    fn from(pod: v1::Pod) -> Self {
        let mut annotations = pod.metadata.annotations.unwrap_or_default();
        Self {
            requests: annotations.remove(REQUESTS),
            status: annotations.remove(STATUS),
            host_network: pod.spec.is_some_and(|spec| spec.host_network == Some(true)),
            deleting: pod.metadata.deletion_timestamp.is_some(),
        }
    }
}

#[derive(Deserialize)]
struct Definition {
    #[serde(default)]
    spec: Value,
}

impl Definition {
    fn config(self) -> Option<Value> {
        let config: Value = serde_json::from_str(self.spec["config"].as_str()?).ok()?;
        config.is_object().then_some(config)
    }
}
