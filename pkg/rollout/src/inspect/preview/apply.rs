//! Does to a copy of the cluster what `kubectl apply` would.

use serde_json::{Value, json};

use crate::inspect::manifest::Manifest;

pub(super) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Applies the manifests in order. Returns those whose object did not exist.
pub(super) fn all<'a>(objects: &mut Vec<Value>, manifests: &'a [Manifest]) -> Vec<&'a Manifest> {
    let mut created = Vec::new();
    for manifest in manifests {
        match objects.iter_mut().find(|object| manifest.defines(object)) {
            Some(stored) => update(stored, &manifest.object),
            None => {
                objects.push(manifest.object.clone());
                created.push(manifest);
            }
        }
    }
    created
}

/// What the last apply set and this one leaves out is removed, and what others have set stays.
fn update(stored: &mut Value, new: &Value) {
    let last = last_applied(stored);
    remove_dropped(&mut stored["spec"], &last["spec"], &new["spec"]);
    remove_dropped(
        &mut stored["metadata"]["annotations"],
        &last["metadata"]["annotations"],
        &new["metadata"]["annotations"],
    );
    json_patch::merge(stored, new);

    let generation = stored["metadata"]["generation"].as_i64().unwrap_or(0);
    stored["metadata"]["generation"] = json!(generation + 1);
}

/// With no record of the last apply, the whole spec counts as applied, and so is replaced.
fn last_applied(stored: &Value) -> Value {
    let record = stored["metadata"]["annotations"][LAST_APPLIED].as_str();
    record.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| json!({"spec": stored["spec"]}))
}

/// Removes from `stored`, at any depth, the fields that `last` has and `new` lacks.
fn remove_dropped(stored: &mut Value, last: &Value, new: &Value) {
    let Some(stored) = stored.as_object_mut() else { return };
    let Some(last) = last.as_object() else { return };
    for (key, last_field) in last {
        let Some(new_field) = new.get(key) else {
            stored.remove(key);
            continue;
        };
        if let Some(stored_field) = stored.get_mut(key) {
            remove_dropped(stored_field, last_field, new_field);
        }
    }
}
