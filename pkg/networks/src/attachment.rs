//! What a pod has: the status annotation of the Network Plumbing specification.
//!
//! Stored data: the format is the specification's, and Multus writes it too, so it has no version
//! of ours. Fields that this does not know are kept.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::interface;

pub(crate) const STATUS: &str = "k8s.v1.cni.cncf.io/network-status";

/// One entry of the status.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attachment {
    /// `namespace/name`.
    #[serde(rename = "name")]
    pub network: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub interface: String,
    /// Addresses, DNS, and whatever else the entry has.
    #[serde(flatten)]
    pub details: Map<String, Value>,
}

impl Attachment {
    /// Whether it is the pod's own, or has no name by which a plugin could remove it.
    pub fn is_fixed(&self) -> bool {
        let is_default = self.details.get("default") == Some(&Value::Bool(true));
        is_default || interface::is_reserved(&self.interface) || !interface::is_valid(&self.interface)
    }
}

pub(crate) fn parse(annotation: Option<&str>) -> serde_json::Result<Vec<Attachment>> {
    match annotation {
        Some(text) => serde_json::from_str(text),
        None => Ok(Vec::new()),
    }
}
