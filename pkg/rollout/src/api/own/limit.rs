//! The `DisruptionLimit` kind: at most so many nodes disrupted at once, over all rollouts.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{api::encode::is_default, syntax::selector::Selector};

pub(crate) fn resource() -> kube::api::ApiResource {
    crate::api::own::resource::own_resource("DisruptionLimit", "disruptionlimits")
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct Limit {
    pub spec: LimitSpec,
    #[serde(default)]
    pub status: LimitStatus,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LimitSpec {
    #[serde(default)]
    pub node_selector: Selector,
    pub topology_key: Option<String>,
    pub max_nodes: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct LimitStatus {
    pub holders: Vec<Holder>,
    /// How many holders there are, for `kubectl get`.
    pub disrupted: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Holder {
    pub node: String,
    /// The node's value of the topology label.
    #[serde(skip_serializing_if = "is_default")]
    pub domain: String,
    /// The tickets that use the slot. A new ticket must be added by a write, so that a former
    /// owner's late release of the slot fails.
    pub claims: BTreeSet<String>,
}
