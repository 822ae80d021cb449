//! What a pass decides, as plain data.

use std::{collections::HashMap, time::Duration};

use crate::{Effect, Event, Query, Write, effect::Request};

/// The steps of one pass, by subject.
///
/// A subject is any name for a piece of work, usually an object's key. Its steps run in order and
/// stop at the first failure. Subjects run concurrently, and fail and back off on their own.
#[derive(Default)]
pub struct Plan {
    pub(crate) subjects: Vec<(String, Steps)>,
    index: HashMap<String, usize>,
    pub(crate) again: Option<Duration>,
}

impl Plan {
    /// The steps for a subject.
    pub fn subject(&mut self, name: &str) -> &mut Steps {
        let index = self.index.get(name).copied().unwrap_or_else(|| {
            self.index.insert(name.into(), self.subjects.len());
            self.subjects.push((name.into(), Steps::default()));
            self.subjects.len() - 1
        });
        &mut self.subjects[index].1
    }

    /// Adds a write whose subject is the object that it writes to.
    pub fn push(&mut self, write: Write) {
        self.subject(&format!("{}/{}", write.resource().plural, write.object())).push(write);
    }

    /// Asks for a whole pass after this long, or at the minimum interval if that is later.
    pub fn again_in(&mut self, delay: Duration) {
        self.again = Some(self.again.map_or(delay, |known| known.min(delay)));
    }
}

pub(crate) enum Step {
    Write(Write),
    Ask(Query),
    Perform(usize, Request),
    Tell { event: Event, once: bool },
}

/// What a pass does for one subject.
#[derive(Default)]
pub struct Steps {
    pub(crate) steps: Vec<Step>,
    pub(crate) again: Option<Duration>,
    pub(crate) urgent: bool,
    pub(crate) postponed: bool,
    pub(crate) trace: Option<Trace>,
    pub(crate) roots: Vec<Trace>,
    pub(crate) gauges: Vec<Gauge>,
}

impl Steps {
    /// Adds a write. A second write to one object is conditional on the result of the first.
    pub fn push(&mut self, write: Write) -> &mut Self {
        self.steps.push(Step::Write(write));
        self
    }

    /// Adds a live read. A targeted pass follows at once, with the [answer](crate::View::answer).
    pub fn ask(&mut self, query: Query) -> &mut Self {
        self.steps.push(Step::Ask(query));
        self
    }

    /// Adds work outside the API server. A targeted pass follows at once, with the [result](crate::View::result).
    pub fn perform<E: Send + 'static, R>(&mut self, effect: Effect<E, R>, request: E) -> &mut Self {
        self.steps.push(Step::Perform(effect.index, Box::new(request)));
        self
    }

    /// Adds an Event.
    pub fn tell(&mut self, event: Event) -> &mut Self {
        self.steps.push(Step::Tell { event, once: false });
        self
    }

    /// Adds an Event about a state that lasts. It is sent once for as long as every pass over this
    /// subject repeats it, and again by the shard's next owner.
    pub fn tell_once(&mut self, event: Event) -> &mut Self {
        self.steps.push(Step::Tell { event, once: true });
        self
    }

    /// Asks for a targeted pass after this long. Any pass that covers the subject clears the timer.
    pub fn again_in(&mut self, delay: Duration) -> &mut Self {
        self.again = Some(self.again.map_or(delay, |known| known.min(delay)));
        self
    }

    /// Runs these steps before other subjects', so that a long queue cannot delay them.
    pub fn urgent(&mut self) -> &mut Self {
        self.urgent = true;
        self
    }

    /// Queues the subject for a targeted pass. This pass does nothing for it, and its answers,
    /// failures and gauges stay.
    pub fn postpone(&mut self) {
        self.postponed = true;
    }

    /// Records these steps in a trace that outlives the pass.
    pub fn trace(&mut self, trace: Trace) -> &mut Self {
        if trace.root {
            self.roots.push(trace);
        } else {
            self.trace = Some(trace);
        }
        self
    }

    /// Publishes a gauge until a pass covers this subject again, or the shard is lost.
    pub fn gauge(&mut self, gauge: Gauge) -> &mut Self {
        self.gauges.push(gauge);
        self
    }
}

impl Extend<Write> for Steps {
    fn extend<I: IntoIterator<Item = Write>>(&mut self, writes: I) {
        self.steps.extend(writes.into_iter().map(Step::Write));
    }
}

/// A span in a trace that crosses passes and replicas.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trace {
    /// The span's name.
    pub name: String,
    /// What the trace is about.
    pub about: String,
    /// A W3C `traceparent`.
    pub traceparent: String,
    /// Whether this span is the one that `traceparent` names, rather than a child of it.
    pub root: bool,
}

impl Trace {
    /// The first span of a trace. It is recorded if the subject's steps all succeed.
    pub fn root(name: impl Into<String>, about: impl Into<String>, traceparent: impl Into<String>) -> Self {
        Self { root: true, ..Self::child(name, about, traceparent) }
    }

    /// A span around the subject's steps, under the root.
    pub fn child(name: impl Into<String>, about: impl Into<String>, traceparent: impl Into<String>) -> Self {
        Self { name: name.into(), about: about.into(), traceparent: traceparent.into(), root: false }
    }
}

/// One sample of an integer gauge.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gauge {
    /// The metric's name.
    pub name: String,
    /// Its help text.
    pub help: &'static str,
    /// Its labels.
    pub labels: Vec<(&'static str, String)>,
    /// Its value.
    pub value: i64,
}

impl Gauge {
    /// A sample with no labels.
    pub fn new(name: impl Into<String>, help: &'static str, value: i64) -> Self {
        Self { name: name.into(), help, labels: Vec::new(), value }
    }

    /// Adds a label.
    #[must_use]
    pub fn label(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.labels.push((name, value.into()));
        self
    }
}
