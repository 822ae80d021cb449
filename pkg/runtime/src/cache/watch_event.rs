//! One line of a watch.

use serde::Deserialize;
use serde_json::value::RawValue;

/// A watch event whose object is still text, since only its input knows how to read that.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct WatchEvent<'a> {
    /// `ADDED`, `MODIFIED`, `DELETED`, `BOOKMARK` or `ERROR`.
    pub kind: &'a str,
    pub object: &'a str,
}

#[derive(Deserialize)]
struct AnyLayout<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl<'a> WatchEvent<'a> {
    pub fn parse(line: &'a str) -> serde_json::Result<Self> {
        if let Some(event) = Self::in_the_servers_layout(line) {
            return Ok(event);
        }
        let AnyLayout { kind, object } = serde_json::from_str(line)?;
        Ok(Self { kind, object: object.get() })
    }

    /// The API server's own layout can be cut apart without reading the whole object.
    fn in_the_servers_layout(line: &'a str) -> Option<Self> {
        let inside = line.strip_prefix(r#"{"type":""#)?.strip_suffix("}\n")?;
        let (kind, object) = inside.split_once(r#"","object":"#)?;
        let is_one_word = kind.bytes().all(|byte| byte.is_ascii_uppercase());
        (is_one_word && object.ends_with('}')).then_some(Self { kind, object })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_split_in_any_layout() {
        for line in ["{\"type\":\"ADDED\",\"object\":{\"a\":{}}}\n", "{\"object\": {\"a\":{}}, \"type\": \"ADDED\"}"] {
            assert_eq!(WatchEvent::parse(line).unwrap(), WatchEvent { kind: "ADDED", object: r#"{"a":{}}"# });
        }
    }
}
