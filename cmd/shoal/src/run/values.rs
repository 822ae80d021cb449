//! Reads the values of flags, and says what is wrong with a bad one.

use std::{net::SocketAddr, time::Duration};

use clap::{
    CommandFactory,
    error::{ContextKind, ContextValue},
};
use shoal_rollout::parse_duration;
use shoal_runtime::ObjectId;

/// clap's error as one line, which also names the variable that the value may have come from.
pub fn bad_setting<C: CommandFactory>(error: &clap::Error) -> String {
    let text = error.to_string();
    let line = text.lines().take_while(|line| !line.is_empty()).map(str::trim).collect::<Vec<_>>().join(" ");
    let Some(ContextValue::String(shown)) = error.get(ContextKind::InvalidArg) else { return line };
    let command = C::command();
    let mut arguments = command.get_subcommands().flat_map(clap::Command::get_arguments);
    let named = arguments
        .find(|one| one.get_long().is_some_and(|long| shown.split([' ', '[']).next() == Some(&format!("--{long}"))));
    match named.and_then(clap::Arg::get_env) {
        Some(variable) => line.replacen(&format!("'{shown}'"), &format!("'{shown}' or {}", variable.display()), 1),
        None => line,
    }
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    let valid = text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    let fits = (1..=63).contains(&text.len()) && !text.starts_with('-') && !text.ends_with('-');
    (valid && fits).then(|| text.into()).ok_or("a namespace is at most 63 lower-case letters, digits and inner dashes")
}

/// Also takes Go's `:8080`, and a bare port.
pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_all = text.trim_start_matches(':').parse().map(|port| SocketAddr::from(([0, 0, 0, 0], port)));
    on_all
        .or_else(|_| text.replace("localhost", "127.0.0.1").parse())
        .map_err(|_| "write an address like 127.0.0.1:8080 or :8080")
}

pub fn image(text: &str) -> Result<String, &'static str> {
    let valid = text.contains(':') && !text.contains(char::is_whitespace);
    valid.then(|| text.into()).ok_or("name an image with a tag or digest, like example.com/agent:v1")
}

/// It ends up unquoted in the shell command that the peer's contract fixes.
pub fn host_path(text: &str) -> Result<String, &'static str> {
    let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-_.".contains(&byte));
    let valid = text.starts_with('/') && plain && !text.split('/').any(|part| part == "..");
    valid.then(|| text.into()).ok_or("write an absolute path of letters, digits and / - _ .")
}

pub fn at_least_a_minute(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?).filter(|duration| duration.as_secs() >= 60).ok_or_else(|| "use at least 1m".into())
}

pub fn namespaced_name(text: &str) -> Result<ObjectId, &'static str> {
    let (space, name) = text.split_once('/').ok_or("write NAMESPACE/NAME")?;
    Ok(ObjectId::namespaced(&namespace(space)?, name))
}
