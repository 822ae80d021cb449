//! The labels, annotations, conditions and taints that a rollout uses on a Node.

use super::kind::Kind;
use crate::syntax::names::safe_name;

pub(crate) const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
pub(crate) const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";
/// The taints that a node gets while it reboots.
pub(crate) const ABSENCE_TAINTS: [&str; 2] = [NOT_READY_TAINT, "node.kubernetes.io/unreachable"];
/// Either, set to `true`, keeps rollouts of both kinds off a node.
pub(crate) const IGNORE_LABELS: [&str; 2] = ["skyhook.nvidia.com/ignore", "nodewright.nvidia.com/ignore"];
/// Under a kind's prefix: the cordon is to stay when the work is over.
pub(crate) const KEPT_CORDON: &str = "runtimeRequiredCordon";
/// Under a kind's prefix, and followed by a rollout's name: that rollout holds the cordon.
pub(crate) const CORDON_HOLDER: &str = "cordon_";
/// What Kubernetes allows after a key's prefix.
const LONGEST_KEY_NAME: usize = 63;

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
        let annotation = |start: &str| [kind.dialect().group, "/", start, rollout].concat();
        let condition = |end: &str| [kind.dialect().group, "/", rollout, "/", end].concat();
        // For the starts that are longer than a rollout's name leaves room for.
        let fitted = |start: &str| match LONGEST_KEY_NAME - start.len() {
            room if rollout.len() > room => kind.key(&[start, &safe_name(room, &[rollout])].concat()),
            _ => annotation(start),
        };
        Self {
            state: annotation("nodeState_"),
            status: annotation("status_"),
            cordon: annotation(CORDON_HOLDER),
            version: annotation("version_"),
            drain_start: fitted("drainStart_"),
            drain_blocked: fitted("drainBlocked_"),
            not_ready: condition("NotReady"),
            erroring: condition("Erroring"),
        }
    }

    pub fn annotations(&self) -> [&String; 6] {
        [&self.state, &self.status, &self.cordon, &self.version, &self.drain_start, &self.drain_blocked]
    }
}

/// The annotation by which a rollout of this kind holds a node's cordon.
pub(crate) fn cordon_holder(kind: Kind, rollout: &str) -> String {
    kind.key(&[CORDON_HOLDER, rollout].concat())
}
