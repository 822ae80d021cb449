//! The status of a NodeWright or Skyhook. It mirrors the ledger and the nodes.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::encode::is_default;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RolloutStatus {
    #[serde(skip_serializing_if = "is_default")]
    pub status: String,
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "is_default")]
    pub node_state: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub node_status: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub node_boot_ids: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub node_priority: BTreeMap<String, Timestamp>,
    /// Only the peer's CLI writes a zero, and it means a reset.
    #[serde(skip_serializing_if = "is_default")]
    pub node_order_offset: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub config_updates: BTreeMap<String, Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub compartment_statuses: BTreeMap<String, CompartmentStatus>,
    pub nodes_in_progress: u32,
    pub complete_nodes: String,
    pub package_list: String,
}

impl RolloutStatus {
    /// The keys of the latest config update, if the status was written for this version.
    pub fn changed_keys(&self, package: &str, version: &str) -> &[String] {
        match self.config_updates.get(package) {
            Some(keys) if self.may_describe(package, version) => keys,
            Some(_) | None => &[],
        }
    }

    /// A status that lists no packages may have been written for any version.
    fn may_describe(&self, package: &str, version: &str) -> bool {
        let mut listed = self.package_list.split(',');
        self.package_list.is_empty() || listed.any(|item| item.split_once(':') == Some((package, version)))
    }

    /// The order that the peer gave a node which it had admitted: by time of admission, then by name.
    pub fn order_of(&self, node: &str) -> Option<u64> {
        let own_rank = (self.node_priority.get(node)?, node);
        let ranks = self.node_priority.iter().map(|(name, admitted)| (admitted, name.as_str()));
        let earlier = ranks.filter(|rank| *rank < own_rank).count();
        Some(self.node_order_offset.unwrap_or(0) + earlier as u64)
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: i64,
    pub last_transition_time: Timestamp,
}

impl Condition {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CompartmentStatus {
    pub matched: u32,
    pub ceiling: u32,
    pub in_progress: u32,
    pub completed: u32,
    pub progress_percent: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub batch_state: Option<BatchState>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct BatchState {
    #[serde(skip_serializing_if = "is_default")]
    pub current_batch: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub consecutive_failures: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub completed_nodes: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub failed_nodes: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub last_batch_size: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub should_stop: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub last_batch_failed: bool,
}

impl BatchState {
    pub fn fresh() -> Self {
        Self { current_batch: 1, ..Self::default() }
    }
}
