//! The projection of a package's ConfigMap, or of the copy that is kept while an edit is held.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::ConfigMap;

use crate::{
    api::own::{format::FormatVersion, ledger::OWNER_LABEL},
    syntax::digest::digest,
};

/// The digest of the data that shoal last wrote.
pub(crate) const REVISION: &str = "shoal.dev/revision";
/// An earlier revision that nodes need not be moved from, because the peer has done it.
pub(crate) const ALIAS: &str = "shoal.dev/same-as";
/// The keys that the latest update changed, as a JSON list.
pub(crate) const CHANGED_KEYS: &str = "shoal.dev/changed-keys";
/// On a copy, the name of its rollout. A copy has none of the peer's keys, so the peer and release 1 pass it over.
pub(crate) const COPY_LABEL: &str = "shoal.dev/copy-for";

/// The content of each file, by its name.
pub(crate) type Files = BTreeMap<String, String>;

/// A package's ConfigMap. Its annotations change in the same write as its data, so a config
/// update is one atomic step.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PackageConfigMap {
    pub files: Arc<Files>,
    /// The [`revision_of`] its files as they are.
    pub digest: String,
    pub revision: Option<String>,
    pub alias: Option<String>,
    pub changed_keys: Option<Vec<String>>,
    /// The UID in its owner label.
    pub owner: Option<String>,
    /// The version of its annotations, if this release cannot read them. It must then be left as it is.
    pub newer: Option<FormatVersion>,
}

/// Nodes record it, so it must be the same in every release.
pub(crate) fn revision_of(files: &Files) -> String {
    let digests: BTreeMap<_, _> = files.iter().map(|(name, content)| (name, digest(content))).collect();
    digest(&digests)
}

impl From<ConfigMap> for PackageConfigMap {
    fn from(config: ConfigMap) -> Self {
        let files = config.data.unwrap_or_default();
        let mut annotations = config.metadata.annotations.unwrap_or_default();
        Self {
            digest: revision_of(&files),
            files: Arc::new(files),
            revision: annotations.remove(REVISION),
            alias: annotations.remove(ALIAS),
            changed_keys: annotations.get(CHANGED_KEYS).and_then(|keys| serde_json::from_str(keys).ok()),
            owner: config.metadata.labels.and_then(|mut labels| labels.remove(OWNER_LABEL)),
            newer: FormatVersion::annotated_too_new(&annotations),
        }
    }
}

impl PackageConfigMap {
    /// The peer keeps no revision, so its data is taken as current.
    pub fn revision(&self) -> &str {
        self.revision.as_deref().unwrap_or(&self.digest)
    }

    /// Someone else has changed the data since shoal wrote it.
    pub fn is_altered(&self) -> bool {
        self.revision() != self.digest
    }
}
