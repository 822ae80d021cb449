//! Bounds on a file, so that none can use up the memory or the stack.

use serde_json::Value;
use serde_saphyr::{Error, Options};

pub const MOST_MIB: usize = 8;
pub const MOST_BYTES: usize = MOST_MIB << 20;
pub const MOST_DEPTH: usize = 64;

pub fn yaml_options() -> Options {
    let budget = serde_saphyr::budget! {
        max_depth: MOST_DEPTH,
        max_total_scalar_bytes: 2 * MOST_BYTES,
        max_nodes: 1_000_000,
        max_events: 2_000_000,
    };
    let alias_limits = serde_saphyr::alias_limits! { max_total_replayed_events: 100_000 };
    serde_saphyr::options! { budget: budget, alias_limits: alias_limits, with_snippet: false }
}

pub fn is_breach(error: &Error) -> bool {
    match error {
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } | Error::AliasReplayStackDepthExceeded { .. } => {
            true
        }
        // These wrap another error, and keep only its text.
        Error::AliasError { .. } | Error::ExternalMessage { .. } => {
            let text = error.to_string();
            text.contains("budget breached") || text.contains("limit exceeded")
        }
        _ => false,
    }
}

pub fn is_shallow_enough(value: &Value) -> bool {
    depth(value) <= MOST_DEPTH
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => 0,
    }
}
