//! One pass: observe, plan, execute, and what is remembered about each subject in between.

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;
use tracing::{Instrument, Span, debug, error, info_span, warn};

use crate::{
    Answer, Event, Failure, Gauge, Plan, Steps, Trace, Verb, View, Write,
    coalesce::Trigger,
    effect::Reply,
    execute::{Executor, Report},
    input::Kind,
    plan::Step,
    replica::RingCache,
    shard::{Doubt, Shard},
    transport::Transport,
    world::Planner,
};

/// A pass starts work on at most this many subjects, and on none after this long.
/// The rest are queued, so that fresh events are not kept waiting.
const SUBJECT_ALLOWANCE: usize = 32;
const TIME_ALLOWANCE: Duration = Duration::from_secs(1);
const SMALLEST_BATCH: usize = 2;
const SUBJECTS_AT_ONCE: usize = 8;
const ANSWER_LIFETIME: Duration = Duration::from_secs(5);
/// Lost races are retried at once this many times before they count as failures.
const FREE_RACES: u32 = 3;
/// No key looks like this, so label chores cannot collide with a planner's subjects.
const CHORE: &str = "\0label ";

#[derive(Default)]
pub(crate) struct Memory {
    pub answers: Vec<Answer>,
    pub results: Vec<(usize, Reply)>,
    pub failures: Vec<Failure>,
    strikes: u32,
    retry_at: Option<Instant>,
}

pub(crate) fn backoff(strikes: u32) -> Duration {
    (Duration::from_millis(100) * 2_u32.pow(strikes.min(10))).min(Duration::from_secs(30))
}

/// The state of one shard's task. Having `&mut` of it is what keeps passes from overlapping.
pub(crate) struct Worker {
    pub replica: Arc<RingCache>,
    pub shard: Arc<Shard>,
    pub gauges: BTreeMap<String, Vec<Gauge>>,
    pub gauges_changed: bool,
    planner: Planner,
    subjects: BTreeMap<String, Memory>,
    /// By subject, the Events that need not be sent again.
    told: BTreeMap<String, BTreeSet<Event>>,
    /// How many queued subjects a pass takes. It follows how many get their turn, since the steps
    /// of the others are planned and held in memory for nothing.
    batch: usize,
    panics: u32,
    join_trace: fn(&Span, &Trace),
}

impl Worker {
    pub fn new(replica: Arc<RingCache>, shard: Arc<Shard>, join_trace: fn(&Span, &Trace)) -> Self {
        let planner = (replica.world.planner)();
        let (gauges, subjects, told) = Default::default();
        let batch = SUBJECTS_AT_ONCE;
        Self { replica, shard, gauges, gauges_changed: false, planner, subjects, told, batch, panics: 0, join_trace }
    }

    fn executor<'a>(&'a self, transport: &'a dyn Transport) -> Executor<'a> {
        Executor { replica: &self.replica, shard: &self.shard, transport }
    }

    /// Brings the caches up to the shard's own writes. No pass may run until this succeeds.
    pub async fn observe(&mut self, transport: &dyn Transport) -> Result<(), Failure> {
        transport.await_watch(&self.shard).await;
        let executor = &self.executor(transport);
        let reads = stream::iter(self.shard.take_doubts()).map(|(input, id)| async move {
            let result = executor.resolve(input, &id).await;
            result.inspect_err(|_| executor.shard.doubt(input, id, Doubt::Read))
        });
        reads.buffer_unordered(SUBJECTS_AT_ONCE).collect::<Vec<_>>().await.into_iter().collect()
    }

    pub fn trigger(&mut self, now: Instant) -> Trigger {
        self.shard.coalescer.lock().take(now, self.batch)
    }

    /// Calls the planner. `None` if it panicked; the pass is then retried.
    pub fn plan(&mut self, trigger: &Trigger, now: Instant, wall: Timestamp) -> Option<Plan> {
        for memory in self.subjects.values_mut() {
            memory.answers.retain(|answer| now.duration_since(answer.at) < ANSWER_LIFETIME);
        }
        let tables: Vec<_> = {
            let _whole = self.replica.world.merging.read();
            self.shard.stores.iter().map(|store| store.snapshot()).collect()
        };
        let (replica, shard, subjects) = (&*self.replica, self.shard.id, &self.subjects);
        let view = View { replica, shard, tables: &tables, trigger, subjects, now: wall };
        let mut plan = Plan::default();
        match catch_unwind(AssertUnwindSafe(|| (self.planner)(&view, &mut plan))) {
            Ok(()) => {
                self.panics *= u32::from(!trigger.whole);
                Some(plan)
            }
            Err(panic) => {
                let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                error!(%shard, panic = message, "a pass panicked, and will be retried");
                self.replica.metrics.panicked();
                self.planner = (self.replica.world.planner)();
                self.panics += 1;
                self.shard.coalescer.lock().whole_at(now + backoff(self.panics));
                None
            }
        }
    }

