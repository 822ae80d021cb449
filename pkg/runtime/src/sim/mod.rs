//! Runs a world with no cluster, through its real projections, filters, coalescer and executor.

mod apply;
mod cluster;
mod owner;
mod selector;
pub(crate) mod server;

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::api::ApiResource;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use tokio::time::Instant;

use self::{
    cluster::{ObjectType, id_of},
    owner::Owner,
    server::{Fate, Outcome, Server},
};
use crate::{
    metrics::gauge::Gauge,
    object::id::ObjectId,
    request::write::Write,
    ring::{ShardCount, ShardId},
    world::World,
};

/// More passes than this per object, with no time passing, is taken for a loop.
const PASSES_PER_OBJECT: usize = 200;

/// A world and its objects, in memory and on a simulated clock.
///
/// Objects are anything that serializes with `apiVersion` and `kind`. The store keeps versions,
/// UIDs, preconditions and finalizers, but validates nothing, and no other controller runs.
///
/// ```
/// use std::time::Duration;
///
/// use shoal_runtime::{Sim, World};
///
/// let mut sim = Sim::new(World::new("idle").resync(Duration::from_secs(60)));
/// assert_eq!(sim.settle().passes(), 1);
/// assert_eq!(sim.advance(Duration::from_secs(150)).passes(), 2);
/// ```
pub struct Sim {
    world: World,
    count: ShardCount,
    server: Mutex<Server>,
    /// By shard. Empty until something runs.
    owners: Vec<Owner>,
}

/// How it went when every shard had one chance.
enum Round {
    /// None had anything due.
    Idle,
    Busy,
    /// A write has ended the run.
    Stopped,
}

impl Sim {
    /// A simulation of one shard.
    pub fn new(world: World) -> Self {
        Self::sharded(world, ShardCount::ONE)
    }

    /// A simulation of several shards, each with caches of its own.
    pub fn sharded(world: World, count: ShardCount) -> Self {
        Self { world, count, server: Mutex::new(Server::new()), owners: Vec::new() }
    }

    /// Adds an object.
    #[must_use]
    pub fn with(mut self, object: impl Serialize) -> Self {
        self.put(object);
        self
    }

    /// Creates or replaces an object, and runs nothing yet.
    ///
    /// # Panics
    /// If it does not serialize to an object.
    pub fn put(&mut self, object: impl Serialize) {
        let object = serde_json::to_value(object).ok().filter(Value::is_object).expect("not a Kubernetes object");
        self.server.get_mut().cluster.store(object);
    }

    /// Applies a JSON merge patch, if the object exists, and runs nothing yet.
    pub fn patch(&mut self, resource: &ApiResource, id: &ObjectId, patch: &Value) {
        if let Some(mut object) = self.get(resource, id) {
            json_patch::merge(&mut object, patch);
            self.put(object);
        }
    }

    /// Deletes an object as far as its finalizers allow, and runs nothing yet.
    pub fn delete(&mut self, resource: &ApiResource, id: &ObjectId) {
        if let Some(object) = self.get(resource, id) {
            self.server.get_mut().cluster.delete(object);
        }
    }

    /// Merges `object` into the one of its name, or creates it, and settles.
    pub fn update(&mut self, object: impl Serialize) -> Outcome {
        let patch = serde_json::to_value(object).unwrap_or_default();
        let stored = self.server.get_mut().cluster.get(&ObjectType::of(&patch), &id_of(&patch));
        let mut object = stored.cloned().unwrap_or_default();
        json_patch::merge(&mut object, &patch);
        self.put(object);
        self.settle()
    }

    /// An object as it is stored.
    pub fn get(&self, resource: &ApiResource, id: &ObjectId) -> Option<Value> {
        self.server.lock().cluster.get(&ObjectType::of_resource(resource), id).cloned()
    }

    /// All objects of a kind.
    pub fn list(&self, resource: &ApiResource) -> Vec<Value> {
        let server = self.server.lock();
        let objects = server.cluster.objects.get(&ObjectType::of_resource(resource));
        objects.map(|by_id| by_id.values().map(|object| Value::clone(object)).collect()).unwrap_or_default()
    }

    /// The gauges that plans have published.
    pub fn gauges(&self) -> Vec<Gauge> {
        self.owners.iter().flat_map(|owner| owner.worker.gauges()).collect()
    }

    /// The simulated time.
    pub fn now(&self) -> Timestamp {
        self.server.lock().cluster.now
    }

    /// Decides the fate of every later write.
    pub fn intercept(&mut self, gate: impl FnMut(&Write) -> Fate + Send + 'static) {
        self.server.get_mut().fate_of = Box::new(gate);
    }

    /// Lets the oldest delayed write reach the store. False if there was none.
    pub fn land(&mut self) -> bool {
        self.server.get_mut().land_oldest_delayed()
    }

    /// Holds a shard's watch events back, or lets them flow again.
    pub fn lag(&mut self, shard: ShardId, lagging: bool) {
        self.start();
        if let Some(owner) = self.owners.get_mut(usize::from(shard.0)) {
            owner.lagging = lagging;
        }
    }

