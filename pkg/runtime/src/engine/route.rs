//! Takes what one feed hears to the stores that it fills.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    ring_cache::{Destination, RingCache},
    shard::{Doubt, OwnedShard},
};
use crate::{
    cache::{feed::Sink, source::Source, store::Lane},
    object::{
        entry::{Entry, Home},
        kind::InputIndex,
    },
    request::{failure::Failure, query::Query},
    ring::ShardId,
    world::wake::Target,
};

pub(crate) struct Route {
    cache: Arc<RingCache>,
    pub input: InputIndex,
    /// The shard whose label the feed selects; `None` if it serves all of the replica's shards.
    pub shard: Option<ShardId>,
}

impl Route {
    /// One for each input. A labelled input's brings only its strays.
    pub fn shared(cache: &Arc<RingCache>) -> impl Iterator<Item = Self> {
        (0..cache.world.inputs.len()).map(|input| Self { cache: cache.clone(), input, shard: None })
    }

    /// One for each labelled input.
    pub fn of_shard(cache: &Arc<RingCache>, shard: ShardId) -> impl Iterator<Item = Self> {
        let labelled = Self::shared(cache).filter(|route| route.source().is_labelled());
        labelled.map(move |route| Self { shard: Some(shard), ..route })
    }

    pub fn source(&self) -> &Source {
        self.cache.source(self.input)
    }

    pub fn lane(&self) -> Lane {
        if self.source().is_labelled() && self.shard.is_none() { Lane::Strays } else { Lane::Main }
    }

    fn destinations(&self) -> Vec<Destination> {
        if let Some(store) = self.cache.shared_store(self.input) {
            return vec![Destination { input: self.input, store: store.clone(), owner: None }];
        }
        let shards = self.cache.shards();
        let served = shards.values().filter(|shard| self.shard.is_none_or(|id| id == shard.id));
        served.map(|shard| self.cache.destination(self.input, shard)).collect()
    }

    /// The destination's shard, if objects reach it by label. One that leaves such a feed may only
    /// have been relabelled, so it is gone only once a live read says so.
    fn labelling_shard<'a>(&self, destination: &'a Destination) -> Option<&'a OwnedShard> {
        destination.owner.as_deref().filter(|_| self.source().is_labelled())
    }
}

impl Sink for Route {
    fn query(&self) -> Query {
        let whole_input = self.source().query.clone();
        match (self.shard, self.lane()) {
            (Some(shard), _) => whole_input.labels(self.cache.label.filed_under(shard).to_string()),
            (None, Lane::Strays) => whole_input.labels(self.cache.label.strays().to_string()),
            (None, Lane::Main) => whole_input,
        }
    }

    fn is_optional(&self) -> bool {
        self.source().optional
    }

    fn decode(&self, json: &str) -> Result<Entry, Failure> {
        self.cache.decode(self.input, self.shard, json)
    }

    /// An object that has not changed is shared with its store, so that a new list does not double the memory.
    fn keep(&self, entry: Entry) -> Option<Arc<Entry>> {
        if entry.home == Home::Nowhere {
            return None;
        }
        let Some(store) = self.cache.store(self.input, self.shard.or(entry.shard())) else {
            return (entry.home == Home::Everywhere).then(|| entry.into());
        };
        let unchanged = store.get(&entry.id).filter(|known| known.is_version(&entry.uid, entry.version));
        Some(unchanged.unwrap_or_else(|| entry.into()))
    }

    fn listed(&self, entries: Vec<Arc<Entry>>, version: u64) {
        let ids: BTreeSet<_> = entries.iter().map(|entry| &entry.id).collect();
        // No pass may see half a list.
        let _merging = self.cache.world.merging.write();
        for destination in self.destinations() {
            let store = &destination.store;
            store.rewind(self.lane(), version);
            for entry in &entries {
                self.cache.put(&destination, entry, version);
            }
            for id in store.unlisted(self.lane(), &ids, version) {
                match self.labelling_shard(&destination) {
                    Some(shard) => shard.doubt(self.input, id, Doubt::Read),
                    None => self.cache.remove(&destination, &id, version),
                }
            }
            store.advance(self.lane(), version);

            if store.is_kind_missing() {
                store.set_kind_missing(false);
                self.cache.wake(&Target::All);
            }
        }
    }

    fn kind_missing(&self) {
        for Destination { store, .. } in self.destinations() {
            if store.is_kind_missing() {
                continue;
            }
            store.set_kind_missing(true);
            for entry in store.snapshot().iter() {
                store.remove(&entry.id, entry.version);
            }
            self.cache.wake(&Target::All);
        }
    }

    fn arrived(&self, entry: Entry) {
        let entry = Arc::new(entry);
        for destination in self.destinations() {
            self.cache.put(&destination, &entry, entry.version);
        }
    }

    fn left(&self, entry: &Entry) {
        self.cache.forget_complaint(self.input, &entry.id);
        if self.source().judges_last_state {
            self.arrived(entry.clone());
        }
        for destination in self.destinations() {
            let Some(shard) = self.labelling_shard(&destination) else {
                self.cache.remove(&destination, &entry.id, entry.version);
                continue;
            };
            shard.forget_misfiled(self.input, &entry.id);
            if entry.expiring {
                self.cache.remove(&destination, &entry.id, entry.version);
            } else if destination.store.get(&entry.id).is_some_and(|known| known.version < entry.version) {
                shard.doubt(self.input, entry.id.clone(), Doubt::Read);
            }
        }
    }

    fn advance(&self, version: u64) {
        for destination in self.destinations() {
            destination.store.advance(self.lane(), version);
        }
    }
}
