//! One input's objects at one moment, by name and by key.

use std::{collections::BTreeMap, sync::Arc};

use crate::object::{entry::Entry, id::ObjectId};

/// What a pass reads. It is copied only if it changes while a pass holds it.
#[derive(Clone, Default)]
pub(crate) struct Table {
    by_id: BTreeMap<ObjectId, Arc<Entry>>,
    by_key: BTreeMap<Arc<str>, Vec<Arc<Entry>>>,
    /// The kind's CRD is not installed.
    pub kind_missing: bool,
}

impl Table {
    pub fn get(&self, id: &ObjectId) -> Option<&Arc<Entry>> {
        self.by_id.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.by_id.values().map(AsRef::as_ref)
    }

    pub fn under<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a Entry> + use<'a> {
        self.by_key.get(key).into_iter().flatten().map(AsRef::as_ref)
    }

    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub(super) fn remove(&mut self, id: &ObjectId) -> Option<Arc<Entry>> {
        let old = self.by_id.remove(id)?;
        if let Some(key) = old.key()
            && let Some(siblings) = self.by_key.get_mut(key)
        {
            siblings.retain(|entry| entry.id != *id);
            if siblings.is_empty() {
                self.by_key.remove(key);
            }
        }
        Some(old)
    }

    /// Returns the entry that it replaces.
    pub(super) fn insert(&mut self, entry: Arc<Entry>) -> Option<Arc<Entry>> {
        let old = self.remove(&entry.id);
        if let Some(key) = entry.key() {
            let siblings = self.by_key.entry(key.clone()).or_insert_with(|| Vec::with_capacity(1));
            siblings.insert(siblings.partition_point(|other| other.id < entry.id), entry.clone());
        }
        self.by_id.insert(entry.id.clone(), entry);
        old
    }
}
