//! A Gateway API status is a few lists. They are kept as JSON, since other controllers have entries there too.

use serde_json::{Value, json};
use shoal_runtime::{Item, Write};

use crate::observe::object::Object;

/// An absent list is an empty one.
pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Writes the lists in `wanted` if any of them differs. The other fields of the status stay.
pub(super) fn update<S>(object: Item<'_, Object<S>>, wanted: &Value) -> Option<Write> {
    let differs = |(field, list): (&String, &Value)| items(&object.status[field]) != items(list);
    wanted.as_object()?.iter().any(differs).then(|| object.patch(json!({"status": wanted})).status())
}
