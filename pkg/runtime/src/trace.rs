//! Spans that outlive a pass.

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
