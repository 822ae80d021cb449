//! Which pods a drain removes.

use k8s_openapi::{api::core::v1::Taint, jiff::Timestamp};

use super::resident::Resident;
use crate::{
    api::peer::{drain_blocked::Cause, kind::Dialect, node_keys::CORDON_TAINT, spec::DrainConfig},
    syntax::{selector::Selector, time::whole_seconds, toleration::tolerates},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// The drain does not wait for it.
    Stays,
    /// It is terminating already.
    Leaving,
    Evict,
    /// `drainConfig` forbids removing it.
    Blocks(Cause),
}

pub(crate) struct DrainRules<'a> {
    pub config: &'a DrainConfig,
    pub dialect: &'a Dialect,
    /// Where stage pods run.
    pub namespace: &'a str,
    /// When the node was admitted.
    pub began: Timestamp,
    pub evictions: Evictions,
}

/// How far the node's evictions have got under its ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Evictions {
    NotBegun,
    Since(Timestamp),
    /// It has been found drained once.
    Over,
}

impl DrainRules<'_> {
    pub fn judge(&self, pod: &Resident) -> Verdict {
        if self.is_exempt(pod) {
            Verdict::Stays
        } else if pod.is_terminating() {
            Verdict::Leaving
        } else if !pod.has_controller() && !self.config.force {
            Verdict::Blocks(Cause::UnmanagedPod)
        } else if pod.has_empty_dir() && !self.config.delete_empty_dir_data {
            Verdict::Blocks(Cause::EmptyDirData)
        } else {
            Verdict::Evict
        }
    }

    fn is_exempt(&self, pod: &Resident) -> bool {
        let is_in = |namespace: &str| pod.namespace() == namespace;
        let is_stage_pod = pod.has_package_labels();
        let is_spared_by_kind = if self.dialect.drains_like_kubectl {
            is_stage_pod && is_in(self.namespace)
        } else {
            is_stage_pod || is_in("kube-system")
        };
        is_spared_by_kind || self.would_come_back(pod) || pod.is_mirror()
    }

    /// A pod that the cordon does not keep away is replaced at once, so each is evicted only once, if at all.
    fn would_come_back(&self, pod: &Resident) -> bool {
        if pod.is_of_daemon_set() {
            return self.config.ignore_daemon_sets || is_newer_than(pod, self.began);
        }
        if self.dialect.drains_like_kubectl {
            return tolerates_cordon(pod);
        }
        let names_cordon = pod.tolerations().any(|toleration| toleration.key.as_deref() == Some(CORDON_TAINT));
        names_cordon || (tolerates_cordon(pod) && self.may_be_a_replacement(pod))
    }

    fn may_be_a_replacement(&self, pod: &Resident) -> bool {
        let came_after_evictions = match self.evictions {
            Evictions::NotBegun => false,
            Evictions::Since(since) => is_newer_than(pod, since),
            Evictions::Over => true,
        };
        came_after_evictions && pod.has_controller()
    }
}

/// Whether it is a workload that no drain can keep off its node, and not one of those that belong to every node.
pub(crate) fn outlasts_drains(pod: &Resident) -> bool {
    let belongs_to_node = pod.is_of_daemon_set() || pod.is_mirror() || pod.has_package_labels();
    tolerates_cordon(pod) && !belongs_to_node
}

/// Whether `podNonInterruptLabels` asks to wait for it. An empty selector asks for no pod, and not for all.
pub(crate) fn is_awaited(pod: &Resident, non_interrupt_labels: &Selector) -> bool {
    !non_interrupt_labels.is_empty() && non_interrupt_labels.matches(pod.labels())
}

fn tolerates_cordon(pod: &Resident) -> bool {
    let cordon = Taint { key: CORDON_TAINT.into(), effect: "NoSchedule".into(), ..Taint::default() };
    pod.tolerations().any(|toleration| tolerates(toleration, &cordon))
}

fn is_newer_than(pod: &Resident, time: Timestamp) -> bool {
    pod.created().is_some_and(|created| whole_seconds(created) > time)
}