    /// Gives a shard to a new owner, which knows only what is stored.
    pub fn failover(&mut self, shard: ShardId) {
        self.start();
        self.owners[usize::from(shard.0)] = self.take_over([shard]).remove(0);
    }

    /// Changes the shard count, and so every owner.
    pub fn reshard(&mut self, count: ShardCount) {
        self.count = count;
        self.owners.clear();
    }

    /// Lets time pass, and runs nothing yet.
    pub fn tick(&mut self, time: Duration) {
        let server = self.server.get_mut();
        server.now += time;
        server.cluster.now += time;
    }

    /// Runs one pass on a shard, if one is due.
    pub fn step(&mut self, shard: ShardId) -> Outcome {
        self.start();
        self.pass_if_due(shard);
        std::mem::take(&mut self.server.get_mut().outcome)
    }

    /// Runs passes until none is due within the minimum interval.
    ///
    /// # Panics
    /// If passes never stop causing more.
    pub fn settle(&mut self) -> Outcome {
        self.run_until(None, &|_| false)
    }

    /// Lets time pass, with every pass that falls due, and settles. A [resync](World::resync) comes exactly on time.
    ///
    /// # Panics
    /// If passes never stop causing more.
    pub fn advance(&mut self, time: Duration) -> Outcome {
        self.advance_until(time, |_| false)
    }

    /// Like [`Sim::advance`], but it returns after the first pass that lands a write for which `stop` holds.
    /// No other pass has seen that write yet.
    ///
    /// # Panics
    /// If passes never stop causing more.
    pub fn advance_until(&mut self, time: Duration, stop: impl Fn(&Write) -> bool) -> Outcome {
        let end = self.server.get_mut().now + time;
        self.run_until(Some(end), &stop)
    }

    fn run_until(&mut self, end: Option<Instant>, stop: &dyn Fn(&Write) -> bool) -> Outcome {
        self.start();
        let objects: usize = self.server.get_mut().cluster.objects.values().map(|by_id| by_id.len()).sum();
        let allowance = (objects + usize::from(self.count.get())) * PASSES_PER_OBJECT;
        let mut rounds = 0;
        loop {
            rounds += 1;
            let last_write = self.server.get_mut().outcome.writes().last();
            assert!(rounds < allowance, "the world does not settle: {last_write:#?}");
            match self.round(stop) {
                Round::Busy => continue,
                Round::Stopped => return std::mem::take(&mut self.server.get_mut().outcome),
                Round::Idle => {}
            }

            let now = self.server.get_mut().now;
            let end = end.filter(|end| *end > now);
            let Some(next) = self.next_stop(now, end) else {
                return std::mem::take(&mut self.server.get_mut().outcome);
            };
            // Passes that time brings on the way to `end` are no sign of a loop.
            if end.is_some() {
                rounds = 0;
            }
            self.tick(next - now);
        }
    }

    /// The moment to skip to when nothing is due now. `None` if the world has settled.
    fn next_stop(&self, now: Instant, end: Option<Instant>) -> Option<Instant> {
        // Resyncs never end, so they are waited for only on the way to `end`.
        let end = end.map(|end| self.owners.iter().filter_map(|owner| owner.resync_at).fold(end, Instant::min));
        match self.owners.iter().filter_map(Owner::due).min() {
            Some(due) if due <= now + self.world.min_interval => Some(due),
            Some(due) => end.map(|end| end.min(due)),
            None => end,
        }
    }

    fn start(&mut self) {
        if self.owners.is_empty() {
            self.owners = self.take_over(self.count.shards());
        }
    }

    fn take_over(&mut self, shards: impl IntoIterator<Item = ShardId>) -> Vec<Owner> {
        self.publish();
        owner::take_over(&self.world, self.count, shards, self.server.get_mut())
    }

    fn publish(&mut self) {
        owner::publish(&mut self.server.get_mut().cluster, self.count, &mut self.owners);
    }

    /// Gives every shard one chance.
    fn round(&mut self, stop: &dyn Fn(&Write) -> bool) -> Round {
        let mut round = Round::Idle;
        for shard in self.count.shards() {
            let earlier_writes = self.server.get_mut().outcome.writes().len();
            if self.pass_if_due(shard) {
                round = Round::Busy;
            }
            if self.server.get_mut().outcome.writes()[earlier_writes..].iter().any(stop) {
                return Round::Stopped;
            }
        }
        round
    }

    /// Whether anything was due.
    fn pass_if_due(&mut self, shard: ShardId) -> bool {
        self.publish();
        let owner = &mut self.owners[usize::from(shard.0)];
        owner.hear_watches();
        owner.resync_if_due(self.server.get_mut().now);
        let is_due = owner.due().is_some_and(|due| due <= self.server.get_mut().now);
        if is_due {
            owner.pass(&self.server);
        }
        is_due
    }
}
