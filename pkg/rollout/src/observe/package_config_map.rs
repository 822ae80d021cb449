//! The projection of a package's ConfigMap.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;

use crate::{api::own::ledger::OWNER_LABEL, syntax::digest::digest};

/// The digest of the data that shoal last wrote.
pub(crate) const REVISION: &str = "shoal.dev/revision";
/// An earlier revision that nodes need not be moved from, because the peer has done it.
pub(crate) const ALIAS: &str = "shoal.dev/same-as";
/// The keys that the latest update changed, as a JSON list.
pub(crate) const CHANGED_KEYS: &str = "shoal.dev/changed-keys";

/// A package's ConfigMap. Its annotations change in the same write as its data, so a config
/// update is one atomic step.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PackageConfigMap {
    /// The digest of each file.
    pub files: BTreeMap<String, String>,
    pub digest: String,
    pub revision: Option<String>,
    pub alias: Option<String>,
    pub changed_keys: Option<Vec<String>>,
    /// The UID in its owner label.
    pub owner: Option<String>,
}

pub(crate) fn file_digests(data: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    data.iter().map(|(key, content)| (key.clone(), digest(content))).collect()
}

impl From<ConfigMap> for PackageConfigMap {
    fn from(config: ConfigMap) -> Self {
        let files = file_digests(&config.data.unwrap_or_default());
        let mut annotations = config.metadata.annotations.unwrap_or_default();
        Self {
            digest: digest(&files),
            files,
            revision: annotations.remove(REVISION),
            alias: annotations.remove(ALIAS),
            changed_keys: annotations.get(CHANGED_KEYS).and_then(|keys| serde_json::from_str(keys).ok()),
            owner: config.metadata.labels.and_then(|mut labels| labels.remove(OWNER_LABEL)),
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
