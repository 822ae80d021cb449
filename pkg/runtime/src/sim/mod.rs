//! Runs a world with no cluster, through its real projections, filters, coalescer and executor.

mod cluster;

use std::{
    borrow::Borrow,
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, executor::block_on, future::BoxFuture};
use k8s_openapi::jiff::Timestamp;
use kube::api::ApiResource;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use tokio::{sync::OwnedSemaphorePermit, time::Instant};

use self::cluster::{Cluster, Event, identify, matches, type_of};
use crate::{
    Failure, Gauge, Metrics, ObjectId, Plan, Query, ShardCount, ShardId, World, Write,
    cache::decode::ShardLabel,
    input::Placement,
    object::Entry,
    pass::Worker,
    replica::{FeedId, RingCache},
    shard::Shard,
    transport::{Call, Transport},
};

/// More passes than this per object, with no time passing, is taken for a loop.
const PASSES_PER_OBJECT: usize = 200;

const RING: &str = "sim";

type Gate = Box<dyn FnMut(&Write) -> Fate + Send>;

/// What becomes of a write in a [`Sim`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fate {
    /// It is applied.
    Land,
    /// It is refused with this HTTP status and message.
    Refuse(u16, String),
    /// It is applied, and the reply is lost.
    LoseReply,
    /// It times out, and lands when [`Sim::land`] says so.
    Delay,
}

/// What a [`Sim`] did in one call.
#[derive(Debug, Default)]
pub struct Outcome {
    writes: Vec<Write>,
    passes: usize,
    planning: Duration,
}

impl Outcome {
    /// The writes that landed, without those that only set the shard label.
    pub fn writes(&self) -> &[Write] {
        &self.writes
    }

    /// How many passes ran.
    pub fn passes(&self) -> usize {
        self.passes
    }

    /// The real time spent in the plan function.
    pub fn planning(&self) -> Duration {
        self.planning
    }
}

struct Server {
    cluster: Cluster,
    gate: Gate,
    delayed: Vec<Call>,
    outcome: Outcome,
    now: Instant,
}

/// An object beside the shard that its label names, which is read once for all members.
struct Filed<T> {
    object: T,
    under: Option<ShardId>,
}

impl<T: Borrow<Value>> Filed<T> {
    fn new(label: &ShardLabel, object: T) -> Self {
        let under = object.borrow()["metadata"]["labels"][&label.key].as_str().and_then(|value| label.parse(value));
        Self { object, under }
    }

    /// The entry that a feed has for it, if any. The selector for strays names every shard, and is slow to read.
    fn entry(&self, replica: &RingCache, feed: FeedId, query: &Query) -> Option<Entry> {
        let object = self.object.borrow();
        let ours = replica.source(feed.input).placement != Placement::Labelled || self.under == feed.shard;
        (ours && matches(query, object)).then(|| replica.decode(feed.input, feed.shard, &object.to_string()).ok())?
    }
}

/// A shard, on a replica of its own.
struct Member {
    worker: Worker,
    /// Each query leaves the shard label out; see [`Filed::entry`].
    feeds: Vec<(FeedId, Query)>,
    /// Events that its watches have yet to deliver.
    inbox: VecDeque<Arc<Event<Filed<Value>>>>,
    lagging: bool,
}

/// A world and its objects, in memory and on a simulated clock.
///
/// Objects are anything that serializes with `apiVersion` and `kind`. The store keeps versions,
/// UIDs, preconditions and finalizers, but validates nothing, and no other controller runs.
pub struct Sim {
    world: World,
    count: ShardCount,
    server: Mutex<Server>,
    members: Vec<Member>,
}

impl Sim {
    /// A simulation of one shard.
    pub fn new(world: World) -> Self {
        Self::sharded(world, ShardCount::ONE)
    }

    /// A simulation of several shards, each with caches of its own.
    pub fn sharded(world: World, count: ShardCount) -> Self {
        let cluster = Cluster::new();
        // Ahead of the real clock, which stamps events, so that an event is always due at once.
        let now = Instant::now() + Duration::from_secs(86_400);
        let server =
            Server { cluster, gate: Box::new(|_| Fate::Land), delayed: vec![], outcome: Outcome::default(), now };
        Self { world, count, server: Mutex::new(server), members: Vec::new() }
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
        let (kind, id) = identify(&patch);
        let mut object = self.server.get_mut().cluster.get(&kind, &id).cloned().unwrap_or_default();
        json_patch::merge(&mut object, &patch);
        self.put(object);
        self.settle()
    }

