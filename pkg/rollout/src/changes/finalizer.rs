//! The finalizer that keeps a rollout until its nodes are clean.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;
use shoal_runtime::{Item, Write};

use crate::observe::rollout_object::RolloutObject;

pub(crate) fn is_present(object: &RolloutObject) -> bool {
    object.finalizers.contains(&object.intent.kind.finalizer())
}

/// Adds the finalizer and the version stamp. Only metadata is touched, so the generation stays.
pub(crate) fn add(object: Item<'_, RolloutObject>) -> Option<Write> {
    let kind = object.intent.kind;
    let mut metadata = ObjectMeta::default();
    if !is_present(&object) {
        metadata.finalizers = Some(object.finalizers.iter().cloned().chain([kind.finalizer()]).collect());
    }
    if !object.has_version {
        metadata.annotations = Some([(kind.key("version"), kind.dialect().version_stamp.into())].into());
    }
    (metadata != ObjectMeta::default()).then(|| object.patch(json!({"metadata": metadata})))
}

pub(crate) fn remove(object: Item<'_, RolloutObject>) -> Write {
    let ours = object.intent.kind.finalizer();
    let others: Vec<_> = object.finalizers.iter().filter(|finalizer| **finalizer != ours).collect();
    object.patch(json!({"metadata": {"finalizers": others}}))
}
