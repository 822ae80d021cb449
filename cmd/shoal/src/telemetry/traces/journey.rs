//! The trace of a node's journey, which crosses passes and replicas.
//!
//! Its ticket names the root span's ID before that span exists, and the SDK lets nobody choose an
//! ID. So the root starts as a child of that ID, and takes it over just before it is exported.

use std::collections::HashMap;

use opentelemetry::{
    Context,
    propagation::TextMapPropagator,
    trace::{SpanContext, SpanId},
};
use opentelemetry_sdk::{propagation::TraceContextPropagator, trace::SpanData};
use shoal_runtime::Trace;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// Marks the span that is to become the one that its parent context names.
const ROOT: &str = "shoal.root";

/// Puts a span into its trace. Having the same parent, the root is sampled as its children are.
pub fn join_trace(span: &Span, trace: &Trace) {
    let carrier = HashMap::from([("traceparent".to_owned(), trace.traceparent.clone())]);
    let parent = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);
    let has_joined = span.set_parent(parent).is_ok();
    if has_joined && trace.root {
        span.set_attribute(ROOT, true);
    }
}

/// Gives a marked span its parent's ID, and no parent.
pub(super) fn promote_if_root(span: &mut SpanData) {
    if !span.attributes.iter().any(|attribute| attribute.key.as_str() == ROOT) {
        return;
    }
    span.attributes.retain(|attribute| attribute.key.as_str() != ROOT);

    let own = &span.span_context;
    let is_remote = false;
    span.span_context =
        SpanContext::new(own.trace_id(), span.parent_span_id, own.trace_flags(), is_remote, own.trace_state().clone());
    span.parent_span_id = SpanId::INVALID;
    span.parent_span_is_remote = false;
}
