//! Flags and history on the host, in the formats of the peer's agent. This is stored data.

use std::{fs, io::ErrorKind, path::PathBuf};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use sha2::Digest;

use crate::{
    config::{Config, Step},
    files, host,
};

const LONGEST_FILE_NAME: usize = 255;

pub fn root() -> PathBuf {
    host::directory("SKYHOOK_ROOT_DIR", "/etc/skyhook")
}

pub fn flags(config: &Config) -> PathBuf {
    root().join("flags").join(&config.package_name).join(&config.package_version)
}

/// The file that says that a step has succeeded with these arguments.
pub fn flag(config: &Config, step: &Step, arguments: &[String]) -> PathBuf {
    let codes: Vec<_> = step.returncodes.iter().map(i32::to_string).collect();
    let listed = format!(
        "[{}]_[{}]",
        arguments.iter().map(|one| python_repr(one)).collect::<Vec<_>>().join(", "),
        codes.join(", ")
    );
    let name = format!("{}_{}", step.path, BASE64_STANDARD.encode(&listed));
    // The peer's agent fails on a name this long, so there is no flag of its to honour.
    let fits = name.split('/').all(|part| part.len() <= LONGEST_FILE_NAME);
    flags(config).join(if fits { name } else { format!("{}_{}", step.path, hex::encode(sha2::Sha256::digest(listed))) })
}

fn python_repr(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let escape = |c: char| match c {
        '\n' => r"\n".into(),
        '\r' => r"\r".into(),
        '\t' => r"\t".into(),
        c if c == '\\' || c == quote => format!("\\{c}"),
        c if c.is_control() => format!("\\x{:02x}", u32::from(c)),
        c => c.to_string(),
    };
    format!("{quote}{}{quote}", text.chars().map(escape).collect::<String>())
}

#[derive(Deserialize, Serialize)]
pub struct History {
    #[serde(rename = "current-version")]
    pub current: String,
    /// Newest first.
    #[serde(default)]
    history: Vec<serde_json::Value>,
}

impl History {
    fn path(config: &Config) -> PathBuf {
        root().join("history").join(format!("{}.json", config.package_name))
    }

    pub fn load(config: &Config) -> Result<Self> {
        let path = Self::path(config);
        let loaded = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(Self { current: "unknown".into(), history: Vec::new() });
            }
            read => read.map_err(anyhow::Error::from).and_then(|text| Ok(serde_json::from_slice(&text)?)),
        };
        loaded.with_context(|| format!("cannot read {}; repair or remove it", path.display()))
    }

    pub fn record(mut self, config: &Config, version: &str) -> Result<()> {
        self.current = version.into();
        self.history.insert(0, serde_json::json!({"version": version, "time": jiff::Timestamp::now().to_string()}));
        files::write(&Self::path(config), serde_json::to_vec(&self)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_quoted_as_python_does() {
        assert_eq!(["a", "it's", r#"'""#, "a\\b\n"].map(python_repr), ["'a'", r#""it's""#, r#"'\'"'"#, r"'a\\b\n'"]);
    }
}
