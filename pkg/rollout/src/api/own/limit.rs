//! The `DisruptionLimit` kind: at most so many nodes disrupted at once, over all rollouts.

use std::collections::{BTreeMap, BTreeSet};

use kube::api::ApiResource;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    format::{FormatVersion, UnknownFields},
    resource::own_resource,
};
use crate::{api::encode::is_default, syntax::selector::Selector};

pub(crate) fn resource() -> ApiResource {
    own_resource("DisruptionLimit", "disruptionlimits")
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "StoredLimit")]
pub(crate) struct Limit {
    pub spec: LimitSpec,
    /// Empty if it is `newer`, so no node has a slot.
    pub status: LimitStatus,
    /// The version of its status, if this release cannot read that. It must then be left as it is.
    pub newer: Option<FormatVersion>,
}

#[derive(Deserialize)]
struct StoredLimit {
    spec: LimitSpec,
    #[serde(default)]
    status: Value,
}

impl TryFrom<StoredLimit> for Limit {
    type Error = serde_json::Error;

    fn try_from(StoredLimit { spec, status }: StoredLimit) -> serde_json::Result<Self> {
        let newer = FormatVersion::too_new(&status);
        let status = match newer {
            Some(_) => None,
            None => serde_json::from_value(status)?,
        };
        Ok(Self { spec, status: status.unwrap_or_default(), newer })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LimitSpec {
    #[serde(default)]
    pub node_selector: Selector,
    pub topology_key: Option<String>,
    pub max_nodes: u32,
}

impl LimitSpec {
    /// The domain of a node with these labels. Nodes without the topology label share the one with no name.
    pub fn domain_of<'l>(&self, labels: &'l BTreeMap<String, String>) -> &'l str {
        self.topology_key.as_ref().and_then(|key| labels.get(key)).map_or("", String::as_str)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct LimitStatus {
    /// The CRD of release 1 prunes it, so its absence is no reason for a write.
    pub format_version: FormatVersion,
    pub holders: Vec<Holder>,
    /// How many holders there are, for `kubectl get`.
    pub disrupted: usize,
    #[serde(flatten)]
    pub unknown: UnknownFields,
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
    #[serde(flatten)]
    pub unknown: UnknownFields,
}
