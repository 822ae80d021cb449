//! Prometheus metrics. Their names are part of the interface. No label names an object.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, prometheus_text},
    metrics::{
        MetricType,
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::ConstGauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use tokio::time::Instant;

use crate::{Gauge, ShardCount, ShardId, coalesce::Trigger, lease::permit::Permit, replica::RingCache, shard::Shard};

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

/// The metrics of one replica.
#[derive(Clone)]
pub struct Metrics {
    registry: Arc<Registry>,
    families: Arc<Families>,
    live: Arc<Live>,
}

struct Families {
    passes: Counters,
    pass_duration: Histograms,
    event_delay: Histograms,
    events: Counters,
    filtered: Counters,
    coalesced: Counters,
    writes: Counters,
    fenced: Counters,
    failed: Counters,
    handovers: Counters,
    panics: Counters,
    undecodable: Counters,
    received: Counters,
    silent: Counters,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::default();
        let mut histograms = |name, help| {
            let family = Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9)));
            registry.register(name, help, family.clone());
            family
        };
        let pass_duration = histograms("shoal_pass_duration_seconds", "Time to plan and execute a pass");
        let event_delay = histograms("shoal_event_to_pass_seconds", "Time from the first waiting event to its pass");
        let mut counters = |name, help| {
            let family = Counters::default();
            registry.register(name, help, family.clone());
            family
        };
        let families = Families {
            pass_duration,
            event_delay,
            passes: counters("shoal_passes", "Passes run"),
            events: counters("shoal_events", "Changes that reached a cache"),
            filtered: counters("shoal_events_filtered", "Changes that woke nothing"),
            coalesced: counters("shoal_events_coalesced", "Changes that shared a pass with an earlier one"),
            writes: counters("shoal_writes", "Writes sent, by result"),
            fenced: counters("shoal_writes_fenced", "Writes not sent because the shard's permit had lapsed"),
            failed: counters("shoal_writes_failed", "Writes that failed, other than by losing a race"),
            handovers: counters("shoal_handovers", "Shards that this replica took"),
            panics: counters("shoal_pass_panics", "Passes that panicked"),
            undecodable: counters("shoal_undecodable_objects", "Object versions that could not be decoded"),
            received: counters("shoal_watch_bytes", "Bytes received by lists and watches"),
            silent: counters("shoal_silent_watches", "Watches reopened because they fell silent"),
        };
        let live = Arc::new(Live::default());
        registry.register_collector(Box::new(live.clone()));
        Self { registry: registry.into(), families: families.into(), live }
    }

    /// Everything, in the Prometheus text format.
    pub fn render(&self) -> String {
        let mut text = String::new();
        // Writing to a `String` cannot fail.
        let _ = prometheus_text::encode(&mut text, &self.registry);
        text
    }

    /// Sets a gauge that belongs to the replica rather than to a shard.
    pub fn set(&self, gauge: Gauge) {
        self.live.own.lock().insert((gauge.name.clone(), gauge.labels.clone()), gauge);
    }

    /// The value of a gauge that was [set](Metrics::set) with no labels.
    pub fn get(&self, name: &str) -> Option<i64> {
        self.live.own.lock().get(&(name.to_owned(), Labels::new())).map(|gauge| gauge.value)
    }

    /// Adds to a counter of the replica's. Its samples get the suffix `_total`.
    pub fn count(&self, name: &'static str, help: &'static str, by: u64) {
        self.live.counters.lock().entry(name).or_insert((help, 0)).1 += by;
    }

    /// Whether some controller has seen this replica among its ring's members, or runs locally on synced caches.
    pub fn has_joined(&self) -> bool {
        self.live.rings().iter().any(|ring| {
            let state = ring.state.lock();
            state.listing.is_some() || state.shards.values().any(|owned| owned.caches.is_some())
        })
    }

    pub(crate) fn ring(&self, controller: &str) -> Arc<RingMetrics> {
        let labels = vec![("controller", controller.to_owned())];
        let families = self.families.clone();
        let counter = |family: &Counters| family.get_or_create_owned(&labels);
        let written = |result: &str| families.writes.get_or_create_owned(&with(&labels, "result", result));
        let ring = Arc::new(RingMetrics {
            events: counter(&families.events),
            filtered: counter(&families.filtered),
            coalesced: counter(&families.coalesced),
            fenced: counter(&families.fenced),
            failed: counter(&families.failed),
            handovers: counter(&families.handovers),
            panics: counter(&families.panics),
            received: counter(&families.received),
            silent: counter(&families.silent),
            writes: ["ok", "conflict", "error"].map(written),
            event_delay: families.event_delay.get_or_create_owned(&labels),
            state: Mutex::default(),
            families,
            labels,
        });
        self.live.rings.lock().push(Arc::downgrade(&ring));
        ring
    }
}

fn with(labels: &Labels, name: &'static str, value: impl ToString) -> Labels {
    labels.iter().cloned().chain([(name, value.to_string())]).collect()
}

pub(crate) enum Outcome {
    Done,
    Conflict,
    Failed,
    Fenced,
}

pub(crate) struct RingMetrics {
    families: Arc<Families>,
    labels: Labels,
    events: Counter,
    filtered: Counter,
    coalesced: Counter,
    fenced: Counter,
    failed: Counter,
    handovers: Counter,
    panics: Counter,
    received: Counter,
    silent: Counter,
    writes: [Counter; 3],
    event_delay: Histogram,
    state: Mutex<RingState>,
}

#[derive(Default)]
struct RingState {
    /// The shard count, members and unowned shards.
    listing: Option<[usize; 3]>,
    shards: BTreeMap<ShardId, Owned>,
}