    /// An object as it is stored.
    pub fn get(&self, resource: &ApiResource, id: &ObjectId) -> Option<Value> {
        self.server.lock().cluster.get(&type_of(resource), id).cloned()
    }

    /// All objects of a kind.
    pub fn list(&self, resource: &ApiResource) -> Vec<Value> {
        let server = self.server.lock();
        server.cluster.objects.get(&type_of(resource)).into_iter().flat_map(|all| all.values().cloned()).collect()
    }

    /// The gauges that plans have published.
    pub fn gauges(&self) -> Vec<Gauge> {
        self.members.iter().flat_map(|member| member.worker.gauges.values().flatten().cloned()).collect()
    }

    /// The simulated time.
    pub fn now(&self) -> Timestamp {
        self.server.lock().cluster.now
    }

    /// Decides the fate of every later write.
    pub fn intercept(&mut self, gate: impl FnMut(&Write) -> Fate + Send + 'static) {
        self.server.get_mut().gate = Box::new(gate);
    }

    /// Lets the oldest delayed write reach the store. False if there was none.
    pub fn land(&mut self) -> bool {
        let server = self.server.get_mut();
        let Some(Call::Write { write, body }) = server.delayed.drain(..1.min(server.delayed.len())).next() else {
            return false;
        };
        let _ = server.cluster.write(&write, &body);
        true
    }

    /// Holds a shard's watch events back, or lets them flow again.
    pub fn lag(&mut self, shard: ShardId, lagging: bool) {
        self.start();
        self.members.iter_mut().filter(|m| m.worker.shard.id == shard).for_each(|member| member.lagging = lagging);
    }

    /// Gives a shard to a new owner, which knows only what is stored.
    pub fn failover(&mut self, shard: ShardId) {
        self.start();
        self.members[usize::from(shard.0)] = self.join([shard]).remove(0);
    }

    /// Changes the shard count, and so every owner.
    pub fn reshard(&mut self, count: ShardCount) {
        self.count = count;
        self.members.clear();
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
        self.run(shard.0.into());
        std::mem::take(&mut self.server.get_mut().outcome)
    }

    /// Runs passes until none is due within the minimum interval.
    ///
    /// # Panics
    /// If passes never stop causing more.
    pub fn settle(&mut self) -> Outcome {
        self.run_until(None)
    }

    /// Lets time pass, with every pass that falls due, and settles.
    ///
    /// # Panics
    /// If passes never stop causing more.
    pub fn advance(&mut self, time: Duration) -> Outcome {
        let end = self.server.get_mut().now + time;
        self.run_until(Some(end))
    }

    fn run_until(&mut self, end: Option<Instant>) -> Outcome {
        self.start();
        let objects: usize = self.server.get_mut().cluster.objects.values().map(|all| all.len()).sum();
        let allowance = (objects + usize::from(self.count.get())) * PASSES_PER_OBJECT;
        let mut rounds = 0;
        loop {
            rounds += 1;
            assert!(
                rounds < allowance,
                "the world does not settle: {:#?}",
                self.server.get_mut().outcome.writes.last()
            );
            if (0..self.members.len()).fold(false, |any, member| self.run(member) | any) {
                continue;
            }
            let due = self.members.iter().filter_map(|member| member.worker.shard.coalescer.lock().due()).min();
            let server = self.server.get_mut();
            let soon = due.filter(|due| *due <= server.now + self.world.min_interval);
            let Some(next) = soon.or(end.filter(|end| *end > server.now).map(|end| due.unwrap_or(end).min(end))) else {
                return std::mem::take(&mut server.outcome);
            };
            rounds *= usize::from(end.is_none_or(|end| end <= server.now));
            let time = next - server.now;
            self.tick(time);
        }
    }

    fn start(&mut self) {
        if self.members.is_empty() {
            self.members = self.join(self.count.shards());
        }
    }

