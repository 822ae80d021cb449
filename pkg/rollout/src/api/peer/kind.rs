//! The two spellings of a rollout, and a table of how they differ.

use std::collections::BTreeMap;

use kube::api::{ApiResource, GroupVersionKind};
use serde::{Deserialize, Serialize};

/// Which of the peer's two kinds an object is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Kind {
    /// `skyhook.nvidia.com/v1alpha1`.
    Skyhook,
    /// `nodewright.nvidia.com/v1alpha1`.
    NodeWright,
}

/// What a kind does where the two differ.
pub(crate) struct Dialect {
    pub name: &'static str,
    /// Also the prefix of every key.
    pub group: &'static str,
    /// Begins the names of its finalizer, its metrics and its Events' source.
    pub word: &'static str,
    /// The peer's CLI refuses objects stamped with too old a version, so shoal's own will not do.
    pub version_stamp: &'static str,
    pub agent_image: &'static str,
    /// A stage gets a few attempts, each a pod with a time limit. Otherwise one pod retries for ever.
    pub limits_attempts: bool,
    /// Pausing deletes running pods.
    pub pause_stops_pods: bool,
    /// Failing image pulls make the package `erroring` after a minute.
    pub pull_failure_is_error: bool,
    /// `kube-system` is drained too, and any toleration that covers a cordon exempts a pod.
    pub drains_like_kubectl: bool,
    /// A tag or digest in `image` is refused rather than dropped.
    pub strict_images: bool,
    /// Nodes get a `status` label over all objects, and `bootstrapped` keys.
    pub summarizes_nodes: bool,
    /// A deletion waits a moment, in case a NodeWright of the same name is about to take over.
    pub awaits_successor: bool,
}

const SKYHOOK: Dialect = Dialect {
    name: "Skyhook",
    group: "skyhook.nvidia.com",
    word: "skyhook",
    version_stamp: "v0.15.0",
    agent_image: "ghcr.io/nvidia/skyhook/agent:latest",
    limits_attempts: false,
    pause_stops_pods: false,
    pull_failure_is_error: true,
    drains_like_kubectl: false,
    strict_images: false,
    summarizes_nodes: false,
    awaits_successor: true,
};

const NODEWRIGHT: Dialect = Dialect {
    name: "NodeWright",
    group: "nodewright.nvidia.com",
    word: "nodewright",
    version_stamp: "v0.22.0",
    agent_image: "ghcr.io/nvidia/nodewright/agent:latest",
    limits_attempts: true,
    pause_stops_pods: true,
    pull_failure_is_error: false,
    drains_like_kubectl: true,
    strict_images: true,
    summarizes_nodes: true,
    awaits_successor: false,
};

impl Kind {
    /// Both kinds, the older first.
    pub const ALL: [Self; 2] = [Self::Skyhook, Self::NodeWright];
    /// The order in which to look, since a NodeWright takes the place of a Skyhook.
    pub(crate) const NEWEST_FIRST: [Self; 2] = [Self::NodeWright, Self::Skyhook];

    pub(crate) fn dialect(self) -> &'static Dialect {
        match self {
            Self::Skyhook => &SKYHOOK,
            Self::NodeWright => &NODEWRIGHT,
        }
    }

    pub(crate) fn other(self) -> Self {
        match self {
            Self::Skyhook => Self::NodeWright,
            Self::NodeWright => Self::Skyhook,
        }
    }

    /// A label, annotation or condition name under this kind's prefix.
    pub fn key(self, suffix: &str) -> String {
        [self.dialect().group, "/", suffix].concat()
    }

    /// Splits a key into its kind and suffix.
    pub(crate) fn split(key: &str) -> Option<(Self, &str)> {
        let (group, suffix) = key.split_once('/')?;
        let kind = Self::ALL.into_iter().find(|kind| kind.dialect().group == group)?;
        Some((kind, suffix))
    }

    pub(crate) fn finalizer(self) -> String {
        self.key(self.dialect().word)
    }

    /// The resource of its rollouts.
    pub fn resource(self) -> ApiResource {
        self.in_group(self.dialect().name, &format!("{}s", self.dialect().word))
    }

    /// The resource of its DeploymentPolicies.
    pub fn policy_resource(self) -> ApiResource {
        self.in_group("DeploymentPolicy", "deploymentpolicies")
    }

    fn in_group(self, kind: &str, plural: &str) -> ApiResource {
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(self.dialect().group, "v1alpha1", kind), plural)
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.dialect().name)
    }
}

/// The value of a label or annotation under either prefix, the newer first.
pub(crate) fn either<'a>(map: &'a Option<BTreeMap<String, String>>, suffix: &str) -> Option<&'a String> {
    let map = map.as_ref()?;
    Kind::NEWEST_FIRST.into_iter().find_map(|kind| map.get(&kind.key(suffix)))
}

/// Whether an object is labelled as some rollout's stage pod.
pub(crate) fn has_package_labels(labels: &Option<BTreeMap<String, String>>) -> bool {
    either(labels, "name").is_some() && either(labels, "package").is_some()
}
