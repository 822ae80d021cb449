//! Durations, as Go writes them.

use std::time::Duration;

use k8s_openapi::jiff::SignedDuration;
use serde::Deserialize;

/// Reads a duration as Go writes it, such as `90s`, `1h30m` or `0`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let parsed = text.parse::<kube::core::Duration>().map(Duration::from);
    match parsed {
        Ok(duration) if is_plain(text) && SignedDuration::try_from(duration).is_ok() => Ok(duration),
        Ok(_) | Err(_) => Err(format!("{text:?} is not a duration; write one like 30s, 5m or 1h30m")),
    }
}

/// kube takes more than this: a minus sign, which its conversion drops, an empty text, `++1s` and `1s0`.
/// Every replica in a ring must refuse the same specs, so the accepted forms are fixed.
fn is_plain(text: &str) -> bool {
    if text == "0" {
        return true;
    }
    let unsigned = text.strip_prefix('+').unwrap_or(text);
    let has_greek_mu = text.contains('\u{3bc}');
    let mut fractions = text.split('.').skip(1);
    !unsigned.starts_with(['+', '-'])
        && unsigned.ends_with(['s', 'm', 'h'])
        && !has_greek_mu
        && fractions.all(is_plain_fraction)
}

/// One to nine digits, and not of a nanosecond.
fn is_plain_fraction(after_point: &str) -> bool {
    let unit = after_point.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = after_point.len() - unit.len();
    (1..=9).contains(&digits) && !unit.starts_with("ns")
}

/// A duration in a spec.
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

    #[test]
    fn what_only_kube_would_take_is_refused() {
        let signs = ["+", "-", "-0s", "+-1s", "++1s", "+0"];
        let numbers = ["1s0", "1.s", "1.5ns", "0.1234567891s", "10000000000000000000s"];
        for text in signs.into_iter().chain(numbers).chain(["1\u{3bc}s"]) {
            assert!(text.parse::<kube::core::Duration>().is_ok(), "{text}");
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn decimal_fractions_come_out_exact() {
        for (text, millis) in [("+0.1s", 100), ("1.1h", 3_960_000), ("4.35m", 261_000), ("86400001ms", 86_400_001)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }
}