    fn join(&mut self, shards: impl IntoIterator<Item = ShardId>) -> Vec<Member> {
        self.publish();
        let (server, label) = (&*self.server.get_mut(), ShardLabel::new(RING, self.count));
        let stored: BTreeMap<_, Vec<_>> = (server.cluster.objects.iter())
            .map(|(kind, all)| (kind, all.values().map(|object| Filed::new(&label, object)).collect()))
            .collect();
        let join = |shard| {
            let replica = Arc::new(RingCache::new(self.world.clone(), RING, self.count, Metrics::new().ring(RING)));
            let worker = Worker::new(replica.clone(), replica.open(shard), |_, _| {});
            let feeds = replica.feeds(None).chain(replica.feeds(Some(shard)));
            let feeds: Vec<_> = feeds.map(|feed| (feed, replica.whole_input(feed.input))).collect();
            for (feed, query) in &feeds {
                let all = stored.get(&type_of(&query.resource)).into_iter().flatten();
                let entries = all.filter_map(|object| object.entry(&replica, *feed, query));
                replica.listed(*feed, entries.map(Arc::new).collect(), server.cluster.version);
            }
            worker.shard.coalescer.lock().whole_at(server.now);
            Member { worker, feeds, inbox: VecDeque::new(), lagging: false }
        };
        shards.into_iter().map(join).collect()
    }

    fn publish(&mut self) {
        let label = ShardLabel::new(RING, self.count);
        for Event { kind, version, old, new } in self.server.get_mut().cluster.events.drain(..) {
            let [old, new] = [old, new].map(|object| object.map(|object| Filed::new(&label, object)));
            let event = Arc::new(Event { kind, version, old, new });
            self.members.iter_mut().for_each(|member| member.inbox.push_back(event.clone()));
        }
    }

    /// Whether anything was due.
    fn run(&mut self, member: usize) -> bool {
        self.publish();
        let (now, wall) = (self.server.get_mut().now, self.now());
        let (member, transport) = (&mut self.members[member], &self.server);
        member.deliver();
        let worker = &mut member.worker;
        if worker.shard.coalescer.lock().due().is_none_or(|due| due > now) {
            return false;
        }
        // Reads from the store cannot fail.
        let _ = block_on(worker.observe(transport));
        let trigger = worker.trigger(now);
        let mut plan = Plan::default();
        if trigger.whole || !trigger.keys.is_empty() {
            let started = std::time::Instant::now();
            plan = worker.plan(&trigger, now, wall).expect("the plan function panicked");
            let outcome = &mut transport.lock().outcome;
            outcome.passes += 1;
            outcome.planning += started.elapsed();
        }
        block_on(worker.execute(&trigger, plan, wall, transport));
        true
    }
}

impl Member {
    fn deliver(&mut self) {
        let replica = &self.worker.replica;
        for event in self.inbox.drain(..if self.lagging { 0 } else { self.inbox.len() }) {
            let ours =
                |query: &Query| (&query.resource.api_version, &query.resource.kind) == (&event.kind.0, &event.kind.1);
            for (feed, query) in self.feeds.iter().filter(|(_, query)| ours(query)) {
                let decode = |object: &Option<Filed<Value>>| object.as_ref()?.entry(replica, *feed, query);
                if let Some(entry) = decode(&event.new) {
                    replica.arrived(*feed, entry);
                } else if let Some(mut entry) = decode(&event.old) {
                    entry.version = event.version;
                    replica.left(*feed, &entry);
                }
                replica.advance(*feed, event.version);
            }
        }
    }
}

impl Transport for Mutex<Server> {
    fn send<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<String, Failure>> {
        let mut server = self.lock();
        let reply = match call {
            Call::List(query) => Ok(server.cluster.list(query)),
            Call::Write { write, body } => match (server.gate)(write) {
                Fate::Refuse(code, message) => Err(Failure::http(code, message)),
                Fate::Delay => {
                    server.delayed.push(call.clone());
                    Err(Failure::other("no answer in time"))
                }
                fate @ (Fate::Land | Fate::LoseReply) => {
                    let reply = server.cluster.write(write, body);
                    if reply.is_ok() && !write.is_only_label() {
                        server.outcome.writes.push(write.clone());
                    }
                    if fate == Fate::Land { reply } else { Err(Failure::other("no answer in time")) }
                }
            },
        };
        std::future::ready(reply.map(|reply| reply.to_string())).boxed()
    }

    fn check_permit(&self) -> Result<(), Failure> {
        Ok(())
    }

    fn slot(&self) -> BoxFuture<'_, Option<OwnedSemaphorePermit>> {
        std::future::ready(None).boxed()
    }

    fn await_watch<'a>(&'a self, _: &'a Shard) -> BoxFuture<'a, ()> {
        std::future::ready(()).boxed()
    }

    fn now(&self) -> Instant {
        self.lock().now
    }
}
