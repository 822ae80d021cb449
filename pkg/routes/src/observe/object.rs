//! The kinds whose status the controller writes.

use serde::Deserialize;
use serde_json::Value;
use shoal_runtime::{k8s_openapi::jiff::Timestamp, kube::api::ObjectMeta};

/// An object as the API server sends it.
#[derive(Deserialize)]
pub(crate) struct Stored<S> {
    pub metadata: ObjectMeta,
    pub spec: S,
    #[serde(default)]
    pub status: Value,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Object<S> {
    pub spec: S,
    pub created: Timestamp,
    pub generation: i64,
    /// Untyped, so that what other controllers wrote there is written back whole.
    pub status: Value,
}

impl<S> From<Stored<S>> for Object<S> {
    fn from(Stored { metadata, spec, status }: Stored<S>) -> Self {
        Self {
            spec,
            created: metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
            status,
        }
    }
}

impl<S: PartialEq> Object<S> {
    /// Whether the two give the same table, and the same verdicts on other objects.
    pub fn routes_like(&self, other: &Self) -> bool {
        self.spec == other.spec && self.created == other.created
    }
}
