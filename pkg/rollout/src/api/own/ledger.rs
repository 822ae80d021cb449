//! The `Rollout` kind: a coordinator's ledger. It changes only by compare-and-swap.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use shoal_runtime::ShardId;

use crate::api::{encode::is_default, peer::status::BatchState};

/// Ties a ledger, report, pod or ConfigMap to its rollout. An owner reference would let a
/// foreground deletion take them before the uninstall is done.
pub(crate) const OWNER_LABEL: &str = "shoal.dev/rollout-uid";

pub(crate) fn resource() -> kube::api::ApiResource {
    crate::api::own::resource::own_resource("Rollout", "rollouts")
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Ledger {
    /// The UID of the NodeWright or Skyhook.
    pub owner: String,
    /// Tickets that no report has accounted for yet. After that, the node's shard counts them.
    pub tickets: Vec<Ticket>,
    pub last_ticket: u64,
    /// By shard, the last ticket issued to it. A report that has not seen it is not current.
    pub issued: Vec<u64>,
    /// The next `SKYHOOK_NODE_ORDER`.
    pub next_order: u64,
    pub compartments: BTreeMap<String, Batch>,
    /// Compartment names, in the order in which they claim a node that several match.
    #[serde(skip_serializing_if = "is_default")]
    pub preference: Vec<String>,
    /// The packages of the last spec that passed the checks that need all nodes.
    pub packages: BTreeMap<String, Accepted>,
    /// What status is known to have shown. If it stops showing it, the peer's CLI has reset it.
    #[serde(skip_serializing_if = "is_default")]
    pub mirrored: BTreeSet<String>,
    /// The generation at which all nodes are complete, while they are.
    #[serde(skip_serializing_if = "is_default")]
    pub complete: Option<i64>,
    /// Eligible nodes are being kept waiting by the budget.
    #[serde(skip_serializing_if = "is_default")]
    pub queueing: bool,
    pub size: Size,
    /// Raised to make every shard count its nodes again.
    #[serde(skip_serializing_if = "is_default")]
    pub recounts: u64,
}

impl Ledger {
    pub fn issued_to(&self, shard: ShardId) -> u64 {
        self.issued.get(usize::from(shard.0)).copied().unwrap_or(0)
    }

    /// The compartments that failed batches keep from finishing.
    pub fn halted(&self) -> impl Iterator<Item = &str> {
        let stopped = self.compartments.iter().filter(|(_, batch)| batch.state.should_stop && self.complete.is_none());
        stopped.map(|(name, _)| name.as_str())
    }

    pub fn ticket_for(&self, node: &str) -> impl Iterator<Item = &Ticket> {
        self.tickets.iter().filter(move |ticket| ticket.node == node)
    }
}

/// Admits one node, once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Ticket {
    pub number: u64,
    pub node: String,
    pub uid: String,
    pub compartment: String,
    pub order: u64,
    pub at: Timestamp,
    /// The W3C trace context of the node's journey.
    pub traceparent: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Batch {
    pub state: BatchState,
    /// How many nodes the open batch is to have; 0 between batches.
    pub target: u32,
    pub admitted: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Accepted {
    pub version: String,
    /// It had `uninstall.enabled`, so it may not be dropped or lowered while a node has it.
    #[serde(skip_serializing_if = "is_default")]
    pub guarded: bool,
}

/// How many nodes a rollout selects, which decides how much is said about each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Size {
    /// An Event for every stage on every node.
    Small,
    /// Per-node maps in status, and a ConfigMap for every node.
    #[default]
    Medium,
    Large,
    /// Nodes have not been counted yet.
    Unknown,
}
