//! Turns JSON into entries, and names the label that indexes them.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::store::Store;
use crate::{ObjectId, Ring, ShardCount, ShardId, input::AnyInput, object::Entry};

/// The label that lets a shard watch its own objects.
///
/// Its value includes the shard count. After a reshard every old value is then a stray, which
/// the right shard sees at once, instead of hiding in the watch of a wrong one.
#[derive(Clone, Debug)]
pub(crate) struct ShardLabel {
    pub key: String,
    count: ShardCount,
}

impl ShardLabel {
    pub fn new(ring: &str, count: ShardCount) -> Self {
        Self { key: format!("shoal.dev/shard.{ring}"), count }
    }

    pub fn value(&self, shard: ShardId) -> String {
        format!("{shard}-of-{}", self.count)
    }

    pub fn own(&self, shard: ShardId) -> String {
        format!("{}={}", self.key, self.value(shard))
    }

    pub fn strays(&self) -> String {
        let values: Vec<_> = self.count.shards().map(|shard| self.value(shard)).collect();
        format!("{} notin ({})", self.key, values.join(","))
    }

    pub fn parse(&self, value: &str) -> Option<ShardId> {
        let shard = ShardId(value.split_once('-')?.0.parse().ok()?);
        (shard.0 < self.count.get() && self.value(shard) == value).then_some(shard)
    }
}

#[derive(Deserialize)]
pub(crate) struct Envelope<'a> {
    #[serde(borrow, default)]
    pub metadata: Meta<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Meta<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    namespace: Cow<'a, str>,
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    #[serde(borrow)]
    resource_version: Cow<'a, str>,
    /// Label keys and values have no characters that JSON escapes.
    #[serde(borrow)]
    labels: BTreeMap<&'a str, &'a str>,
    #[serde(borrow)]
    managed_fields: Option<&'a RawValue>,
    deletion_timestamp: Option<IgnoredAny>,
    deletion_grace_period_seconds: i64,
    finalizers: Vec<IgnoredAny>,
    #[serde(rename = "continue")]
    pub next_page: String,
    pub remaining_item_count: usize,
}

impl Meta<'_> {
    /// `json` must be the text that this was read from.
    fn without_managed_fields(&self, json: &str) -> Option<String> {
        let fields = self.managed_fields?.get();
        let start = fields.as_ptr().addr().checked_sub(json.as_ptr().addr())?;
        Some([json.get(..start)?, "null", json.get(start + fields.len()..)?].concat())
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn is_expiring(&self) -> bool {
        self.is_deleting() && self.deletion_grace_period_seconds == 0 && self.finalizers.is_empty()
    }

    /// Versions of one resource are integers that only grow, so they order what caches hear.
    pub fn version(&self) -> u64 {
        self.resource_version.parse().unwrap_or(0)
    }
}

#[derive(Deserialize)]
pub(crate) struct Page<'a> {
    #[serde(borrow, default)]
    pub metadata: Meta<'a>,
    #[serde(borrow, default)]
    pub items: Vec<&'a RawValue>,
}

/// The entry, and why it has no value if it could not be decoded. `cache` may have this version
/// already, since a write comes back both as its reply and on a watch.
pub(crate) fn decode(
    input: &dyn AnyInput,
    ring: &Ring,
    label: &ShardLabel,
    json: &str,
    cache: Option<&Store>,
) -> serde_json::Result<(Entry, Option<String>)> {
    let meta = serde_json::from_str::<Envelope<'_>>(json)?.metadata;
    let id = ObjectId::namespaced(&meta.namespace, &meta.name);
    let known = cache.and_then(|cache| cache.get(&id));
    if let Some(known) =
        known.filter(|known| known.version == meta.version() && *known.uid == *meta.uid && known.value.is_some())
    {
        return Ok((Entry::clone(&known), None));
    }
    let trimmed = (!input.source().keeps_managed_fields).then(|| meta.without_managed_fields(json)).flatten();
    let json = trimmed.as_deref().unwrap_or(json);
    let label = meta.labels.get(label.key.as_str()).and_then(|value| label.parse(value));
    let place = |key: String| (key.as_str().into(), ring.shard_of(&key));
    let (key, value, problem) = match input.decode(&id, json) {
        Ok(Some((key, value))) => (Some(place(key)), Some(value), None),
        Ok(None) => (None, None, None),
        Err(problem) if input.has_default_key() => (Some(place(id.to_string())), None, Some(problem)),
        // Its key is unknown, so it stays where it is filed, or else is shown to every shard.
        Err(problem) => (label.map(|shard| ("".into(), shard)), None, Some(problem)),
    };
    let expiring = meta.is_expiring();
    let entry = Entry { id, uid: meta.uid.as_ref().into(), version: meta.version(), key, label, expiring, value };
    Ok((entry, problem))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_objects_own_managed_fields_are_cut_out() {
        let json = r#"{"spec": {"managedFields": [1]}, "metadata": {"name": "é", "managedFields" : [{"a": "]"}], "uid": "u"}}"#;
        let trimmed = serde_json::from_str::<Envelope<'_>>(json).unwrap().metadata.without_managed_fields(json);
        assert_eq!(trimmed.unwrap(), json.replace(r#"[{"a": "]"}]"#, "null"));
    }
}
