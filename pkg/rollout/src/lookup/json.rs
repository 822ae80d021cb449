//! Reads fields of objects that are held as JSON, because they are of many kinds.

use serde_json::Value;
use shoal_runtime::ObjectId;

/// Empty if the value is not a string.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty if the value is not an array.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(crate) fn namespace_of(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}

pub(crate) fn id_of(object: &Value) -> ObjectId {
    ObjectId::namespaced(namespace_of(object), name_of(object))
}
