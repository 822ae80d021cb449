//! One state of a package's ConfigMap.

use std::{collections::BTreeMap, sync::Arc};

use crate::observe::package_config_map::{Files, PackageConfigMap, revision_of};

/// By the name of the ConfigMap, the edition that it was last seen to hold.
pub(crate) type Editions = BTreeMap<String, Edition>;

/// A ConfigMap's files, with the annotations that go with them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Edition {
    pub files: Arc<Files>,
    pub revision: String,
    /// An earlier revision that nodes need not be moved from.
    pub alias: Option<String>,
    /// The keys in which it differs from the edition before.
    pub changed_keys: Vec<String>,
}

impl Edition {
    pub fn new(files: &Files, changed_keys: Vec<String>) -> Self {
        Self { revision: revision_of(files), files: Arc::new(files.clone()), alias: None, changed_keys }
    }

    pub fn of(stored: &PackageConfigMap) -> Self {
        Self {
            files: stored.files.clone(),
            revision: stored.revision().into(),
            alias: stored.alias.clone(),
            changed_keys: stored.changed_keys.clone().unwrap_or_default(),
        }
    }

    /// Its files are not those that its revision stands for.
    pub fn is_altered(&self) -> bool {
        revision_of(&self.files) != self.revision
    }

    pub fn is_stored_in(&self, stored: &PackageConfigMap) -> bool {
        stored.files == self.files
            && stored.revision.as_ref() == Some(&self.revision)
            && stored.changed_keys.as_ref() == Some(&self.changed_keys)
    }
}
