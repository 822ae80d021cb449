//! A simulated shard's owner: a replica of its own, with the real caches and worker, and simulated feeds.

use std::{
    borrow::Borrow,
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use futures::executor::block_on;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    cluster::{Cluster, Commit, ObjectType},
    selector::Selection,
    server::Server,
};
use crate::{
    cache::{feed::Sink, label::ShardLabel},
    engine::{ring_cache::RingCache, route::Route, worker::Worker},
    metrics::Metrics,
    object::{entry::Entry, kind::InputIndex},
    ring::{ShardCount, ShardId},
    world::{World, plan::Plan},
};

const RING: &str = "sim";

/// An object beside what is read from it once for all owners.
struct Filed<T> {
    object: T,
    /// The shard that its label names.
    under: Option<ShardId>,
    /// By input; `None` if the input does not select it.
    entries: Mutex<BTreeMap<InputIndex, Option<Entry>>>,
}

impl<T: Borrow<Value>> Filed<T> {
    fn new(label: &ShardLabel, object: T) -> Self {
        let value = object.borrow()["metadata"]["labels"][&label.key].as_str();
        Self { under: value.and_then(|value| label.parse(value)), object, entries: Mutex::default() }
    }
}

/// Stands in for a list and watch.
struct SimulatedFeed {
    route: Route,
    object_type: ObjectType,
    /// It leaves the shard label to [`Filed`], since the selector for strays names every shard and is slow.
    selection: Selection,
}

impl SimulatedFeed {
    fn new(route: Route) -> Self {
        let query = &route.source().query;
        Self { object_type: ObjectType::of_resource(&query.resource), selection: Selection::of(query), route }
    }

    /// The object's entry, if this feed selects it.
    fn entry(&self, filed: &Filed<impl Borrow<Value>>) -> Option<Entry> {
        let object = filed.object.borrow();
        let is_another_feeds = self.route.source().is_labelled() && filed.under != self.route.shard;
        if is_another_feeds {
            return None;
        }
        let decode = || self.selection.matches(object).then(|| self.route.decode(&object.to_string()).ok())?;
        filed.entries.lock().entry(self.route.input).or_insert_with(decode).clone()
    }

    fn deliver(&self, commit: &Commit<Filed<Arc<Value>>>) {
        if commit.object_type != self.object_type {
            return;
        }
        if let Some(entry) = commit.new.as_ref().and_then(|new| self.entry(new)) {
            self.route.arrived(entry);
        } else if let Some(entry) = commit.old.as_ref().and_then(|old| self.entry(old)) {
            self.route.left(&Entry { version: commit.version, ..entry });
        }
        self.route.advance(commit.version);
    }
}

pub(super) struct Owner {
    pub worker: Worker,
    /// Its watches are held back.
    pub lagging: bool,
    /// When it gets a whole pass, if nothing causes one before.
    pub resync_at: Option<Instant>,
    resync: Duration,
    feeds: Vec<SimulatedFeed>,
    /// What its watches have yet to deliver.
    inbox: VecDeque<Arc<Commit<Filed<Arc<Value>>>>>,
}

/// New owners for some shards, synced with what is stored and due for a whole pass.
pub(super) fn take_over(
    world: &World,
    count: ShardCount,
    shards: impl IntoIterator<Item = ShardId>,
    server: &Server,
) -> Vec<Owner> {
    let label = ShardLabel::new(RING, count);
    let mut stored = BTreeMap::new();
    for (object_type, objects) in &server.cluster.objects {
        stored.insert(
            object_type,
            objects.values().map(|object| Filed::new(&label, object.as_ref())).collect::<Vec<_>>(),
        );
    }

    let new_owner = |shard| {
        let cache = Arc::new(RingCache::new(world.clone(), RING, count, Metrics::new().ring(RING)));
        let worker = Worker::new(cache.clone(), cache.open(shard), |_, _| {});
        let routes = Route::shared(&cache).chain(Route::of_shard(&cache, shard));
        let feeds: Vec<_> = routes.map(SimulatedFeed::new).collect();
        for feed in &feeds {
            let objects = stored.get(&feed.object_type).into_iter().flatten();
            let entries = objects.filter_map(|object| feed.entry(object)).map(Arc::new);
            feed.route.listed(entries.collect(), server.cluster.version);
        }
        worker.shard.coalescer.lock().whole_at(server.now);
        let resync = world.resync.max(world.min_interval);
        Owner { worker, lagging: false, resync_at: None, resync, feeds, inbox: VecDeque::new() }
    };
    shards.into_iter().map(new_owner).collect()
}

/// Hands the cluster's new commits to every owner's watches.
pub(super) fn publish(cluster: &mut Cluster, count: ShardCount, owners: &mut [Owner]) {
    let label = ShardLabel::new(RING, count);
    let file = |object| Filed::new(&label, object);
    for Commit { object_type, version, old, new } in cluster.commits.drain(..) {
        let commit = Arc::new(Commit { object_type, version, old: old.map(file), new: new.map(file) });
        for owner in &mut *owners {
            owner.inbox.push_back(commit.clone());
        }
    }
}

impl Owner {
    pub fn due(&self) -> Option<Instant> {
        self.worker.shard.coalescer.lock().due()
    }

    pub fn resync_if_due(&mut self, now: Instant) {
        if let Some(at) = self.resync_at.take_if(|at| *at <= now) {
            self.worker.shard.coalescer.lock().whole_at(at);
        }
    }

    pub fn hear_watches(&mut self) {
        if self.lagging {
            return;
        }
        for commit in self.inbox.drain(..) {
            for feed in &self.feeds {
                feed.deliver(&commit);
            }
        }
    }

    pub fn pass(&mut self, server: &Mutex<Server>) {
        block_on(self.worker.observe(server)).expect("reads from the simulated cluster cannot fail");
        let now = server.lock().now;
        let pass = self.worker.begin(now, server.lock().cluster.now);
        if pass.trigger.whole {
            self.resync_at = now.checked_add(self.resync);
        }

        let plan = if pass.trigger.is_only_chores() {
            Plan::default()
        } else {
            let started = std::time::Instant::now();
            let plan = self.worker.plan(&pass).expect("the plan function panicked");
            server.lock().outcome.count_pass(started.elapsed());
            plan
        };
        block_on(self.worker.execute(&pass, plan, server));
    }
}