    /// Applies a plan as far as the allowance goes. Returns how many writes were sent.
    pub async fn execute(&mut self, trigger: &Trigger, plan: Plan, wall: Timestamp, transport: &dyn Transport) -> u64 {
        let started = transport.now();
        let work = self.schedule(trigger, plan, started);
        let (executor, join_trace) = (&self.executor(transport), self.join_trace);
        let runs = stream::iter(work.into_iter().enumerate()).map(|(turn, (subject, steps))| async move {
            let in_time = || turn == 0 || transport.now().duration_since(started) < TIME_ALLOWANCE;
            if !(steps.urgent || turn < SUBJECT_ALLOWANCE && in_time()) {
                return (subject, None);
            }
            let _slot = if steps.urgent { None } else { transport.slot().await };
            if !(steps.urgent || in_time()) {
                return (subject, None);
            }
            let span = |trace: &Trace| {
                let span = info_span!(parent: None, "journey", otel.name = trace.name, about = trace.about);
                span.follows_from(Span::current());
                join_trace(&span, trace);
                span
            };
            let report =
                executor.run(steps.steps, wall).instrument(steps.trace.as_ref().map_or(Span::none(), span)).await;
            steps.roots.iter().filter(|_| report.stopped.is_none()).for_each(|root| span(root).in_scope(|| ()));
            (subject, Some(report))
        });
        let reports: Vec<_> = runs.buffer_unordered(SUBJECTS_AT_ONCE).collect().await;

        let served = reports.iter().filter(|(_, report)| report.is_some()).count();
        let batch = if served < reports.len() { served } else { self.batch + usize::from(served >= self.batch) };
        self.batch = batch.clamp(SMALLEST_BATCH, SUBJECT_ALLOWANCE);

        let (now, mut writes) = (transport.now(), 0);
        for (subject, report) in reports {
            match report {
                Some(report) => {
                    writes += report.writes;
                    self.remember(subject, report, now, wall);
                }
                None if subject.starts_with(CHORE) => self.shard.coalescer.lock().chores(now),
                None => self.shard.coalescer.lock().postpone(&subject, now),
            }
        }
        writes
    }

    /// Sets the plan's timers and gauges, and returns the subjects that may run, in order.
    fn schedule(&mut self, trigger: &Trigger, mut plan: Plan, now: Instant) -> Vec<(String, Steps)> {
        self.add_chores(&mut plan);
        let postponed: BTreeSet<_> =
            plan.subjects.extract_if(.., |(_, steps)| steps.postponed).map(|(subject, _)| subject).collect();
        let covered = |subject: &str| {
            (trigger.whole || trigger.keys.contains(subject) || subject.starts_with(CHORE))
                && !postponed.contains(subject)
        };
        let mut stale: BTreeMap<_, _> = self.subjects.extract_if(.., |subject, _| covered(subject)).collect();
        stale.values_mut().for_each(|memory| memory.results.clear());
        let mut told: BTreeMap<_, _> = self.told.extract_if(.., |subject, _| covered(subject)).collect();
        self.gauges_changed |= self.gauges.extract_if(.., |subject, _| covered(subject)).count() > 0;

        let mut coalescer = self.shard.coalescer.lock();
        plan.again.into_iter().filter_map(|delay| now.checked_add(delay)).for_each(|at| coalescer.whole_at(at));
        postponed.iter().for_each(|subject| coalescer.postpone(subject, now));
        coalescer.urgent.retain(|subject| !covered(subject));
        let mut work = Vec::new();
        for (subject, mut steps) in plan.subjects {
            coalescer.urgent.extend(steps.urgent.then(|| subject.clone()));
            steps
                .again
                .into_iter()
                .filter_map(|delay| now.checked_add(delay))
                .for_each(|at| coalescer.key_at(&subject, at));
            if !steps.gauges.is_empty() {
                self.gauges.insert(subject.clone(), std::mem::take(&mut steps.gauges));
                self.gauges_changed = true;
            }
            if let Some(before) = told.remove(&subject).or_else(|| self.told.remove(&subject)) {
                let repeats =
                    |step: &mut Step| matches!(step, Step::Tell { event, once: true } if before.contains(event));
                for step in steps.steps.extract_if(.., repeats) {
                    if let Step::Tell { event, .. } = step {
                        self.told.entry(subject.clone()).or_default().insert(event);
                    }
                }
            }
            if steps.steps.is_empty() {
                continue;
            }
            self.subjects.extend(stale.remove_entry(&subject));
            match self.subjects.get(&subject).and_then(|memory| memory.retry_at).filter(|at| *at > now) {
                Some(at) if subject.starts_with(CHORE) => coalescer.chores(at),
                Some(at) => coalescer.key_at(&subject, at),
                None => work.push((subject, steps)),
            }
        }
        work.sort_by_key(|(subject, steps)| (!steps.urgent, !trigger.keys.contains(subject)));
        work
    }

