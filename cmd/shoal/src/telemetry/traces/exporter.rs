//! Sends batches of spans to the collector.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use hyper_rustls::HttpsConnectorBuilder;
use opentelemetry_http::hyper::HyperClient;
use opentelemetry_otlp::{WithHttpConfig, WithTonicConfig, tonic_types::transport::ClientTlsConfig};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{SpanData, SpanExporter},
};
use tokio::runtime::Handle;
use tracing::{info, warn};

use super::{journey, variables::Collector};

#[derive(Debug)]
pub struct Exporter {
    otlp: opentelemetry_otlp::SpanExporter,
    runtime: Handle,
    is_failing: AtomicBool,
}

impl Exporter {
    pub fn new(collector: Collector) -> Result<Self> {
        Ok(Self { otlp: connect(collector)?, runtime: Handle::current(), is_failing: false.into() })
    }

    /// An outage gets one line at its start and one at its end.
    fn log_change(&self, result: &OTelSdkResult) {
        let was_failing = self.is_failing.swap(result.is_err(), Ordering::Relaxed);
        match result {
            Err(error) if !was_failing => {
                warn!(%error, "cannot export traces; dropping spans until the collector answers");
            }
            Ok(()) if was_failing => info!("traces are exported again"),
            Err(_) | Ok(()) => {}
        }
    }
}

impl SpanExporter for Exporter {
    async fn export(&self, mut batch: Vec<SpanData>) -> OTelSdkResult {
        for span in &mut batch {
            journey::promote_if_root(span);
        }
        // This is the SDK's own thread, which has no timers or sockets.
        let result = self.runtime.block_on(self.otlp.export(batch));
        self.log_change(&result);
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}

fn connect(collector: Collector) -> Result<opentelemetry_otlp::SpanExporter> {
    let builder = opentelemetry_otlp::SpanExporter::builder();
    let built = match collector {
        Collector::Grpc => builder.with_tonic().build(),
        Collector::GrpcOverTls => {
            builder.with_tonic().with_tls_config(ClientTlsConfig::new().with_native_roots()).build()
        }
        Collector::Http { timeout } => {
            builder.with_http().with_http_client(HyperClient::with_default_connector(timeout, None)).build()
        }
        Collector::Https { timeout } => {
            #[allow(deprecated, reason = "its successor only spells out the provider, and the build has just one")]
            let roots = HttpsConnectorBuilder::new().with_native_roots().context("cannot load the CA certificates")?;
            let connector = roots.https_only().enable_http1().build();
            builder.with_http().with_http_client(HyperClient::new(connector, timeout, None)).build()
        }
    };
    built.context("cannot export traces; check the OTEL_EXPORTER_OTLP_* variables")
}
