//! All that one replica caches for one ring, and the routing of changes to its shards.
//! It does no I/O, so the simulator runs it unchanged.

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use parking_lot::{Mutex, RwLock};
use tracing::warn;

use crate::{
    Failure, ObjectId, Query, Ring, ShardCount, ShardId, Wake, World,
    cache::{
        decode::{ShardLabel, decode},
        store::{Delta, Lane, Store},
    },
    input::{Placement, Source},
    metrics::RingMetrics,
    object::Entry,
    shard::{Doubt, Shard},
    wake::Target,
};

/// One list-and-watch of one input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FeedId {
    pub input: usize,
    /// The shard whose label it selects; `None` if it serves the whole replica.
    pub shard: Option<ShardId>,
}

pub(crate) struct RingCache {
    pub world: World,
    pub ring: Ring,
    pub label: ShardLabel,
    pub metrics: Arc<RingMetrics>,
    /// By input; `None` where each shard has its own store.
    shared: Vec<Option<Arc<Store>>>,
    shards: RwLock<BTreeMap<ShardId, Arc<Shard>>>,
    /// Versions already logged as undecodable, since every list repeats them.
    complaints: Mutex<BTreeMap<(usize, ObjectId), u64>>,
}

impl RingCache {
    pub fn new(world: World, ring_name: &str, count: ShardCount, metrics: Arc<RingMetrics>) -> Self {
        let broadcast =
            |source: &Source| (source.placement == Placement::Broadcast).then(|| Arc::new(Store::new(false)));
        let shared = world.inputs.iter().map(|input| broadcast(input.source())).collect();
        let (ring, label) = (Ring::new(count), ShardLabel::new(ring_name, count));
        Self { world, ring, label, metrics, shared, shards: RwLock::default(), complaints: Mutex::default() }
    }

    pub fn source(&self, input: usize) -> &Source {
        self.world.inputs[input].source()
    }

    pub fn shared(&self, input: usize) -> Option<&Arc<Store>> {
        self.shared.get(input)?.as_ref()
    }

    pub fn open(&self, id: ShardId) -> Arc<Shard> {
        let own = |input| Arc::new(Store::new(self.source(input).placement == Placement::Labelled));
        let stores = (0..self.shared.len()).map(|input| self.shared(input).cloned().unwrap_or_else(|| own(input)));
        let shard = Arc::new(Shard::new(id, stores.collect(), self.world.min_interval));
        self.shards.write().insert(id, shard.clone());
        shard
    }

    pub fn close(&self, id: ShardId) {
        self.shards.write().remove(&id);
    }

    /// The feeds that serve the whole replica, or those of one shard.
    pub fn feeds(&self, shard: Option<ShardId>) -> impl Iterator<Item = FeedId> {
        (0..self.shared.len())
            .filter(move |input| shard.is_none() || self.source(*input).placement == Placement::Labelled)
            .map(move |input| FeedId { input, shard })
    }

    /// Selects all of an input, whatever its shard.
    pub fn whole_input(&self, input: usize) -> Query {
        let source = self.source(input);
        let mut query = Query::all(&source.resource);
        query.namespace.clone_from(&source.namespace);
        query.labels.clone_from(&source.labels);
        query.fields.clone_from(&source.fields);
        query
    }

    pub fn query(&self, feed: FeedId) -> Query {
        let query = self.whole_input(feed.input);
        match (feed.shard, self.lane(feed)) {
            (Some(shard), _) => query.labels(self.label.own(shard)),
            (None, Lane::Strays) => query.labels(self.label.strays()),
            (None, Lane::Main) => query,
        }
    }

    pub fn lane(&self, feed: FeedId) -> Lane {
        let labelled = self.source(feed.input).placement == Placement::Labelled;
        if labelled && feed.shard.is_none() { Lane::Strays } else { Lane::Main }
    }

    /// The stores that a feed fills, each with its shard unless it is shared.
    fn sinks(&self, feed: FeedId) -> Vec<(Arc<Store>, Option<Arc<Shard>>)> {
        if let Some(store) = self.shared(feed.input) {
            return vec![(store.clone(), None)];
        }
        let shards = self.shards.read();
        let served = shards.values().filter(|shard| feed.shard.is_none_or(|id| id == shard.id));
        served.map(|shard| (shard.stores[feed.input].clone(), Some(shard.clone()))).collect()
    }

    /// `shard` is the one that is likely to have the object, if that is known.
    pub fn decode(&self, input: usize, shard: Option<ShardId>, json: &str) -> Result<Entry, Failure> {
        let cache =
            self.shared(input).cloned().or_else(|| Some(self.shards.read().get(&shard?)?.stores[input].clone()));
        let (mut entry, problem) = decode(&*self.world.inputs[input], &self.ring, &self.label, json, cache.as_deref())
            .map_err(Failure::other)?;
        if let Some(problem) = problem {
            if self.complaints.lock().insert((input, entry.id.clone()), entry.version) != Some(entry.version) {
                let kind = &self.source(input).resource.kind;
                warn!(kind, object = %entry.id, "cannot decode an object, and will leave it alone: {problem}");
                self.metrics.undecodable(kind);
            }
            entry.key.get_or_insert_with(|| ("".into(), EVERYWHERE));
        } else if let Some(mut complaints) = Some(self.complaints.lock()).filter(|all| !all.is_empty()) {
            complaints.remove(&(input, entry.id.clone()));
        }
        Ok(entry)
    }

