//! Durations, as Go writes them.

use std::time::Duration;

use k8s_openapi::jiff::fmt::friendly::SpanParser;
use serde::Deserialize;

/// Reads a duration as Go writes it, such as `90s`, `1h30m` or `0`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let invalid = || format!("{text:?} is not a duration; write one like 30s, 5m or 1h30m");
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let mut total = Duration::ZERO;
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    loop {
        // Unit by unit, since Go allows a fraction on any of them.
        let is_number = |c: char| c.is_ascii_digit() || c == '.';
        let unit = rest.find(|c| !is_number(c)).filter(|at| *at > 0).ok_or_else(invalid)?;
        let end = rest[unit..].find(is_number).map_or(rest.len(), |at| unit + at);
        if !["ns", "us", "µs", "ms", "s", "m", "h"].contains(&&rest[unit..end]) {
            return Err(invalid());
        }
        let part = SpanParser::new().parse_duration(format!("0{}", &rest[..end])).map_err(|_| invalid())?;
        total = total.saturating_add(part.unsigned_abs());
        rest = &rest[end..];
        if rest.is_empty() {
            return Ok(total);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct GoDuration(pub Duration);

impl TryFrom<String> for GoDuration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        parse_duration(&text).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_gos() {
        for (text, millis) in [("0", 0), ("1h30m", 5_400_000), ("1.5m30s", 120_000), (".5s", 500), ("2000µs", 2)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for bad in ["", "5", "-1s", "1d", "1 s", "s", "1..s", "99999999999999999999999h"] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }
}
