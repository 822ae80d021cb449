//! The `drainBlocked_` annotation: the pods that keep a node from being drained.

use serde::{Deserialize, Serialize};

/// A pod that keeps a node from being drained.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Blocker {
    pub namespace: String,
    pub name: String,
    pub reason: Cause,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, displaydoc::Display)]
pub(crate) enum Cause {
    /// PodDisruptionBudget
    PodDisruptionBudget,
    /// UnmanagedPod
    UnmanagedPod,
    /// EmptyDirData
    EmptyDirData,
}
