//! The peer's environment variables that have no flag here.

use std::env;

use anyhow::{Result, bail};
use tracing::warn;

/// Those that have nothing to act on, and why.
const UNUSED: [(&str, &str); 10] = [
    ("LEADER_ELECTION", "replicas always share the work through Leases"),
    ("ENABLE_WEBHOOKS", "shoal has no webhook"),
    ("WEBHOOK_SECRET_NAME", "shoal has no webhook"),
    ("WEBHOOK_SERVICE_NAME", "shoal has no webhook"),
    ("LOG_STACK_TRACE_LEVEL", "logs have no stack traces"),
    ("LOG_TIME_ENCODER", "times are always RFC 3339"),
    ("JOB_TTL_SUCCEEDED", "a pod that has succeeded is deleted at once"),
    ("LEGACY_CLEANUP_DELAY", "old node keys are moved, not kept"),
    ("PPROF_PORT", "shoal is not a Go program"),
    ("GOMEMLIMIT_FRACTION", "shoal is not a Go program"),
];

pub fn warn_of_unused() {
    for (name, why) in UNUSED {
        if env::var_os(name).is_some() {
            warn!("{name} does nothing: {why}");
        }
    }
}

/// Refuses those whose being ignored would change what runs on hosts.
pub fn refuse_unsupported() -> Result<()> {
    if value_of("PACKAGE_ARTIFACTS").is_some_and(|value| !is_false(&value)) {
        bail!("PACKAGE_ARTIFACTS asks for package artifacts, which shoal does not support; unset it");
    }
    if value_of("PACKAGE_SERVICE_ACCOUNT").is_some() {
        bail!("PACKAGE_SERVICE_ACCOUNT belongs to package artifacts, which shoal does not support; unset it");
    }
    Ok(())
}

fn value_of(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_false(value: &str) -> bool {
    matches!(value.to_lowercase().as_str(), "false" | "f" | "0")
}
