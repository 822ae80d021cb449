//! What one owned shard shares between its task and the watches.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use crate::{ObjectId, ShardId, cache::store::Store, coalesce::Coalescer, object::Entry};

/// Why the cache may be behind what this shard did or heard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Doubt {
    /// Only a live read can tell.
    Read,
    /// The object with this UID was deleted. The watch is about to say so.
    Deleted(String),
}

type ObjectRef = (usize, ObjectId);

pub(crate) struct Shard {
    pub id: ShardId,
    pub stores: Vec<Arc<Store>>,
    pub coalescer: Mutex<Coalescer>,
    /// Something is newly due.
    pub woken: Notify,
    /// A cache changed, which may have cleared a doubt.
    pub news: Notify,
    doubts: Mutex<BTreeMap<ObjectRef, Doubt>>,
    /// Other shards' objects that carry this shard's label.
    misfiled: Mutex<BTreeMap<ObjectRef, Arc<Entry>>>,
}

impl Shard {
    pub fn new(id: ShardId, stores: Vec<Arc<Store>>, min_interval: Duration) -> Self {
        let coalescer = Mutex::new(Coalescer::new(min_interval));
        let (woken, news) = (Notify::new(), Notify::new());
        Self { id, stores, coalescer, woken, news, doubts: Mutex::default(), misfiled: Mutex::default() }
    }

    /// Asks for a targeted pass, or a whole one.
    pub fn wake(&self, key: Option<&str>) {
        self.coalescer.lock().event(key, Instant::now());
        self.woken.notify_one();
    }

    pub fn has_chores(&self) {
        self.coalescer.lock().chores(Instant::now());
        self.woken.notify_one();
    }

    pub fn heard(&self) {
        self.news.notify_waiters();
    }

    pub fn doubt(&self, input: usize, id: ObjectId, doubt: Doubt) {
        let mut doubts = self.doubts.lock();
        let known = doubts.entry((input, id)).or_insert(doubt.clone());
        if *known != Doubt::Read {
            *known = doubt;
        }
        drop(doubts);
        self.has_chores();
    }

    /// Drops the doubts that the watches have cleared, and says whether they may clear more.
    pub fn awaits_watch(&self) -> bool {
        let mut doubts = self.doubts.lock();
        doubts.retain(|(input, id), doubt| match doubt {
            Doubt::Read => true,
            Doubt::Deleted(uid) => self.stores[*input].get(id).is_some_and(|entry| *entry.uid == **uid),
        });
        doubts.values().any(|doubt| *doubt != Doubt::Read)
    }

    pub fn take_doubts(&self) -> Vec<ObjectRef> {
        self.awaits_watch();
        std::mem::take(&mut *self.doubts.lock()).into_keys().collect()
    }

    pub fn misfiled(&self, input: usize, entry: Arc<Entry>) {
        self.misfiled.lock().insert((input, entry.id.clone()), entry);
        self.has_chores();
    }

    pub fn refiled(&self, input: usize, id: &ObjectId) {
        let mut misfiled = self.misfiled.lock();
        if !misfiled.is_empty() {
            misfiled.remove(&(input, id.clone()));
        }
    }

    /// Objects whose label this shard should correct: up to `most` of each kind.
    pub fn to_relabel(&self, most: usize) -> Vec<(usize, Arc<Entry>)> {
        let unfiled = self.stores.iter().enumerate().flat_map(|(input, store)| {
            let own = store.unfiled(most).into_iter().filter(|entry| entry.shard() == Some(self.id));
            own.map(move |entry| (input, entry))
        });
        let misfiled: Vec<_> =
            self.misfiled.lock().iter().take(most).map(|(at, entry)| (at.0, entry.clone())).collect();
        misfiled.into_iter().chain(unfiled).collect()
    }
}
