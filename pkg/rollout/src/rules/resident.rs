//! A pod on a node, as far as drains and health rules read it.
//!
//! A node has dozens of pods, and most of each is containers and managed fields. None of that is decoded.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::Toleration,
    apimachinery::pkg::apis::meta::v1::{OwnerReference, Time},
    jiff::Timestamp,
};
use serde::{Deserialize, de::IgnoredAny};
use shoal_runtime::ObjectId;

use crate::api::peer::kind::has_package_labels;

/// Any pod that is bound to a node: a workload, a daemon or a stage pod.
#[derive(Deserialize)]
pub(crate) struct Resident {
    metadata: Metadata,
    spec: Option<Spec>,
    status: Option<Status>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<Annotations>,
    owner_references: Option<Vec<OwnerReference>>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
}

#[derive(Deserialize)]
struct Annotations {
    #[serde(rename = "kubernetes.io/config.mirror")]
    mirror: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Spec {
    tolerations: Option<Vec<Toleration>>,
    volumes: Option<Vec<Volume>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    empty_dir: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Status {
    phase: Option<String>,
    conditions: Option<Vec<Condition>>,
}

#[derive(Deserialize)]
struct Condition {
    #[serde(rename = "type")]
    kind: Option<String>,
    status: Option<String>,
}

impl Resident {
    pub fn id(&self) -> ObjectId {
        ObjectId::namespaced(self.namespace(), self.metadata.name.as_deref().unwrap_or_default())
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    pub fn labels(&self) -> &BTreeMap<String, String> {
        static NONE: BTreeMap<String, String> = BTreeMap::new();
        self.metadata.labels.as_ref().unwrap_or(&NONE)
    }

    pub fn created(&self) -> Option<Timestamp> {
        self.metadata.creation_timestamp.as_ref().map(|created| created.0)
    }

    pub fn tolerations(&self) -> impl Iterator<Item = &Toleration> {
        self.spec.iter().flat_map(|spec| spec.tolerations.iter().flatten())
    }

    pub fn has_empty_dir(&self) -> bool {
        self.spec.iter().flat_map(|spec| spec.volumes.iter().flatten()).any(|volume| volume.empty_dir.is_some())
    }

    pub fn has_controller(&self) -> bool {
        self.owners().any(|owner| owner.controller == Some(true))
    }

    pub fn is_of_daemon_set(&self) -> bool {
        self.owners().any(|owner| owner.kind == "DaemonSet")
    }

    /// It stands for a static pod, which the kubelet runs from a file.
    pub fn is_mirror(&self) -> bool {
        self.metadata.annotations.as_ref().is_some_and(|annotations| annotations.mirror.is_some())
    }

    pub fn has_package_labels(&self) -> bool {
        has_package_labels(&self.metadata.labels)
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
    }

    pub fn is_ready(&self) -> bool {
        let mut conditions = self.status.iter().flat_map(|status| status.conditions.iter().flatten());
        !self.is_terminating()
            && conditions.any(|one| one.kind.as_deref() == Some("Ready") && one.status.as_deref() == Some("True"))
    }

    fn owners(&self) -> impl Iterator<Item = &OwnerReference> {
        self.metadata.owner_references.iter().flatten()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_that_is_not_read_cannot_make_a_pod_undecodable() {
        let pod = json!({
            "metadata": {"name": "db-0", "namespace": "shop", "managedFields": 7},
            "spec": {"containers": "of a later Kubernetes", "volumes": [{"csi": 7}, {"emptyDir": {}}]},
            "status": {"containerStatuses": 7, "conditions": [{"type": "Ready", "status": "True"}]},
        });
        let resident = Resident::deserialize(pod).unwrap();
        assert_eq!(resident.id().to_string(), "shop/db-0");
        assert!(resident.has_empty_dir() && resident.is_ready() && !resident.is_mirror());
    }
}
