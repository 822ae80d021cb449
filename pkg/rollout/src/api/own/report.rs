//! The `ShardReport` kind: what one shard knows about its nodes, for one rollout.

use std::collections::BTreeMap;

use crate::api::peer::drain_blocked::Cause;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use shoal_runtime::ShardId;

use crate::api::{
    encode::is_default,
    peer::state::{Entries, Stage, State, Status},
};

/// The most names that a message lists.
pub(crate) const MOST_NAMES: usize = 10;

pub(crate) fn resource() -> kube::api::ApiResource {
    crate::api::own::resource::own_resource("ShardReport", "shardreports")
}

pub(crate) fn name(rollout: &str, shard: ShardId) -> String {
    format!("{rollout}.{shard}")
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Report {
    pub rollout: String,
    pub shard: u16,
    pub basis: Basis,
    /// The last ticket that the shard had seen issued to it.
    pub seen: u64,
    /// Tickets up to `seen` that are not on their Node yet.
    #[serde(skip_serializing_if = "is_default")]
    pub pending: Vec<u64>,
    /// All nodes in the shard, selected or not.
    pub nodes: u32,
    pub compartments: BTreeMap<String, Census>,
    /// Selected nodes that each compartment's selector matches, whichever they then join.
    #[serde(skip_serializing_if = "is_default")]
    pub matches: BTreeMap<String, u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub statuses: BTreeMap<Status, Tally>,
    #[serde(skip_serializing_if = "is_default")]
    pub flags: BTreeMap<Flag, Tally>,
    /// Unfinished nodes, by what they wait for.
    #[serde(skip_serializing_if = "is_default")]
    pub reasons: BTreeMap<super::wait::WaitCode, Tally>,
    /// By `<package>|<version>`.
    #[serde(skip_serializing_if = "is_default")]
    pub packages: BTreeMap<String, PackageCount>,
    /// Nodes that hold a place under the budget, as far as they fit.
    #[serde(skip_serializing_if = "is_default")]
    pub admitted: BTreeMap<String, Timestamp>,
    /// The stage that started last, and when.
    #[serde(skip_serializing_if = "is_default")]
    pub latest: Option<(Timestamp, String)>,
    /// Every selected node, while the rollout is small enough.
    #[serde(skip_serializing_if = "is_default")]
    pub detail: BTreeMap<String, Detail>,
}

/// What a report describes. It is current only if the coordinator arrives at the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Basis {
    pub ledger: String,
    pub generation: i64,
    pub shards: u16,
    /// A digest of the mode, the policy, the config revisions and the ledger's settings.
    pub context: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Census {
    pub members: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub complete: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub erroring: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub in_progress: u32,
    /// Nodes that count against the budget: with an open ticket, a pod, or our cordon.
    #[serde(skip_serializing_if = "is_default")]
    pub active: u32,
    /// Active nodes that keep their batch open.
    #[serde(skip_serializing_if = "is_default")]
    pub working: u32,
    /// Nodes that wait for nothing but a ticket.
    #[serde(skip_serializing_if = "is_default")]
    pub eligible: u32,
    /// The first of those, in the order of admission.
    #[serde(skip_serializing_if = "is_default")]
    pub candidates: Vec<Candidate>,
}

impl Census {
    pub fn add_counts(&mut self, other: &Self) {
        let sums = [
            (&mut self.members, other.members),
            (&mut self.complete, other.complete),
            (&mut self.erroring, other.erroring),
            (&mut self.in_progress, other.in_progress),
            (&mut self.active, other.active),
            (&mut self.working, other.working),
            (&mut self.eligible, other.eligible),
        ];
        sums.into_iter().for_each(|(sum, more)| *sum = sum.saturating_add(more));
    }
}

/// The order of the fields is the order of admission.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Candidate {
    /// 0 if the peer had admitted it, 2 if it has failed before, and otherwise 1.
    pub rank: u8,
    pub created: Timestamp,
    pub node: String,
    pub uid: String,
}

/// A count, and the first few names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tally {
    pub count: u32,
    pub names: Vec<String>,
}

impl Tally {
    pub fn add(&mut self, name: impl FnOnce() -> String) {
        self.count += 1;
        if self.names.len() < MOST_NAMES {
            self.names.push(name());
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.names.extend(other.names.iter().cloned());
        self.names.sort();
        self.names.truncate(MOST_NAMES);
    }
}

/// Something about a node that a condition or a gate needs to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Flag {
    Ignored,
    Tainted,
    Malformed,
    /// Its state uses a feature that shoal refuses, or the two prefixes disagree.
    Refused,
    DependencyUninstalled,
    NonInterruptPods,
    PodDisruptionBudget,
    UnmanagedPod,
    EmptyDirData,
    ImagePullFailed,
    PodRejected,
    /// shoal has yet to record what it adopted there, so config updates must wait.
    Adopting,
    /// The rollout is being deleted, and the node is not clean yet.
    Uncleaned,
}

impl From<Cause> for Flag {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::PodDisruptionBudget => Self::PodDisruptionBudget,
            Cause::UnmanagedPod => Self::UnmanagedPod,
            Cause::EmptyDirData => Self::EmptyDirData,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PackageCount {
    pub entries: BTreeMap<Stage, BTreeMap<State, u32>>,
    #[serde(skip_serializing_if = "is_default")]
    pub restarts: u32,
    /// Nodes on which it is finished and has no pod.
    #[serde(skip_serializing_if = "is_default")]
    pub settled: u32,
}

impl PackageCount {
    pub fn count(&self, wanted: impl Fn(Stage, State) -> bool) -> u32 {
        let all = self.entries.iter().flat_map(|(stage, states)| states.iter().map(|(state, n)| (*stage, *state, *n)));
        all.filter(|(stage, state, _)| wanted(*stage, *state)).fold(0, |sum, (.., n)| sum.saturating_add(n))
    }

    pub fn add(&mut self, stage: Stage, state: State, nodes: u32) {
        let sum = self.entries.entry(stage).or_default().entry(state).or_default();
        *sum = sum.saturating_add(nodes);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Detail {
    pub status: Status,
    #[serde(skip_serializing_if = "is_default")]
    pub boot_id: String,
    /// As text, which costs the API server far less to check than a tree of fields.
    #[serde(skip_serializing_if = "is_default")]
    pub state: String,
}

impl Detail {
    pub fn new(status: Status, boot_id: &str, entries: &Entries) -> Self {
        let state = if entries.is_empty() { None } else { serde_json::to_string(entries).ok() };
        Self { status, boot_id: boot_id.into(), state: state.unwrap_or_default() }
    }
}
