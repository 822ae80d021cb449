//! One input's objects, merged from watches, replies and live reads without ever going back in time.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;

use crate::{ObjectId, object::Entry};

/// What a pass reads. It is copied only if it changes while a pass holds it.
#[derive(Clone, Default)]
pub(crate) struct Table {
    by_id: BTreeMap<ObjectId, Arc<Entry>>,
    by_key: BTreeMap<Arc<str>, Vec<Arc<Entry>>>,
    /// The kind's CRD is not installed.
    pub missing: bool,
}

impl Table {
    pub fn get(&self, id: &ObjectId) -> Option<&Entry> {
        self.by_id.get(id).map(AsRef::as_ref)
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

    fn remove(&mut self, id: &ObjectId) -> Option<Arc<Entry>> {
        let old = self.by_id.remove(id)?;
        if let Some(siblings) = self.by_key.get_mut(old.key()) {
            siblings.retain(|entry| entry.id != *id);
            if siblings.is_empty() {
                self.by_key.remove(old.key());
            }
        }
        Some(old)
    }

    fn insert(&mut self, entry: Arc<Entry>) -> Option<Arc<Entry>> {
        let old = self.remove(&entry.id);
        if let Some((key, _)) = &entry.key {
            let siblings = self.by_key.entry(key.clone()).or_insert_with(|| Vec::with_capacity(1));
            siblings.insert(siblings.partition_point(|other| other.id < entry.id), entry.clone());
        }
        self.by_id.insert(entry.id.clone(), entry);
        old
    }
}

/// Which of a store's watches something came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lane {
    Main,
    /// Objects of a labelled kind that have no valid label yet.
    Strays,
}

pub(crate) struct Delta {
    pub old: Option<Arc<Entry>>,
    pub new: Option<Arc<Entry>>,
}

pub(crate) struct Store {
    labelled: bool,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    table: Arc<Table>,
    /// The version that each lane has reached.
    marks: [u64; 2],
    /// Objects known to be absent as of a version that some lane has yet to reach.
    graves: HashMap<ObjectId, u64>,
    /// Objects of this shard whose label is missing or wrong.
    unfiled: BTreeSet<ObjectId>,
}

impl Store {
    pub fn new(labelled: bool) -> Self {
        let marks = [0, if labelled { 0 } else { u64::MAX }];
        Self { labelled, inner: Mutex::new(Inner { marks, ..Inner::default() }) }
    }

    pub fn snapshot(&self) -> Arc<Table> {
        self.inner.lock().table.clone()
    }

    pub fn get(&self, id: &ObjectId) -> Option<Arc<Entry>> {
        self.inner.lock().table.by_id.get(id).cloned()
    }

    pub fn unfiled(&self, most: usize) -> Vec<Arc<Entry>> {
        let inner = self.inner.lock();
        inner.unfiled.iter().filter_map(|id| inner.table.by_id.get(id).cloned()).take(most).collect()
    }

    /// Records that `entry` was the object's state at version `as_of`, unless more is known.
    pub fn put(&self, entry: Arc<Entry>, as_of: u64) -> Option<Delta> {
        let mut inner = self.inner.lock();
        let news = match inner.table.get(&entry.id) {
            Some(known) => entry.version > known.version,
            None => as_of >= inner.floor() && inner.graves.get(&entry.id).is_none_or(|grave| as_of > *grave),
        };
        if !news {
            return None;
        }
        if self.labelled && !entry.is_filed() {
            inner.unfiled.insert(entry.id.clone());
        } else {
            inner.unfiled.remove(&entry.id);
        }
        inner.graves.remove(&entry.id);
        let old = Arc::make_mut(&mut inner.table).insert(entry.clone());
        Some(Delta { old, new: Some(entry) })
    }