struct Owned {
    permit: Arc<Permit>,
    caches: Option<(Weak<Shard>, Weak<RingCache>)>,
    gauges: Vec<Gauge>,
}

impl RingMetrics {
    pub fn listed(&self, count: ShardCount, members: usize, unowned: usize) {
        self.state.lock().listing = Some([count.get().into(), members, unowned]);
    }

    pub fn left(&self) {
        *self.state.lock() = RingState::default();
    }

    pub fn took(&self, permit: &Arc<Permit>) {
        self.handovers.inc();
        self.state
            .lock()
            .shards
            .insert(permit.shard, Owned { permit: permit.clone(), caches: None, gauges: Vec::new() });
    }

    pub fn opened(&self, shard: &Arc<Shard>, replica: &Arc<RingCache>) {
        if let Some(owned) = self.state.lock().shards.get_mut(&shard.id) {
            owned.caches = Some((Arc::downgrade(shard), Arc::downgrade(replica)));
        }
    }

    pub fn publish(&self, shard: ShardId, gauges: Vec<Gauge>) {
        if let Some(owned) = self.state.lock().shards.get_mut(&shard) {
            owned.gauges = gauges;
        }
    }

    pub fn released(&self, shard: ShardId) {
        self.state.lock().shards.remove(&shard);
    }

    pub fn passed(&self, shard: ShardId, trigger: &Trigger, started: Instant) {
        let labels = with(&self.labels, "shard", shard);
        self.families.pass_duration.get_or_create(&labels).observe(started.elapsed().as_secs_f64());
        self.families.passes.get_or_create(&with(&labels, "trigger", trigger.name())).inc();
        self.coalesced.inc_by(trigger.events.saturating_sub(1));
        trigger.first_event.iter().for_each(|at| self.event_delay.observe(started.duration_since(*at).as_secs_f64()));
    }

    pub fn event(&self, filtered: bool) {
        self.events.inc();
        self.filtered.inc_by(filtered.into());
    }

    pub fn wrote(&self, outcome: Outcome) {
        match outcome {
            Outcome::Done => self.writes[0].inc(),
            Outcome::Conflict => self.writes[1].inc(),
            Outcome::Failed => self.writes[2].inc() + self.failed.inc(),
            Outcome::Fenced => self.fenced.inc(),
        };
    }

    pub fn panicked(&self) {
        self.panics.inc();
    }

    pub fn undecodable(&self, kind: &str) {
        self.families.undecodable.get_or_create(&with(&self.labels, "kind", kind)).inc();
    }

    pub fn received(&self, bytes: usize) {
        self.received.inc_by(bytes as u64);
    }

    pub fn silent_watch(&self) {
        self.silent.inc();
    }

    /// Read at the scrape, so that a shard whose permit has lapsed shows nothing.
    fn gauges(&self, into: &mut Vec<Gauge>) {
        let gauge = |name, help, value: usize| Gauge {
            labels: self.labels.clone(),
            ..Gauge::new(name, help, value.try_into().unwrap_or(i64::MAX))
        };
        let state = self.state.lock();
        if let Some([count, members, unowned]) = state.listing {
            into.push(gauge("shoal_shards", "The shard count in force", count));
            into.push(gauge("shoal_members", "Replicas in the ring", members));
            into.push(gauge("shoal_unowned_shards", "Shards with no live owner", unowned));
        }
        for (id, owned) in state.shards.iter().filter(|(_, owned)| owned.permit.is_valid()) {
            into.push(
                gauge("shoal_shard_owner", "1 for each shard that this replica owns", 1).label("shard", id.to_string()),
            );
            into.extend(owned.gauges.iter().cloned());
            let Some((shard, replica)) = owned.caches.as_ref().and_then(|(s, r)| s.upgrade().zip(r.upgrade())) else {
                continue;
            };
            let mut objects = BTreeMap::<_, usize>::new();
            for (input, store) in shard.stores.iter().enumerate() {
                let own = store.snapshot().iter().filter(|entry| entry.shard() == Some(*id)).count();
                *objects.entry(&replica.source(input).resource.kind).or_default() += own;
            }
            into.extend(objects.into_iter().map(|(kind, count)| {
                gauge("shoal_shard_objects", "Objects in a shard", count)
                    .label("shard", id.to_string())
                    .label("kind", kind)
            }));
        }
    }
}

#[derive(Default)]
struct Live {
    rings: Mutex<Vec<Weak<RingMetrics>>>,
    own: Mutex<BTreeMap<(String, Labels), Gauge>>,
    /// The help and the value, by name.
    counters: Mutex<BTreeMap<&'static str, (&'static str, u64)>>,
}

impl Live {
    fn rings(&self) -> Vec<Arc<RingMetrics>> {
        let mut rings = self.rings.lock();
        rings.retain(|ring| ring.strong_count() > 0);
        rings.iter().filter_map(Weak::upgrade).collect()
    }
}

impl fmt::Debug for Live {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Live")
    }
}

impl Collector for Live {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for (name, (help, value)) in self.counters.lock().iter() {
            ConstCounter::new(*value).encode(encoder.encode_descriptor(name, help, None, MetricType::Counter)?)?;
        }
        let mut gauges: Vec<_> = self.own.lock().values().cloned().collect();
        self.rings().iter().for_each(|ring| ring.gauges(&mut gauges));
        gauges.sort_by(|a, b| a.name.cmp(&b.name));
        for family in gauges.chunk_by(|a, b| a.name == b.name) {
            let mut encoder = encoder.encode_descriptor(&family[0].name, family[0].help, None, MetricType::Gauge)?;
            for gauge in family {
                ConstGauge::new(gauge.value).encode(encoder.encode_family(&gauge.labels)?)?;
            }
        }
        Ok(())
    }
}
