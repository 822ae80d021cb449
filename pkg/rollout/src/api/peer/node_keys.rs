//! The labels, annotations, conditions and taints that a rollout uses on a Node.

use super::kind::Kind;

pub(crate) const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
/// The taints that a node gets while it reboots.
pub(crate) const ABSENCE_TAINTS: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
pub(crate) const KEPT_CORDON: &str = "runtimeRequiredCordon";

/// One rollout's keys on a node, under one prefix.
#[derive(Clone, Debug)]
pub(crate) struct NodeKeys {
    pub state: String,
    /// Both an annotation and a label.
    pub status: String,
    pub cordon: String,
    pub version: String,
    pub drain_start: String,
    pub drain_blocked: String,
    pub not_ready: String,
    pub erroring: String,
}

impl NodeKeys {
    pub fn new(kind: Kind, rollout: &str) -> Self {
        let key = |before: &str, after: &str| [kind.dialect().group, "/", before, rollout, after].concat();
        // These two prefixes are longer than a rollout's name leaves room for.
        let fitted = |before: &str| match 63 - before.len() {
            room if rollout.len() > room => {
                kind.key(&[before, &crate::syntax::names::safe_name(room, &[rollout])].concat())
            }
            _ => key(before, ""),
        };
        Self {
            state: key("nodeState_", ""),
            status: key("status_", ""),
            cordon: key("cordon_", ""),
            version: key("version_", ""),
            drain_start: fitted("drainStart_"),
            drain_blocked: fitted("drainBlocked_"),
            not_ready: key("", "/NotReady"),
            erroring: key("", "/Erroring"),
        }
    }

    pub fn annotations(&self) -> [&String; 6] {
        [&self.state, &self.status, &self.cordon, &self.version, &self.drain_start, &self.drain_blocked]
    }
}
