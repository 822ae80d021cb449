//! Exports spans by OTLP, as the standard `OTEL_*` variables say.
//!
//! Spans go through a bounded queue to a thread of their own, and are dropped when it is full.
//! So a collector that is slow or gone delays nothing.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use hyper_rustls::HttpsConnectorBuilder;
use opentelemetry::{
    KeyValue,
    propagation::TextMapPropagator,
    trace::{SpanContext, SpanId, TracerProvider},
};
use opentelemetry_http::hyper::HyperClient;
use opentelemetry_otlp::{WithHttpConfig, WithTonicConfig, tonic_types::transport::ClientTlsConfig};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    propagation::TraceContextPropagator,
    trace::{SdkTracer, SdkTracerProvider, SpanData, SpanExporter},
};
use shoal_runtime::Trace;
use tokio::runtime::Handle;
use tracing::{Span, info, warn};
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// Marks the span that is to become the one that its parent context names.
const ROOT: &str = "shoal.root";
const LAST_EXPORT: Duration = Duration::from_secs(2);

pub struct Traces(SdkTracerProvider);

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The setting for traces, or else that for all signals.
fn otlp(setting: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{setting}")))
}

impl Traces {
    pub(super) fn from_env(identity: &str) -> Result<Option<Self>> {
        let wanted = match variable("OTEL_TRACES_EXPORTER").as_deref() {
            None => otlp("ENDPOINT").is_some(),
            Some("otlp") => true,
            Some("none") => false,
            Some(other) => bail!("OTEL_TRACES_EXPORTER is {other:?}; use otlp or none"),
        };
        if !wanted || variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        let exporter = Exporter { otlp: connect()?, runtime: Handle::current(), failing: false.into() };
        let given = variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
        let name = variable("OTEL_SERVICE_NAME").is_none().then_some(("service.name", "shoal"));
        let defaults = [("service.instance.id", identity), ("service.version", env!("CARGO_PKG_VERSION"))];
        let defaults = defaults.into_iter().chain(name).filter(|(key, _)| !given.contains(key));
        let resource =
            Resource::builder().with_attributes(defaults.map(|(key, value)| KeyValue::new(key, value.to_owned())));
        Ok(Some(Self(
            SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build(),
        )))
    }

    pub(super) fn tracer(&self) -> SdkTracer {
        self.0.tracer("shoal")
    }
}

impl Drop for Traces {
    fn drop(&mut self) {
        let _ = self.0.shutdown_with_timeout(LAST_EXPORT);
    }
}

fn connect() -> Result<opentelemetry_otlp::SpanExporter> {
    let (builder, endpoint) =
        (opentelemetry_otlp::SpanExporter::builder(), otlp("ENDPOINT").unwrap_or("http://".into()));
    let plain = endpoint.starts_with("http://")
        || !endpoint.contains("://") && otlp("INSECURE").is_some_and(|value| value == "true");
    let timeout = Duration::from_millis(otlp("TIMEOUT").and_then(|millis| millis.parse().ok()).unwrap_or(10_000));
    let built = match otlp("PROTOCOL").as_deref().unwrap_or("http/protobuf") {
        "grpc" if plain => builder.with_tonic().build(),
        "grpc" => builder.with_tonic().with_tls_config(ClientTlsConfig::new().with_native_roots()).build(),
        "http/protobuf" if plain => {
            builder.with_http().with_http_client(HyperClient::with_default_connector(timeout, None)).build()
        }
        "http/protobuf" if endpoint.starts_with("https://") => {
            #[allow(deprecated, reason = "its successor only spells out the provider, and the build has just one")]
            let roots = HttpsConnectorBuilder::new().with_native_roots().context("cannot load the CA certificates")?;
            builder
                .with_http()
                .with_http_client(HyperClient::new(roots.https_only().enable_http1().build(), timeout, None))
                .build()
        }
        "http/protobuf" => bail!("OTEL_EXPORTER_OTLP_ENDPOINT must begin with http:// or https://"),
        other => bail!("OTEL_EXPORTER_OTLP_PROTOCOL is {other:?}; use grpc or http/protobuf"),
    };
    built.context("cannot export traces; check the OTEL_EXPORTER_OTLP_* variables")
}

/// Puts a span into the trace of a node's journey. The root gets its ticket's context as its parent
/// too, so that it is sampled as its children are; the exporter then gives it that parent's ID.
pub fn join_trace(span: &Span, trace: &Trace) {
    let carrier = HashMap::from([("traceparent".to_owned(), trace.traceparent.clone())]);
    let parent = TraceContextPropagator::new().extract_with_context(&opentelemetry::Context::new(), &carrier);
    if span.set_parent(parent).is_ok() && trace.root {
        span.set_attribute(ROOT, true);
    }
}

#[derive(Debug)]
struct Exporter {
    otlp: opentelemetry_otlp::SpanExporter,
    runtime: Handle,
    failing: AtomicBool,
}

impl SpanExporter for Exporter {
    async fn export(&self, mut batch: Vec<SpanData>) -> OTelSdkResult {
        for span in &mut batch {
            if span.attributes.extract_if(.., |one| one.key.as_str() == ROOT).count() > 0 {
                let (own, id) = (&span.span_context, std::mem::replace(&mut span.parent_span_id, SpanId::INVALID));
                span.span_context =
                    SpanContext::new(own.trace_id(), id, own.trace_flags(), false, own.trace_state().clone());
                span.parent_span_is_remote = false;
            }
        }
        // This is the SDK's own thread, which has no timers or sockets.
        let result = self.runtime.block_on(self.otlp.export(batch));
        match (self.failing.swap(result.is_err(), Ordering::Relaxed), &result) {
            (false, Err(error)) => warn!(%error, "cannot export traces; dropping spans until the collector answers"),
            (true, Ok(())) => info!("traces are exported again"),
            (true, Err(_)) | (false, Ok(())) => {}
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}
