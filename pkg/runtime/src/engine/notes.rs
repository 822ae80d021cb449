//! What a shard's owner keeps about each subject from one pass to the next.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use super::executor::Report;
use crate::{
    metrics::gauge::Gauge,
    request::{event::Event, failure::Failure},
    world::{
        memory::Memory,
        plan::{Step, Subject},
        trigger::Trigger,
    },
};

/// No plan sees a live read that is older.
const ANSWER_LIFETIME: Duration = Duration::from_secs(5);

/// The subjects that a plan has the last word on: what it does not repeat for them is over.
pub(super) struct Coverage<'a> {
    pub trigger: &'a Trigger,
    pub postponed: BTreeSet<String>,
}

impl Coverage<'_> {
    pub fn includes(&self, subject: &str) -> bool {
        self.trigger.covers(subject) && !self.postponed.contains(subject)
    }
}

/// Answers, results and failures, for the next view.
#[derive(Default)]
pub(super) struct Memories {
    pub by_subject: BTreeMap<String, Memory>,
}

impl Memories {
    pub fn drop_old_answers(&mut self, now: Instant) {
        for memory in self.by_subject.values_mut() {
            memory.answers.retain(|answer| now.duration_since(answer.at) < ANSWER_LIFETIME);
        }
    }

    /// A pass has seen the results of the subjects that it covers. The rest is kept until their steps have run.
    pub fn note_planned(&mut self, coverage: &Coverage<'_>, has_steps: impl Fn(&str) -> bool) {
        self.by_subject.retain(|subject, memory| {
            if !coverage.includes(subject) {
                return true;
            }
            memory.results.clear();
            has_steps(subject)
        });
    }

    /// `planned_at` is when the pass began.
    pub fn record(&mut self, subject: String, report: Report, planned_at: Timestamp) {
        let mut memory = self.by_subject.remove(&subject).unwrap_or_default();
        let stopped = report.stopped.filter(|failure| !failure.fenced);
        if report.acted {
            memory.answers.clear();
        }
        if report.acted || stopped.is_some() {
            let failures = report.tolerated.into_iter().chain(stopped);
            memory.failures = failures.map(|failure| Failure { at: planned_at, ..failure }).collect();
        }
        memory.results = report.results;
        for answer in report.answers {
            memory.answers.retain(|older| older.query != answer.query);
            memory.answers.push(answer);
        }
        if !memory.is_empty() {
            self.by_subject.insert(subject, memory);
        }
    }
}

/// The gauges that plans have published.
#[derive(Default)]
pub(super) struct Gauges {
    by_subject: BTreeMap<String, Vec<Gauge>>,
    pub changed: bool,
}

impl Gauges {
    pub fn all(&self) -> Vec<Gauge> {
        self.by_subject.values().flatten().cloned().collect()
    }

    /// Takes the gauges out of `planned`.
    pub fn update(&mut self, coverage: &Coverage<'_>, planned: &mut [Subject]) {
        let before = self.by_subject.len();
        self.by_subject.retain(|subject, _| !coverage.includes(subject));
        self.changed |= self.by_subject.len() != before;

        for subject in planned.iter_mut().filter(|subject| !subject.steps.gauges.is_empty()) {
            self.by_subject.insert(subject.name.clone(), std::mem::take(&mut subject.steps.gauges));
            self.changed = true;
        }
    }
}

/// The Events that are to be sent once, and have been.
#[derive(Default)]
pub(super) struct Told {
    by_subject: BTreeMap<String, BTreeSet<Event>>,
}

impl Told {
    pub fn record(&mut self, subject: &str, events: impl IntoIterator<Item = Event>) {
        for event in events {
            self.by_subject.entry(subject.into()).or_default().insert(event);
        }
    }

    /// Takes the Events that were sent already out of `planned`, and forgets those that it does not repeat.
    pub fn drop_repeats(&mut self, coverage: &Coverage<'_>, planned: &mut [Subject]) {
        let mut repeated = Self::default();
        for subject in planned {
            let Some(sent) = self.by_subject.remove(&subject.name) else { continue };
            subject.steps.sequence.retain(|step| match step {
                Step::TellOnce(event) if sent.contains(event) => {
                    repeated.record(&subject.name, [event.clone()]);
                    false
                }
                _ => true,
            });
        }
        self.by_subject.retain(|subject, _| !coverage.includes(subject));
        self.by_subject.extend(repeated.by_subject);
    }
}
