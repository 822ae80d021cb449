//! The standard `OTEL_*` variables that the SDK leaves to its user.

use std::time::Duration;

use anyhow::{Result, bail};
use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub fn are_traces_wanted() -> Result<bool> {
    let has_exporter = match variable("OTEL_TRACES_EXPORTER").as_deref() {
        None => otlp("ENDPOINT").is_some(),
        Some("otlp") => true,
        Some("none") => false,
        Some(other) => bail!("OTEL_TRACES_EXPORTER is {other:?}; use otlp or none"),
    };
    let is_disabled = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    Ok(has_exporter && !is_disabled)
}

/// What the spans say of this process, where the variables do not.
pub fn resource(identity: &str) -> Resource {
    let mut defaults = vec![
        KeyValue::new("service.instance.id", identity.to_owned()),
        KeyValue::new("service.version", env!("CARGO_PKG_VERSION")),
    ];
    if variable("OTEL_SERVICE_NAME").is_none() {
        defaults.push(KeyValue::new("service.name", "shoal"));
    }

    let given = variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    defaults.retain(|default| !given.contains(default.key.as_str()));
    Resource::builder().with_attributes(defaults).build()
}

/// How to talk to the collector. The SDK reads its address by itself.
pub enum Collector {
    Grpc,
    GrpcOverTls,
    Http { timeout: Duration },
    Https { timeout: Duration },
}

pub fn collector() -> Result<Collector> {
    let endpoint = otlp("ENDPOINT");
    let is_plain = endpoint.as_deref().is_none_or(is_plain);
    let is_https = endpoint.is_some_and(|endpoint| endpoint.starts_with("https://"));
    let timeout = otlp("TIMEOUT").and_then(|millis| millis.parse().ok()).map_or(DEFAULT_TIMEOUT, Duration::from_millis);

    match otlp("PROTOCOL").as_deref().unwrap_or("http/protobuf") {
        "grpc" if is_plain => Ok(Collector::Grpc),
        "grpc" => Ok(Collector::GrpcOverTls),
        "http/protobuf" if is_plain => Ok(Collector::Http { timeout }),
        "http/protobuf" if is_https => Ok(Collector::Https { timeout }),
        "http/protobuf" => bail!("OTEL_EXPORTER_OTLP_ENDPOINT must begin with http:// or https://"),
        other => bail!("OTEL_EXPORTER_OTLP_PROTOCOL is {other:?}; use grpc or http/protobuf"),
    }
}

/// `INSECURE` counts only for an endpoint with no scheme.
fn is_plain(endpoint: &str) -> bool {
    match endpoint.split_once("://") {
        Some((scheme, _)) => scheme == "http",
        None => otlp("INSECURE").is_some_and(|value| value == "true"),
    }
}

/// The setting for traces, or else that for all signals.
fn otlp(setting: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{setting}")))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