    /// Records that the object was absent at version `as_of`, unless more is known.
    pub fn remove(&self, id: &ObjectId, as_of: u64) -> Option<Delta> {
        let mut inner = self.inner.lock();
        let known = inner.table.get(id).map(|known| known.version);
        if known.is_some_and(|version| version > as_of) {
            return None;
        }
        if as_of >= inner.floor() {
            let grave = inner.graves.entry(id.clone()).or_default();
            *grave = as_of.max(*grave);
        }
        known?;
        inner.unfiled.remove(id);
        Some(Delta { old: Arc::make_mut(&mut inner.table).remove(id), new: None })
    }

    pub fn advance(&self, lane: Lane, version: u64) {
        let mut inner = self.inner.lock();
        let before = inner.floor();
        inner.marks[lane as usize] = version;
        let floor = inner.floor();
        if floor > before {
            inner.graves.retain(|_, grave| *grave >= floor);
        }
    }

    /// The objects that a lane's list at `version` should have had, and did not.
    pub fn unlisted(&self, lane: Lane, listed: &BTreeSet<&ObjectId>, version: u64) -> Vec<ObjectId> {
        let table = self.snapshot();
        let expected = |entry: &&Entry| !self.labelled || entry.is_filed() == (lane == Lane::Main);
        let missed = table.iter().filter(expected).filter(|e| e.version <= version && !listed.contains(&e.id));
        missed.map(|entry| entry.id.clone()).collect()
    }

    /// Whether versions went backwards, as after a restore of etcd. If so, they are forgotten.
    pub fn rewind(&self, lane: Lane, version: u64) {
        let mut inner = self.inner.lock();
        if version < inner.marks[lane as usize] {
            let mut table = Table::default();
            inner.table.iter().for_each(|entry| drop(table.insert(Arc::new(Entry { version: 0, ..entry.clone() }))));
            inner.table = Arc::new(table);
            inner.graves.clear();
            inner.marks[lane as usize] = 0;
        }
    }

    /// Whether that changed anything.
    pub fn set_missing(&self, missing: bool) -> bool {
        let mut inner = self.inner.lock();
        let changed = inner.table.missing != missing;
        if changed {
            Arc::make_mut(&mut inner.table).missing = missing;
        }
        changed
    }
}

impl Inner {
    fn floor(&self) -> u64 {
        self.marks[0].min(self.marks[1])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ShardId;

    fn id() -> ObjectId {
        ObjectId::cluster("a")
    }

    fn put(store: &Store, version: u64) -> bool {
        let (key, label) = (Some(("a".into(), ShardId(0))), Some(ShardId(0)));
        let entry = Entry { id: id(), uid: "u".into(), version, key, label, expiring: false, value: None };
        store.put(Arc::new(entry), version).is_some()
    }

    #[test]
    fn a_lagging_watch_does_not_undo_a_reply() {
        let store = Store::new(false);
        assert!(put(&store, 10));
        assert!(!put(&store, 5));
        assert!(store.remove(&id(), 7).is_none());
        assert_eq!(store.get(&id()).unwrap().version, 10);
    }

    #[test]
    fn a_late_reply_does_not_revive_a_deleted_object() {
        let store = Store::new(false);
        put(&store, 10);
        store.remove(&id(), 11);
        store.advance(Lane::Main, 11);
        assert!(!put(&store, 10));
        store.advance(Lane::Main, 20);
        assert!(!put(&store, 10));
        assert!(put(&store, 21));
    }

    #[test]
    fn a_lagging_stray_watch_does_not_revive_a_deleted_object() {
        let store = Store::new(true);
        store.remove(&id(), 11);
        store.advance(Lane::Main, 50);
        store.advance(Lane::Strays, 4);
        assert!(!put(&store, 5));
    }

    #[test]
    fn a_restored_cluster_is_believed() {
        let store = Store::new(false);
        put(&store, 100);
        store.advance(Lane::Main, 100);
        store.rewind(Lane::Main, 40);
        assert!(put(&store, 30));
    }
}
