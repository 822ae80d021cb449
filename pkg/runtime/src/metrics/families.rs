//! The counters and histograms of the runtime.

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

pub(super) type Labels = Vec<(&'static str, String)>;
pub(super) type Counters = Family<Labels, Counter>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

pub(super) struct Families {
    pub pass_duration: Histograms,
    pub event_delay: Histograms,
    pub passes: Counters,
    pub events: Counters,
    pub filtered: Counters,
    pub coalesced: Counters,
    pub writes: Counters,
    pub fenced: Counters,
    pub failed: Counters,
    pub handovers: Counters,
    pub panics: Counters,
    pub undecodable: Counters,
    pub received: Counters,
    pub silent: Counters,
    pub read_errors: Counters,
}

impl Families {
    pub fn register(registry: &mut Registry) -> Self {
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
        Self {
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
            read_errors: counters("shoal_read_errors", "Lists and watches that failed"),
        }
    }
}

pub(super) fn with(labels: &Labels, name: &'static str, value: impl ToString) -> Labels {
    labels.iter().cloned().chain([(name, value.to_string())]).collect()
}
