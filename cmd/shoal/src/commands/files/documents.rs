//! From a file's text to its documents.

use anyhow::{Result, anyhow};
use serde_json::Value;

use super::limits::{self, MOST_DEPTH};

pub fn documents(text: &str) -> Result<Vec<Value>> {
    match serde_saphyr::from_multiple_with_options(text, limits::yaml_options()) {
        Ok(documents) => Ok(documents),
        Err(error) => json_stream(text).ok_or_else(|| anyhow!(describe(&error))),
    }
}

/// JSON objects may follow one another with no separator, which is not YAML.
fn json_stream(text: &str) -> Option<Vec<Value>> {
    let stream = serde_json::Deserializer::from_str(text).into_iter();
    let documents = stream.collect::<Result<Vec<Value>, _>>().ok()?;

    // A lone one is YAML too, so what the YAML reader said of it stands.
    let is_stream = documents.len() > 1;
    (is_stream && documents.iter().all(limits::is_shallow_enough)).then_some(documents)
}

fn describe(error: &serde_saphyr::Error) -> String {
    if !limits::is_breach(error) {
        return error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    }
    let place = error.location().map(|location| format!(", at line {}", location.line())).unwrap_or_default();
    format!("it is nested more than {MOST_DEPTH} deep, or has too many values once its aliases are expanded{place}")
}