    /// Corrects labels, except on objects that the plan is about to write to.
    fn add_chores(&self, plan: &mut Plan) {
        let backing_off = self.subjects.keys().filter(|subject| subject.starts_with(CHORE)).count();
        for (input, entry) in self.shard.to_relabel(SUBJECT_ALLOWANCE + backing_off + 1) {
            let Some(home) = entry.shard() else { continue };
            let touches =
                |step: &Step| matches!(step, Step::Write(w) if w.kind.input == Some(input) && w.id == entry.id);
            if plan.subjects.iter().any(|(_, steps)| steps.steps.iter().any(touches)) {
                self.shard.coalescer.lock().chores(Instant::now() + backoff(3));
                continue;
            }
            let kind = Arc::new(Kind { resource: self.replica.source(input).resource.clone(), input: Some(input) });
            let patch = json!({"metadata": {"labels": {&self.replica.label.key: self.replica.label.value(home)}}});
            plan.subject(&format!("{CHORE}{input} {}", entry.id)).push(Write::on(&kind, &entry, Verb::Merge, patch));
        }
    }

    fn remember(&mut self, subject: String, report: Report, now: Instant, wall: Timestamp) {
        let mut memory = self.subjects.remove(&subject).unwrap_or_default();
        if report.acted {
            memory.answers.clear();
            memory.failures = report.tolerated;
        }
        if !report.told.is_empty() {
            self.told.entry(subject.clone()).or_default().extend(report.told);
        }
        let mut next = (!report.answers.is_empty() || !report.results.is_empty()).then_some(now);
        memory.results = report.results;
        memory.answers.extend(report.answers);
        match report.stopped {
            // An answer is only half of an attempt, so it does not end a run of failures.
            None => memory.strikes *= u32::from(!report.acted),
            Some(failure) if failure.fenced => next = Some(now),
            Some(failure) => {
                memory.strikes += 1;
                let step = failure.write.as_ref().map(ToString::to_string);
                let quiet = failure.is_race() && memory.strikes <= FREE_RACES;
                if quiet {
                    debug!(subject, step, "lost a race; planning again");
                } else {
                    let reason = failure.redacted();
                    warn!(
                        subject = subject.trim_start_matches('\0'),
                        step, reason, "a step failed, and will be retried"
                    );
                }
                memory.retry_at = (!quiet).then(|| now + backoff(memory.strikes));
                next = Some(memory.retry_at.unwrap_or(now));
                memory.failures.truncate(usize::from(report.acted) * memory.failures.len());
                memory.failures.push(failure);
            }
        }
        memory.failures.iter_mut().filter(|f| f.at == Timestamp::UNIX_EPOCH).for_each(|failure| failure.at = wall);

        let mut coalescer = self.shard.coalescer.lock();
        match next {
            Some(at) if subject.starts_with(CHORE) => coalescer.chores(at),
            Some(at) if at > now => coalescer.key_at(&subject, at),
            Some(_) => coalescer.resume(&subject, now),
            None => {}
        }
        if memory.strikes > 0 || !memory.answers.is_empty() || !memory.results.is_empty() || !memory.failures.is_empty()
        {
            self.subjects.insert(subject, memory);
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;

    use super::*;
    use crate::{Input, ShardId, Sim, World};

    #[test]
    fn a_postponed_subject_keeps_its_gauge_and_gets_its_turn() {
        let mut world = World::new("test");
        let nodes = world.input(
            Input::filtered().project(|node: Node| node.metadata.labels.unwrap_or_default()).wakes(|change, wake| {
                wake.key(change.key);
                wake.all();
            }),
        );
        world.plan(move |view, plan| {
            for node in view.iter(&nodes).filter(|node| view.covers(node.key())) {
                let steps = plan.subject(node.key());
                steps.extend(node.contains_key("doomed").then(|| node.delete()));
                if view.is_queued(node.key()) {
                    steps.postpone();
                } else {
                    steps.gauge(Gauge::new(node.name(), "", 1));
                }
            }
        });
        let mut sim = Sim::new(world);
        let mut put = |labels: serde_json::Value| {
            for index in 0..100 {
                sim.put(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": format!("n{index}"), "labels": labels}}));
            }
            sim.tick(Duration::from_secs(1));
            (sim.step(ShardId(0)).writes().len(), sim.gauges().len(), sim.settle().writes().len())
        };
        assert_eq!(put(json!(null)), (0, SUBJECTS_AT_ONCE, 0));
        assert_eq!(put(json!({"doomed": "yes"})), (SUBJECTS_AT_ONCE, 100, 100 - SUBJECTS_AT_ONCE));
    }
}
