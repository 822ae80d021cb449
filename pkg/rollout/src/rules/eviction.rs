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
    syntax::toleration::tolerates,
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
}

impl DrainRules<'_> {
    pub fn judge(&self, pod: &Pod) -> Verdict {
        let has_controller = pod.owner_references().iter().any(|owner| owner.controller == Some(true));
        let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        if self.is_exempt(pod) {
            Verdict::Stays
        } else if pod.metadata.deletion_timestamp.is_some() {
            Verdict::Leaving
        } else if !has_controller && !self.config.force {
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
        is_spared_by_kind || self.would_come_back(pod) || pod.annotations().contains_key(MIRROR_ANNOTATION)
    }

    fn would_come_back(&self, pod: &Pod) -> bool {
        if pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet") {
            // A DaemonSet replaces its pod at once, cordon or not, so each is evicted only once.
            let is_replacement = pod.metadata.creation_timestamp.as_ref().is_some_and(|created| created.0 > self.began);
            return self.config.ignore_daemon_sets || is_replacement;
        }
        pod.spec.iter().flat_map(|spec| spec.tolerations.iter().flatten()).any(|one| self.covers_cordon(one))
    }

    fn covers_cordon(&self, toleration: &Toleration) -> bool {
        if self.dialect.drains_like_kubectl {
            tolerates(toleration, &Taint { key: CORDON_TAINT.into(), effect: "NoSchedule".into(), ..Taint::default() })
        } else {
            toleration.key.as_deref() == Some(CORDON_TAINT)
        }
    }
}
