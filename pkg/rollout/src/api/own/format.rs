//! The two rules of every format that shoal defines. They let replicas of two releases share a ring.
//!
//! A value has a version, and one without is version 1. A version above [`FormatVersion::CURRENT`] must
//! stop that one object, and is never damage. A reader keeps the fields that it does not know.

use std::{
    collections::BTreeMap,
    hash::{Hash, Hasher},
};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Raise it only for a change that an older release would misread. A new field needs no new version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct FormatVersion(u64);

impl FormatVersion {
    pub const CURRENT: Self = Self(1);
    /// The name of the field that holds it.
    const FIELD: &str = "formatVersion";
    pub const ANNOTATION: &str = "shoal.dev/format-version";

    /// The version of a stored value, if this release cannot read it. Ask before decoding the rest.
    pub fn too_new(stored: &Value) -> Option<Self> {
        stored[Self::FIELD].as_u64().map(Self).filter(|version| *version > Self::CURRENT)
    }

    /// Like [`Self::too_new`], for an object that has its version in the annotation [`Self::ANNOTATION`].
    pub fn annotated_too_new(annotations: &BTreeMap<String, String>) -> Option<Self> {
        let version = annotations.get(Self::ANNOTATION)?.parse().ok().map(Self)?;
        (version > Self::CURRENT).then_some(version)
    }
}

impl Default for FormatVersion {
    fn default() -> Self {
        Self(1)
    }
}

impl std::fmt::Display for FormatVersion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// The fields of a stored value that a later release added. Use it with `#[serde(flatten)]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct UnknownFields(Map<String, Value>);

impl Hash for UnknownFields {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.len().hash(state);
    }
}