    /// What to keep of a listed object until the list ends, if anything. One that has not changed
    /// is shared with the cache, so that a relist does not double the memory.
    pub fn keep(&self, feed: FeedId, entry: Entry) -> Option<Arc<Entry>> {
        let (home, shards) = (entry.shard()?, self.shards.read());
        let store =
            self.shared(feed.input).or_else(|| Some(&shards.get(&feed.shard.unwrap_or(home))?.stores[feed.input]));
        let known = store
            .and_then(|store| store.get(&entry.id))
            .filter(|known| known.version == entry.version && known.uid == entry.uid);
        known.or_else(|| (store.is_some() || home == EVERYWHERE).then(|| entry.into()))
    }

    pub fn arrived(&self, feed: FeedId, entry: Entry) {
        let entry = Arc::new(entry);
        for (store, shard) in self.sinks(feed) {
            self.put(feed.input, &store, shard.as_deref(), &entry, entry.version);
        }
    }

    /// A watch said DELETED.
    pub fn left(&self, feed: FeedId, entry: &Entry) {
        self.complaints.lock().remove(&(feed.input, entry.id.clone()));
        for (store, shard) in self.sinks(feed) {
            match shard.filter(|_| self.source(feed.input).placement == Placement::Labelled) {
                Some(shard) => {
                    shard.refiled(feed.input, &entry.id);
                    if entry.expiring {
                        self.notify(feed.input, store.remove(&entry.id, entry.version));
                    } else if store.get(&entry.id).is_some_and(|known| known.version < entry.version) {
                        // It may only have been relabelled. Leaving a watch is not deletion.
                        shard.doubt(feed.input, entry.id.clone(), Doubt::Read);
                    }
                }
                None => self.notify(feed.input, store.remove(&entry.id, entry.version)),
            }
        }
    }

    pub fn advance(&self, feed: FeedId, version: u64) {
        self.sinks(feed).iter().for_each(|(store, _)| store.advance(self.lane(feed), version));
    }

    pub fn listed(&self, feed: FeedId, entries: Vec<Arc<Entry>>, version: u64) {
        let ids: BTreeSet<_> = entries.iter().map(|entry| &entry.id).collect();
        let labelled = self.source(feed.input).placement == Placement::Labelled;
        // No pass may see half a list.
        let _whole = self.world.merging.write();
        for (store, shard) in self.sinks(feed) {
            store.rewind(self.lane(feed), version);
            entries.iter().for_each(|entry| self.put(feed.input, &store, shard.as_deref(), entry, version));
            for id in store.unlisted(self.lane(feed), &ids, version) {
                match shard.as_ref().filter(|_| labelled) {
                    Some(shard) => shard.doubt(feed.input, id, Doubt::Read),
                    None => self.notify(feed.input, store.remove(&id, version)),
                }
            }
            store.advance(self.lane(feed), version);
            if store.set_missing(false) {
                self.wake(vec![Target::All]);
            }
        }
    }

    /// An optional kind's CRD is not installed.
    pub fn kind_missing(&self, feed: FeedId) {
        for (store, _) in self.sinks(feed) {
            if store.set_missing(true) {
                store.snapshot().iter().for_each(|entry| drop(store.remove(&entry.id, entry.version)));
                self.wake(vec![Target::All]);
            }
        }
    }

    /// A reply or a live read showed the object, or its absence, at version `as_of`.
    pub fn learned(&self, shard: &Shard, input: usize, id: &ObjectId, entry: Option<Entry>, as_of: u64) {
        let store = &shard.stores[input];
        shard.refiled(input, id);
        match entry {
            Some(entry) => self.put(input, store, self.shared(input).is_none().then_some(shard), &entry.into(), as_of),
            None => self.notify(input, store.remove(id, as_of)),
        }
    }

    fn put(&self, input: usize, store: &Store, shard: Option<&Shard>, entry: &Arc<Entry>, as_of: u64) {
        let here = |home| home == EVERYWHERE || shard.is_none_or(|shard| shard.id == home);
        if entry.shard().is_some_and(here) {
            self.notify(input, store.put(entry.clone(), as_of));
        } else if store.get(&entry.id).is_some() {
            self.notify(input, store.remove(&entry.id, as_of));
        }
        let Some(shard) = shard.filter(|_| self.source(input).placement == Placement::Labelled) else { return };
        shard.heard();
        match entry.shard() {
            Some(home) if home == shard.id && !entry.is_filed() => shard.has_chores(),
            Some(home) if home != shard.id && entry.label == Some(shard.id) => shard.misfiled(input, entry.clone()),
            Some(_) | None => {}
        }
    }

    fn notify(&self, input: usize, delta: Option<Delta>) {
        let Some(Delta { old, new }) = delta else { return };
        let mut wake = Wake { replica: self, targets: Vec::new() };
        let input = &self.world.inputs[input];
        let judge = || {
            if !old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| input.same(old, new)) {
                input.wake(old.as_deref(), new.as_deref(), &mut wake);
            }
        };
        if catch_unwind(AssertUnwindSafe(judge)).is_err() {
            wake.all();
        }
        self.metrics.event(wake.targets.is_empty());
        self.wake(wake.targets);
        self.shards.read().values().for_each(|shard| shard.heard());
    }

    pub fn wake(&self, targets: Vec<Target>) {
        let shards = self.shards.read();
        for target in targets {
            match target {
                Target::All | Target::Shard(EVERYWHERE) => shards.values().for_each(|shard| shard.wake(None)),
                Target::Shard(id) => shards.get(&id).into_iter().for_each(|shard| shard.wake(None)),
                Target::Key(id, key) => shards.get(&id).into_iter().for_each(|shard| shard.wake(Some(&key))),
            }
        }
    }
}

/// The home of an undecodable object whose key is unknown: no shard may take it for absent.
pub(crate) const EVERYWHERE: ShardId = ShardId(u16::MAX);
