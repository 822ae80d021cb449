//! Gives a pass's jobs their turns, as far as its allowance goes. The rest are queued, so that fresh
//! events are not kept waiting.

use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;
use tracing::{Instrument, Span, info_span};

use super::{
    executor::{Executor, Report},
    job::{Job, JobId},
};
use crate::{trace::Trace, world::plan::Steps};

/// A pass starts at most this many jobs, and none after this long. Urgent ones are exempt.
pub(super) const JOB_ALLOWANCE: usize = 32;
const TIME_ALLOWANCE: Duration = Duration::from_secs(1);
pub(super) const JOBS_AT_ONCE: usize = 8;
const SMALLEST_BATCH: usize = 2;

pub(super) struct Turn {
    pub job: JobId,
    /// `None` if the allowance ran out before the job.
    pub report: Option<Report>,
}

pub(super) struct Turns<'a> {
    pub executor: Executor<'a>,
    pub started: Instant,
    /// When the pass began, by the API server's clock.
    pub timestamp: Timestamp,
    pub join_trace: fn(&Span, &Trace),
}

impl Turns<'_> {
    /// Starts the jobs in order.
    pub async fn give(&self, jobs: Vec<Job>) -> Vec<Turn> {
        let turns = stream::iter(jobs).enumerate().map(|(position, job)| async move {
            Turn { job: job.id, report: self.run_if_allowed(position, job.steps).await }
        });
        turns.buffer_unordered(JOBS_AT_ONCE).collect().await
    }

    async fn run_if_allowed(&self, position: usize, steps: Steps) -> Option<Report> {
        if steps.urgent {
            return Some(self.run(steps).await);
        }
        if position >= JOB_ALLOWANCE || !self.has_time_for(position) {
            return None;
        }
        let _slot = self.executor.transport.slot().await;
        if !self.has_time_for(position) {
            return None;
        }
        Some(self.run(steps).await)
    }

    /// There is always time for the first, so that every pass gets somewhere.
    fn has_time_for(&self, position: usize) -> bool {
        position == 0 || self.executor.transport.now().duration_since(self.started) < TIME_ALLOWANCE
    }

    async fn run(&self, steps: Steps) -> Report {
        let span = steps.trace.as_ref().map_or_else(Span::none, |trace| self.journey_span(trace));
        let report = self.executor.run(steps.sequence, self.timestamp).instrument(span).await;
        if report.stopped.is_none() {
            for root in &steps.roots {
                let _recorded = self.journey_span(root).entered();
            }
        }
        report
    }

    fn journey_span(&self, trace: &Trace) -> Span {
        let span = info_span!(parent: None, "journey", otel.name = trace.name, about = trace.about);
        span.follows_from(Span::current());
        (self.join_trace)(&span, trace);
        span
    }
}

/// How many queued subjects the next pass should take. It follows how many get their turn, since the
/// steps of the others are planned and held in memory for nothing.
pub(super) fn next_batch_size(current: usize, turns: &[Turn]) -> usize {
    let served = turns.iter().filter(|turn| turn.report.is_some()).count();
    let size = if served < turns.len() {
        served
    } else if served >= current {
        current + 1
    } else {
        current
    };
    size.clamp(SMALLEST_BATCH, JOB_ALLOWANCE)
}
