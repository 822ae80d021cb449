//! Records what happens in one ring.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use prometheus_client::metrics::{counter::Counter, histogram::Histogram};

use super::{
    families::{Counters, Families, Labels, with},
    gauge::Gauge,
    standing::{RingSummary, Standing, TermGauges},
};
use crate::ring::ShardId;

pub(crate) enum WriteOutcome {
    Done,
    Conflict,
    Failed,
    Fenced,
}

/// A pass that has ended.
pub(crate) struct PassSummary {
    pub shard: ShardId,
    pub trigger: &'static str,
    pub duration: Duration,
    /// How many changes it was the pass for.
    pub events: u64,
    /// How long the first of them waited for it.
    pub event_delay: Option<Duration>,
}

/// Holds its own counters, so that each shows from the start and counting needs no lookup.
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
    writes_ok: Counter,
    writes_conflict: Counter,
    writes_error: Counter,
    event_delay: Histogram,
    standing: Mutex<Standing>,
}

impl RingMetrics {
    pub(super) fn new(families: Arc<Families>, controller: &str) -> Self {
        let labels = vec![("controller", controller.to_owned())];
        let counter = |family: &Counters| family.get_or_create_owned(&labels);
        let writes = |result: &str| families.writes.get_or_create_owned(&with(&labels, "result", result));
        Self {
            events: counter(&families.events),
            filtered: counter(&families.filtered),
            coalesced: counter(&families.coalesced),
            fenced: counter(&families.fenced),
            failed: counter(&families.failed),
            handovers: counter(&families.handovers),
            panics: counter(&families.panics),
            received: counter(&families.received),
            silent: counter(&families.silent),
            writes_ok: writes("ok"),
            writes_conflict: writes("conflict"),
            writes_error: writes("error"),
            event_delay: families.event_delay.get_or_create_owned(&labels),
            standing: Mutex::default(),
            families,
            labels,
        }
    }

    pub(super) fn has_joined(&self) -> bool {
        self.standing.lock().has_joined()
    }

    pub(super) fn gauges(&self) -> Vec<Gauge> {
        self.standing.lock().gauges(&self.labels)
    }

    pub fn listed_ring(&self, summary: RingSummary) {
        self.standing.lock().summary = Some(summary);
    }

    pub fn found_unreadable_leases(&self, count: usize) {
        self.standing.lock().unreadable_leases = Some(count);
    }

    pub fn withdrew_from_ring(&self) {
        self.standing.lock().summary = None;
    }

    pub fn left_ring(&self) {
        *self.standing.lock() = Standing::default();
    }

    /// The shard's gauges show only while `is_valid` holds.
    pub fn term_began(&self, shard: ShardId, is_valid: impl Fn() -> bool + Send + 'static) {
        self.handovers.inc();
        let term = TermGauges { is_valid: Box::new(is_valid), count_objects: None, published: Vec::new() };
        self.standing.lock().terms.insert(shard, term);
    }

    /// `count_objects` counts the shard's objects by kind.
    pub fn term_synced(&self, shard: ShardId, count_objects: impl Fn() -> BTreeMap<String, usize> + Send + 'static) {
        if let Some(term) = self.standing.lock().terms.get_mut(&shard) {
            term.count_objects = Some(Box::new(count_objects));
        }
    }

    pub fn publish(&self, shard: ShardId, gauges: Vec<Gauge>) {
        if let Some(term) = self.standing.lock().terms.get_mut(&shard) {
            term.published = gauges;
        }
    }

    pub fn term_ended(&self, shard: ShardId) {
        self.standing.lock().terms.remove(&shard);
    }

    pub fn passed(&self, pass: &PassSummary) {
        let labels = with(&self.labels, "shard", pass.shard);
        self.families.pass_duration.get_or_create(&labels).observe(pass.duration.as_secs_f64());
        self.families.passes.get_or_create(&with(&labels, "trigger", pass.trigger)).inc();
        self.coalesced.inc_by(pass.events.saturating_sub(1));
        if let Some(delay) = pass.event_delay {
            self.event_delay.observe(delay.as_secs_f64());
        }
    }

    pub fn panicked(&self) {
        self.panics.inc();
    }

    pub fn wrote(&self, outcome: WriteOutcome) {
        let counter = match outcome {
            WriteOutcome::Done => &self.writes_ok,
            WriteOutcome::Conflict => &self.writes_conflict,
            WriteOutcome::Fenced => &self.fenced,
            WriteOutcome::Failed => {
                self.failed.inc();
                &self.writes_error
            }
        };
        counter.inc();
    }

    pub fn cache_changed(&self) {
        self.events.inc();
    }

    pub fn change_woke_nothing(&self) {
        self.filtered.inc();
    }

    pub fn undecodable(&self, kind: &str) {
        self.families.undecodable.get_or_create(&with(&self.labels, "kind", kind)).inc();
    }

    pub fn received(&self, bytes: usize) {
        self.received.inc_by(bytes as u64);
    }

    pub fn read_failed(&self, kind: &str, verb: &str) {
        let labels = with(&with(&self.labels, "kind", kind), "verb", verb);
        self.families.read_errors.get_or_create(&labels).inc();
    }

    pub fn silent_watch(&self) {
        self.silent.inc();
    }
}
