//! The projection of a node's ConfigMap.

use k8s_openapi::api::core::v1::ConfigMap;

use crate::api::peer::kind::either;

pub(crate) const DIGEST: &str = "shoal.dev/digest";
pub(crate) const LABEL: &str = "skyhook-node-meta";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NodeConfigMap {
    pub rollout: String,
    /// Of what it was made from; `None` if the peer made it.
    pub digest: Option<String>,
}

impl NodeConfigMap {
    pub fn key(config: &ConfigMap) -> Option<String> {
        either(&config.metadata.labels, LABEL).and(either(&config.metadata.annotations, "Node.name")).cloned()
    }
}

impl From<ConfigMap> for NodeConfigMap {
    fn from(config: ConfigMap) -> Self {
        let rollout = either(&config.metadata.labels, LABEL).cloned().unwrap_or_default();
        Self { rollout, digest: config.metadata.annotations.and_then(|mut all| all.remove(DIGEST)) }
    }
}
