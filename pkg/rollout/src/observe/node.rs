//! The projection of a Node, and the names of the keys that rollouts put on it.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{NodeSpec, Taint},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
    jiff::Timestamp,
};
use litemap::LiteMap;
use serde::Deserialize;

use crate::{
    api::{
        own::record::{RECORD_PREFIX, Record},
        peer::{
            kind::Kind,
            node_keys::KEPT_CORDON,
            state::{Entries, Unreadable, parse_entries},
        },
    },
    syntax::digest::digest,
};

/// A Node without its heartbeats, images and capacity, which is most of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ObservedNode {
    pub labels: BTreeMap<String, String>,
    /// All but shoal's own, which are in `records`.
    pub annotations: BTreeMap<String, String>,
    pub created: Timestamp,
    pub boot_id: String,
    pub unschedulable: bool,
    pub taints: Vec<Taint>,
    /// The reason of each condition under the peer's prefixes.
    pub conditions: LiteMap<String, String>,
    /// By annotation key.
    pub states: LiteMap<String, Result<Entries, Unreadable>>,
    /// By rollout.
    pub records: LiteMap<String, Record>,
    /// A digest of the labels and annotations that no rollout wrote.
    pub foreign: String,
    /// Whether it has an annotation under each kind's prefix.
    pub annotated: [bool; 2],
}

/// As much of a Node as is decoded.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Node {
    metadata: ObjectMeta,
    spec: Option<NodeSpec>,
    status: Option<NodeStatus>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeStatus {
    conditions: Option<Vec<Condition>>,
    node_info: Option<System>,
}

#[derive(Deserialize)]
struct Condition {
    #[serde(default, rename = "type")]
    kind: String,
    reason: Option<String>,
}

#[derive(Deserialize)]
struct System {
    #[serde(rename = "bootID")]
    boot_id: Option<String>,
}

/// A map with no room to spare, since each node has several with one or two entries.
fn tight<V>(entries: impl Iterator<Item = (String, V)>) -> LiteMap<String, V> {
    let mut entries = entries.collect::<LiteMap<_, _>>().into_tuple_vec();
    entries.shrink_to_fit();
    LiteMap::from_sorted_store_unchecked(entries)
}

impl From<Node> for ObservedNode {
    fn from(node: Node) -> Self {
        let (spec, status) = (node.spec.unwrap_or_default(), node.status.unwrap_or_default());
        let mut labels = node.metadata.labels.unwrap_or_default();
        labels.retain(|key, _| !key.starts_with("shoal.dev/shard."));
        let mut annotations = node.metadata.annotations.unwrap_or_default();
        // An unreadable record is a lost one: the node is then adopted afresh.
        let records = annotations.extract_if(.., |key, _| key.starts_with(RECORD_PREFIX));
        let records = records
            .map(|(key, text)| (key[RECORD_PREFIX.len()..].into(), serde_json::from_str(&text).unwrap_or_default()));
        let records = tight(records);

        let is_state = |key: &str| Kind::split(key).is_some_and(|(_, suffix)| suffix.starts_with("nodeState_"));
        let states =
            annotations.iter().filter(|(key, _)| is_state(key)).map(|(key, text)| (key.clone(), parse_entries(text)));
        let foreign: Vec<_> = labels.iter().chain(&annotations).filter(|(key, _)| Kind::split(key).is_none()).collect();
        let conditions = status.conditions.into_iter().flatten().filter(|one| Kind::split(&one.kind).is_some());
        Self {
            created: node.metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
            boot_id: status.node_info.and_then(|info| info.boot_id).unwrap_or_default(),
            unschedulable: spec.unschedulable.unwrap_or(false),
            taints: spec.taints.unwrap_or_default(),
            conditions: tight(conditions.map(|one| (one.kind, one.reason.unwrap_or_default()))),
            states: tight(states),
            foreign: digest(&foreign),
            annotated: Kind::ALL
                .map(|kind| annotations.keys().any(|key| Kind::split(key).is_some_and(|(of, _)| of == kind))),
            records,
            labels,
            annotations,
        }
    }
}

impl ObservedNode {
    pub fn of(node: &serde_json::Value) -> Self {
        Node::deserialize(node).unwrap_or_default().into()
    }

    /// Whether a change to it may matter even if no rollout selects it.
    pub fn is_touched(&self) -> bool {
        self.records.values().any(Record::is_at_work)
            || Kind::ALL.into_iter().any(|kind| self.annotations.contains_key(&kind.key(KEPT_CORDON)))
    }

    pub fn is_ignored(&self) -> bool {
        ["skyhook.nvidia.com/ignore", "nodewright.nvidia.com/ignore"]
            .iter()
            .any(|key| self.labels.get(*key).is_some_and(|v| v == "true"))
    }
}
