//! Small values with a syntax of their own: versions, durations, quantities, selectors, images.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{
    api::core::v1::{Taint, Toleration},
    jiff::{SignedDuration, Timestamp, fmt::friendly::SpanParser},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The order of a version: `[v]MAJOR[.MINOR[.PATCH[-pre][+build]]]`, missing parts being 0.
pub(crate) fn version_order(text: &str) -> Option<semver::Version> {
    let bare = text.strip_prefix('v').unwrap_or(text);
    let short = bare.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let padding = if short { ".0".repeat(2_usize.saturating_sub(bare.matches('.').count())) } else { String::new() };
    let version = semver::Version::parse(&format!("{bare}{padding}")).ok()?;
    Some(semver::Version { build: semver::BuildMetadata::EMPTY, ..version })
}

pub(crate) fn is_lower(a: &str, b: &str) -> bool {
    a != b && version_order(a).zip(version_order(b)).is_some_and(|(a, b)| a < b)
}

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

pub(crate) fn seconds_up(duration: Duration) -> u32 {
    u32::try_from(duration.as_nanos().div_ceil(1_000_000_000)).unwrap_or(u32::MAX).min(i32::MAX as u32)
}

/// Whole seconds, as Kubernetes writes times.
pub(crate) fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// How long until `wait` has passed since `start`; `None` once it has.
pub(crate) fn remaining(start: Timestamp, wait: Duration, now: Timestamp) -> Option<Duration> {
    let passed = now.duration_since(start).max(SignedDuration::ZERO).unsigned_abs();
    wait.checked_sub(passed).filter(|left| !left.is_zero())
}

/// A resource quantity, kept as the user wrote it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "String")]
pub(crate) struct Quantity {
    text: String,
    pub amount: f64,
}

impl TryFrom<Value> for Quantity {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..).map(|(s, n)| (s, 1024_f64.powi(n)));
        let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip(-3..);
        let amount = binary.chain(decimal.map(|(s, n)| (s, 1000_f64.powi(n)))).find_map(|(suffix, scale)| {
            Some(text.strip_suffix(suffix)?.parse::<f64>().ok().filter(|number| number.is_finite())? * scale)
        });
        let amount = amount.ok_or_else(|| format!("{text:?} is not a quantity; write one like 500m, 2 or 256Mi"))?;
        Ok(Self { text, amount })
    }
}

impl From<Quantity> for String {
    fn from(quantity: Quantity) -> Self {
        quantity.text
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Selector {
    pub match_labels: BTreeMap<String, String>,
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(crate) enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// An empty selector matches everything.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|term| {
                let listed = labels.get(&term.key).map(|value| term.values.contains(value));
                match term.operator {
                    Operator::In => listed == Some(true),
                    Operator::NotIn => listed != Some(true),
                    Operator::Exists => listed.is_some(),
                    Operator::DoesNotExist => listed.is_none(),
                }
            })
    }

    pub fn problem(&self) -> Option<String> {
        let terms = &self.match_expressions;
        let mut keys = self.match_labels.keys().chain(terms.iter().map(|term| &term.key));
        let mut values = self.match_labels.values().chain(terms.iter().flat_map(|term| &term.values));
        let takes_values = |term: &Requirement| matches!(term.operator, Operator::In | Operator::NotIn);
        if let Some(key) = keys.find(|key| !is_label_key(key)) {
            Some(format!("{key:?} is not a label key"))
        } else if let Some(value) = values.find(|value| !value.is_empty() && !is_label_value(value)) {
            Some(format!("{value:?} is not a label value"))
        } else {
            let term = terms.iter().find(|term| takes_values(term) == term.values.is_empty())?;
            Some(format!("{}: In and NotIn need values, and Exists and DoesNotExist take none", term.key))
        }
    }
}

fn is_name(text: &str, longest: usize, inner: &[u8]) -> bool {
    let ends = [text.bytes().next(), text.bytes().last()];
    text.len() <= longest
        && ends.iter().all(|end| end.is_some_and(|byte| byte.is_ascii_alphanumeric()))
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || inner.contains(&byte))
}

pub(crate) fn is_label_value(text: &str) -> bool {
    is_name(text, 63, b"-_.")
}

pub(crate) fn is_label_key(text: &str) -> bool {
    let is_domain = |prefix: &str| is_name(prefix, 253, b"-.") && prefix == prefix.to_lowercase();
    text.split_once('/').map_or(is_label_value(text), |(prefix, name)| is_domain(prefix) && is_label_value(name))
}

/// An image reference in parts. Only a colon after the last slash begins a tag.
pub(crate) struct Image<'a> {
    pub repository: &'a str,
    pub tag: Option<&'a str>,
    pub digest: Option<&'a str>,
}

impl<'a> Image<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (name, digest) = text.split_once('@').map_or((text, None), |(name, digest)| (name, Some(digest)));
        let tagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        Self { repository: tagged.map_or(name, |(repository, _)| repository), tag: tagged.map(|(_, tag)| tag), digest }
    }
}

pub(crate) fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let text = |field: &Option<String>| field.clone().unwrap_or_default();
    let (key, effect) = (text(&toleration.key), text(&toleration.effect));
    (effect.is_empty() || effect == taint.effect)
        && (key.is_empty() || key == taint.key)
        && (text(&toleration.operator) == "Exists" || text(&toleration.value) == text(&taint.value))
}

/// The peer's way of making a name that fits: cut, and add a hash of the whole.
pub(crate) fn safe_name(longest: usize, parts: &[&str]) -> String {
    use sha2::Digest;
    let whole = parts.join("-").replace('.', "-");
    let hash = hex::encode(&sha2::Sha256::digest(&whole)[..4]);
    format!("{}-{hash}", &whole[..whole.floor_char_boundary(longest - 9)]).to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_the_peers() {
        let name = safe_name(63, &["gpu", "tuning", "1.2.0", "apply", "node-1.lan"]);
        assert_eq!(name, "gpu-tuning-1-2-0-apply-node-1-lan-e0b6e950");
        assert_eq!(safe_name(63, &[&"n".repeat(200)]).len(), 63);
    }

    #[test]
    fn versions_order_as_semver_with_missing_parts_as_zero() {
        assert!(is_lower("1.2", "v1.10") && is_lower("1.0.0-rc.1", "1"));
        assert!(!is_lower("1.2", "1.2.0") && !is_lower("1.2.0+a", "1.2.0+b"));
        for bad in ["", "01.2", "1.2-rc", "1.2.3.4", "latest", "1."] {
            assert_eq!(version_order(bad), None, "{bad}");
        }
    }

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
    fn quantities_may_be_text_or_numbers() {
        let amount = |value: Value| Quantity::try_from(value).map(|quantity| quantity.amount);
        assert_eq!(amount("4000m".into()), Ok(4.0));
        assert_eq!(amount(1.into()), Ok(1.0));
        assert_eq!(amount("1Ki".into()), Ok(1024.0));
        assert_eq!(amount("1e3".into()), Ok(1000.0));
        assert!(amount("lots".into()).is_err() && amount("inf".into()).is_err());
    }

    #[test]
    fn a_registry_port_is_not_a_tag() {
        assert_eq!(Image::parse("host:5000/x").repository, "host:5000/x");
        let image = Image::parse("host:5000/x:1.2@sha256:ab");
        assert_eq!((image.repository, image.tag, image.digest), ("host:5000/x", Some("1.2"), Some("sha256:ab")));
    }
}
