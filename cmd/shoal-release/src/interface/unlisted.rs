//! Settings that no help lists, and metrics that only a proxy with NGINX serves. The binary must at least hold their names.

use std::{fs, path::Path};

use anyhow::Result;

use super::list::List;

const NAMES: [&str; 19] = [
    // The agent's.
    "COPY_RESOLV",
    "OVERLAY_ALWAYS_RUN_STEP",
    "SKYHOOK_AGENT_WRITE_LOGS",
    "SKYHOOK_DATA_DIR",
    "SKYHOOK_LOG_DIR",
    "SKYHOOK_RESOURCE_ID",
    "SKYHOOK_ROOT_DIR",
    // A replica's.
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_PROTOCOL",
    "OTEL_RESOURCE_ATTRIBUTES",
    "OTEL_SDK_DISABLED",
    "OTEL_SERVICE_NAME",
    "OTEL_TRACES_EXPORTER",
    "OTEL_TRACES_SAMPLER",
    "PACKAGE_ARTIFACTS",
    "PACKAGE_SERVICE_ACCOUNT",
    "RUST_LOG",
    // A proxy's metrics.
    "shoal_proxy_config_current",
    "shoal_proxy_reloads",
];

pub fn unlisted(shoal: &Path) -> Result<List> {
    let binary = fs::read(shoal)?;
    let is_in_binary = |name: &&str| memchr::memmem::find(&binary, name.as_bytes()).is_some();
    Ok(List { topic: "unlisted-names", names: NAMES.into_iter().filter(is_in_binary).map(String::from).collect() })
}
