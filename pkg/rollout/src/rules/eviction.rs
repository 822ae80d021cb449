//! Which pods a drain removes.

use k8s_openapi::{
    api::core::v1::{Pod, Taint, Toleration},
    jiff::Timestamp,
};
use kube::ResourceExt;

use crate::{
    api::peer::{
        drain_blocked::Cause,
        kind::{Dialect, has_package_labels},
        node_keys::CORDON_TAINT,
        spec::DrainConfig,
    },
    syntax::{time::whole_seconds, toleration::tolerates},
};

const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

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
    pub fn judge(&self, pod: &Pod) -> Verdict {
        let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        if self.is_exempt(pod) {
            Verdict::Stays
        } else if pod.metadata.deletion_timestamp.is_some() {
            Verdict::Leaving
        } else if !has_controller(pod) && !self.config.force {
            Verdict::Blocks(Cause::UnmanagedPod)
        } else if volumes.any(|volume| volume.empty_dir.is_some()) && !self.config.delete_empty_dir_data {
            Verdict::Blocks(Cause::EmptyDirData)
        } else {
            Verdict::Evict
        }
    }

    fn is_exempt(&self, pod: &Pod) -> bool {
        let meta = &pod.metadata;
        let is_in = |namespace: &str| meta.namespace.as_deref() == Some(namespace);
        let is_stage_pod = has_package_labels(meta);
        let is_spared_by_kind = if self.dialect.drains_like_kubectl {
            is_stage_pod && is_in(self.namespace)
        } else {
            is_stage_pod || is_in("kube-system")
        };
        is_spared_by_kind || self.would_come_back(pod) || is_mirror(pod)
    }

    /// A pod that the cordon does not keep away is replaced at once, so each is evicted only once, if at all.
    fn would_come_back(&self, pod: &Pod) -> bool {
        if is_of_daemon_set(pod) {
            return self.config.ignore_daemon_sets || is_newer_than(pod, self.began);
        }
        if self.dialect.drains_like_kubectl {
            return tolerates_cordon(pod);
        }
        let names_cordon = tolerations(pod).any(|toleration| toleration.key.as_deref() == Some(CORDON_TAINT));
        names_cordon || (tolerates_cordon(pod) && self.may_be_a_replacement(pod))
    }

    fn may_be_a_replacement(&self, pod: &Pod) -> bool {
        let came_after_evictions = match self.evictions {
            Evictions::NotBegun => false,
            Evictions::Since(since) => is_newer_than(pod, since),
            Evictions::Over => true,
        };
        came_after_evictions && has_controller(pod)
    }
}

/// Whether it is a workload that no drain can keep off its node, and not one of those that belong to every node.
pub(crate) fn outlasts_drains(pod: &Pod) -> bool {
    let belongs_to_node = is_of_daemon_set(pod) || is_mirror(pod) || has_package_labels(&pod.metadata);
    tolerates_cordon(pod) && !belongs_to_node
}

pub(crate) fn has_ended(pod: &Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
}

fn tolerates_cordon(pod: &Pod) -> bool {
    let cordon = Taint { key: CORDON_TAINT.into(), effect: "NoSchedule".into(), ..Taint::default() };
    tolerations(pod).any(|toleration| tolerates(toleration, &cordon))
}

fn tolerations(pod: &Pod) -> impl Iterator<Item = &Toleration> {
    pod.spec.iter().flat_map(|spec| spec.tolerations.iter().flatten())
}

fn is_newer_than(pod: &Pod, time: Timestamp) -> bool {
    pod.metadata.creation_timestamp.as_ref().is_some_and(|created| whole_seconds(created.0) > time)
}

fn has_controller(pod: &Pod) -> bool {
    pod.owner_references().iter().any(|owner| owner.controller == Some(true))
}

fn is_of_daemon_set(pod: &Pod) -> bool {
    pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet")
}

fn is_mirror(pod: &Pod) -> bool {
    pod.annotations().contains_key(MIRROR_ANNOTATION)
}
