//! What an owned shard shares between its task and the feeds.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

use super::coalescer::Coalescer;
use crate::{
    cache::store::Store,
    object::{entry::Entry, id::ObjectId, kind::InputIndex},
    ring::ShardId,
};

/// After this many losses in one term, an input that yields its label leaves an object without.
const MOST_LABEL_LOSSES: u8 = 2;

/// Names one object of one input.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct InputObject {
    pub input: InputIndex,
    pub id: ObjectId,
}

/// Why the cache may be behind what this shard did or heard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Doubt {
    /// Only a live read can tell.
    Read,
    /// The object was deleted. The watch is about to say so.
    Deleted { uid: String },
    /// A write landed on this very version, so any later one shows it. The watch is about to bring one.
    Replaced { version: u64 },
}

/// An object whose shard label is missing or wrong.
pub(super) struct Mislabelled {
    pub input: InputIndex,
    pub entry: Arc<Entry>,
}

/// A shard, for the length of one term.
pub(crate) struct OwnedShard {
    pub id: ShardId,
    /// By input.
    pub stores: Vec<Arc<Store>>,
    pub coalescer: Mutex<Coalescer>,
    /// Something is newly due.
    woken: Notify,
    /// A store changed, which may have cleared a doubt.
    store_changed: Notify,
    doubts: Mutex<BTreeMap<InputObject, Doubt>>,
    /// Other shards' objects that carry this shard's label.
    misfiled: Mutex<BTreeMap<InputObject, Arc<Entry>>>,
    /// How often objects have lost their label, if their input yields it.
    label_losses: Mutex<BTreeMap<InputObject, u8>>,
}

impl OwnedShard {
    pub(super) fn new(id: ShardId, stores: Vec<Arc<Store>>, min_interval: Duration) -> Self {
        Self {
            id,
            stores,
            coalescer: Mutex::new(Coalescer::new(min_interval)),
            woken: Notify::new(),
            store_changed: Notify::new(),
            doubts: Mutex::default(),
            misfiled: Mutex::default(),
            label_losses: Mutex::default(),
        }
    }

    /// Asks for a targeted pass, or a whole one.
    pub(super) fn wake(&self, key: Option<&str>) {
        self.coalescer.lock().event(key, Instant::now());
        self.woken.notify_one();
    }

    pub(super) fn wake_for_chores(&self) {
        self.coalescer.lock().chores_at(Instant::now());
        self.woken.notify_one();
    }

    /// Ends once a pass is due.
    pub(super) async fn due(&self) {
        loop {
            let due = self.coalescer.lock().due();
            match due {
                Some(due) if due <= Instant::now() => return,
                Some(due) => tokio::select! {
                    () = sleep_until(due) => {}
                    () = self.woken.notified() => {}
                },
                None => self.woken.notified().await,
            }
        }
    }

    pub(super) fn note_store_change(&self) {
        self.store_changed.notify_waiters();
    }

    /// No pass will run until the doubt is cleared.
    pub(super) fn doubt(&self, input: InputIndex, id: ObjectId, doubt: Doubt) {
        let object = InputObject { input, id };
        let mut doubts = self.doubts.lock();
        if doubts.get(&object) != Some(&Doubt::Read) {
            doubts.insert(object, doubt);
        }
        drop(doubts);
        self.wake_for_chores();
    }

    /// Ends once the watches have shown every delete and binding that this shard made.
    pub(super) async fn writes_seen(&self) {
        loop {
            let changed = self.store_changed.notified();
            if !self.doubts.lock().iter().any(|(object, doubt)| self.awaits_watch(object, doubt)) {
                return;
            }
            changed.await;
        }
    }

    fn awaits_watch(&self, object: &InputObject, doubt: &Doubt) -> bool {
        let Some(cached) = self.stores[object.input].get(&object.id) else { return false };
        match doubt {
            Doubt::Read => false,
            Doubt::Deleted { uid } => *cached.uid == **uid,
            Doubt::Replaced { version } => cached.version <= *version,
        }
    }

    /// The objects to read live.
    pub(super) fn take_doubts(&self) -> Vec<InputObject> {
        let doubts = std::mem::take(&mut *self.doubts.lock());
        let stands = |(object, doubt): &(InputObject, Doubt)| *doubt == Doubt::Read || self.awaits_watch(object, doubt);
        doubts.into_iter().filter(stands).map(|(object, _)| object).collect()
    }

    pub(super) fn note_misfiled(&self, input: InputIndex, entry: Arc<Entry>) {
        self.misfiled.lock().insert(InputObject { input, id: entry.id.clone() }, entry);
        self.wake_for_chores();
    }

    pub(super) fn forget_misfiled(&self, input: InputIndex, id: &ObjectId) {
        let mut misfiled = self.misfiled.lock();
        if !misfiled.is_empty() {
            misfiled.remove(&InputObject { input, id: id.clone() });
        }
    }

    pub(super) fn count_label_loss(&self, input: InputIndex, old: &Entry, new: Option<&Entry>) {
        let object = || InputObject { input, id: old.id.clone() };
        match new {
            Some(new) if old.is_filed() && new.label.is_none() => {
                self.label_losses.lock().entry(object()).and_modify(|n| *n = n.saturating_add(1)).or_insert(1);
            }
            Some(_) => {}
            None => {
                self.label_losses.lock().remove(&object());
            }
        }
    }

    /// With no label, an object still reaches its shard as a stray. With a wrong one it would not.
    fn is_left_unlabelled(&self, input: InputIndex, entry: &Entry) -> bool {
        let losses = self.label_losses.lock().get(&InputObject { input, id: entry.id.clone() }).copied();
        entry.label.is_none() && losses.is_some_and(|losses| losses >= MOST_LABEL_LOSSES)
    }

    /// Objects whose label this shard should correct: up to `most` of other shards, and of each of its own inputs.
    pub(super) fn mislabelled(&self, most: usize) -> Vec<Mislabelled> {
        let mut found = Vec::new();
        for (object, entry) in self.misfiled.lock().iter().take(most) {
            found.push(Mislabelled { input: object.input, entry: entry.clone() });
        }
        for (input, store) in self.stores.iter().enumerate() {
            let own =
                store.unfiled(most, |entry| entry.shard() == Some(self.id) && !self.is_left_unlabelled(input, entry));
            found.extend(own.into_iter().map(|entry| Mislabelled { input, entry }));
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{cache::source::Placement, object::entry::Home};

    #[test]
    fn a_replaced_version_is_read_live_only_until_the_watch_brings_a_later_one() {
        let id = ObjectId::cluster("a");
        let shard = OwnedShard::new(ShardId(0), vec![Arc::new(Store::new(Placement::Filtered))], Duration::ZERO);
        let reads_with_cached = |version| {
            let entry = Entry {
                id: id.clone(),
                uid: "u".into(),
                version,
                home: Home::AsLabelled(shard.id),
                label: None,
                expiring: false,
                filtered_out: false,
                value: None,
            };
            shard.stores[0].put(entry.into(), version);
            shard.doubt(0, id.clone(), Doubt::Replaced { version: 7 });
            shard.take_doubts().len()
        };
        assert_eq!([7, 8].map(reads_with_cached), [1, 0]);
    }
}
