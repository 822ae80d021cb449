//! Exports spans by OTLP, as the standard `OTEL_*` variables say.
//!
//! Spans go through a bounded queue to a thread of their own, and are dropped when it is full.
//! So a collector that is slow or gone delays nothing.

mod exporter;
mod journey;
mod variables;

use std::time::Duration;

use anyhow::Result;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Subscriber};
use tracing_subscriber::{Layer, filter::Targets, registry::LookupSpan};

use self::exporter::Exporter;
pub use self::journey::join_trace;

const LAST_EXPORT: Duration = Duration::from_secs(2);

pub struct Traces(SdkTracerProvider);

impl Traces {
    pub(super) fn from_env(identity: &str) -> Result<Option<Self>> {
        if !variables::are_traces_wanted()? {
            return Ok(None);
        }
        let provider = SdkTracerProvider::builder()
            .with_resource(variables::resource(identity))
            .with_batch_exporter(Exporter::new(variables::collector()?)?)
            .build();
        Ok(Some(Self(provider)))
    }

    pub(super) fn layer<S>(&self) -> impl Layer<S> + use<S>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        tracing_opentelemetry::layer()
            .with_tracer(self.0.tracer("shoal"))
            .with_location(false)
            .with_threads(false)
            .with_tracked_inactivity(false)
            .with_target(false)
            .with_filter(Targets::new().with_target("shoal", Level::INFO))
    }
}

impl Drop for Traces {
    fn drop(&mut self) {
        // The process is ending, so spans that cannot be sent are lost either way.
        self.0.shutdown_with_timeout(LAST_EXPORT).ok();
    }
}
