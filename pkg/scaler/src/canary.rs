//! A Canary, and what its phase asks of its scalers.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use shoal_runtime::kube::api::{ApiResource, GroupVersionKind, ObjectMeta};

pub(crate) fn resource() -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk("flagger.app", "v1beta1", "Canary"), "canaries")
}

#[derive(Deserialize)]
pub(crate) struct Stored {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Spec {
    target_ref: Target,
    pub autoscaler_ref: Option<Reference>,
    #[serde(default)]
    revert_on_deletion: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Target {
    name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Reference {
    pub kind: String,
    pub name: String,
    primary_scaler_queries: Option<BTreeMap<String, String>>,
    primary_scaler_replicas: Replicas,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Replicas {
    min_replicas: Option<i32>,
    max_replicas: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: Phase,
    last_applied_spec: String,
    last_promoted_spec: String,
    tracked_configs: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
enum Phase {
    #[default]
    #[serde(alias = "")]
    Initializing,
    Initialized,
    Progressing,
    WaitingPromotion,
    Promoting,
    Finalising,
    Succeeded,
    Failed,
    /// Waiting at a gate, terminating, or a phase that is newer than shoal.
    #[serde(other)]
    Other,
}

/// A Canary, as far as its scalers depend on it.
#[derive(Clone, Debug, PartialEq)]
pub struct Canary {
    pub(crate) spec: Spec,
    status: Status,
    pub(crate) deleting: bool,
    pub(crate) finalizers: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Switch {
    Pause,
    Resume,
}

impl From<Stored> for Canary {
    fn from(Stored { metadata, spec, status }: Stored) -> Self {
        Self {
            spec,
            status,
            deleting: metadata.deletion_timestamp.is_some(),
            finalizers: metadata.finalizers.unwrap_or_default(),
        }
    }
}

impl Canary {
    /// The name of the user's workload.
    pub fn target(&self) -> &str {
        &self.spec.target_ref.name
    }

    /// `primaryScalerQueries`, by trigger name.
    pub fn queries(&self) -> Option<&BTreeMap<String, String>> {
        self.spec.autoscaler_ref.as_ref()?.primary_scaler_queries.as_ref()
    }

    /// Writes those of `primaryScalerReplicas` that are set into these fields of a spec.
    pub fn override_replicas(&self, spec: &mut Value, min: &str, max: &str) {
        let replicas = self.spec.autoscaler_ref.iter().map(|reference| &reference.primary_scaler_replicas);
        for (field, bound) in replicas.flat_map(|one| [(min, one.min_replicas), (max, one.max_replicas)]) {
            spec.as_object_mut().zip(bound).map(|(spec, bound)| spec.insert(field.into(), json!(bound)));
        }
    }

    pub(crate) fn reverts(&self) -> bool {
        self.spec.revert_on_deletion && self.spec.autoscaler_ref.is_some()
    }

    /// The user's scaler runs while a revision is being tried. `None` leaves it as it is.
    pub(crate) fn switch(&self) -> Option<Switch> {
        match self.status.phase {
            _ if self.deleting => self.reverts().then_some(Switch::Resume),
            Phase::Initializing | Phase::Initialized | Phase::Finalising | Phase::Succeeded | Phase::Failed => {
                Some(Switch::Pause)
            }
            Phase::Progressing | Phase::WaitingPromotion | Phase::Promoting => Some(Switch::Resume),
            Phase::Other => None,
        }
    }

    pub(crate) fn is_promoting(&self) -> bool {
        self.status.phase == Phase::Promoting
    }

    /// The digests of the workload's ConfigMaps and Secrets, in the phases in which the primary has them too.
    pub(crate) fn promoted_configs(&self) -> Option<String> {
        let promoted = matches!(self.status.phase, Phase::Promoting | Phase::Finalising | Phase::Succeeded);
        self.status
            .tracked_configs
            .as_ref()
            .filter(|configs| promoted && !configs.is_empty())
            .map(|configs| json!(configs).to_string())
    }

    /// The revision that the primary runs. Flagger records it only once the promotion is over.
    pub(crate) fn promoted(&self) -> &str {
        let Status { phase, last_applied_spec, last_promoted_spec, .. } = &self.status;
        if matches!(phase, Phase::Promoting | Phase::Finalising) { last_applied_spec } else { last_promoted_spec }
    }
}
