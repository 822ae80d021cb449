//! Objects in memory, with just the API semantics that plans rely on: versions, UIDs,
//! preconditions, finalizers, selectors, binding and eviction. No validation, no defaults.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::jiff::Timestamp;
use kube::api::{ApiResource, Patch};
use serde_json::{Value, json};

use super::{apply::Applied, selector::Selection};
use crate::{
    object::id::ObjectId,
    request::{call::Payload, failure::Failure, query::Query, write::Write},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ObjectType {
    api_version: String,
    kind: String,
}

impl ObjectType {
    pub fn of_resource(resource: &ApiResource) -> Self {
        Self { api_version: resource.api_version.clone(), kind: resource.kind.clone() }
    }

    pub fn of(object: &Value) -> Self {
        Self { api_version: text(&object["apiVersion"]).into(), kind: text(&object["kind"]).into() }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn id_of(object: &Value) -> ObjectId {
    ObjectId::namespaced(text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}

/// A change that was stored.
pub(super) struct Commit<T = Arc<Value>> {
    pub object_type: ObjectType,
    pub version: u64,
    pub old: Option<T>,
    pub new: Option<T>,
}

#[derive(Default)]
pub(super) struct Cluster {
    /// Commits and replies share these, since copying is most of what a write would cost.
    pub objects: BTreeMap<ObjectType, BTreeMap<ObjectId, Arc<Value>>>,
    /// By `spec.nodeName`, so that listing one node's pods does not cost a look at all.
    /// An entry that is out of date only costs a look.
    by_node: BTreeMap<String, BTreeSet<ObjectId>>,
    applied: Applied,
    pub version: u64,
    /// Those that have yet to be handed to the watches.
    pub commits: Vec<Commit>,
    pub now: Timestamp,
}

impl Cluster {
    pub fn new() -> Self {
        Self { now: Timestamp::now(), version: 1, ..Self::default() }
    }

    pub fn get(&self, object_type: &ObjectType, id: &ObjectId) -> Option<&Value> {
        self.objects.get(object_type)?.get(id).map(Arc::as_ref)
    }

    pub fn list(&self, query: &Query) -> Value {
        let selection = Selection::of(query);
        let mut found = self.candidates(query, &selection);
        found.retain(|object| selection.matches(object));
        let shown = query.limit.map_or(found.len(), |limit| found.len().min(limit as usize));
        let metadata = json!({"resourceVersion": self.version.to_string(), "remainingItemCount": found.len() - shown});
        json!({"metadata": metadata, "items": found[..shown]})
    }

    /// The objects that may match, found through an index where there is one.
    fn candidates(&self, query: &Query, selection: &Selection) -> Vec<&Value> {
        let Some(objects) = self.objects.get(&ObjectType::of_resource(&query.resource)) else { return Vec::new() };
        let namespace = query.namespace.as_deref().unwrap_or_default();
        if let Some(name) = selection.required_field("metadata.name")
            && let Some(named) = objects.get(&ObjectId::namespaced(namespace, name))
        {
            return vec![named.as_ref()];
        }
        match selection.required_field("spec.nodeName") {
            Some("") | None => objects.values().map(Arc::as_ref).collect(),
            Some(node) => {
                self.by_node.get(node).into_iter().flatten().filter_map(|id| objects.get(id)).map(Arc::as_ref).collect()
            }
        }
    }

    /// Creates or replaces an object, keeping what the server owns.
    pub fn store(&mut self, mut object: Value) -> Arc<Value> {
        let object_type = ObjectType::of(&object);
        let id = id_of(&object);
        let old = self.objects.get(&object_type).and_then(|by_id| by_id.get(&id)).cloned();
        if let Value::Object(metadata) = &mut object["metadata"] {
            metadata.retain(|_, value| !value.is_null());
        }
        match &old {
            Some(old) => inherit_metadata(&mut object, old),
            None => self.fill_in_metadata(&mut object),
        }
        if old.as_deref() == Some(&object) {
            return object.into();
        }

        self.version += 1;
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        if let Some(node) = object["spec"]["nodeName"].as_str() {
            self.by_node.entry(node.into()).or_default().insert(id.clone());
        }
        let object = Arc::new(object);
        let new = (!is_gone(&object)).then(|| object.clone());
        let objects = self.objects.entry(object_type.clone()).or_default();
        match &new {
            Some(new) => objects.insert(id, new.clone()),
            None => objects.remove(&id),
        };
        self.commits.push(Commit { object_type, version: self.version, old, new });
        object
    }

    fn fill_in_metadata(&self, object: &mut Value) {
        let mut default = |field: &str, value| {
            if object["metadata"][field].is_null() {
                object["metadata"][field] = value;
            }
        };
        default("uid", json!(format!("uid-{}", self.version)));
        default("creationTimestamp", json!(self.now));
        default("generation", json!(1));
    }

    /// Deletion is immediate but for finalizers, and nothing is garbage-collected.
    pub fn delete(&mut self, mut object: Value) -> Arc<Value> {
        if object["metadata"]["deletionTimestamp"].is_null() {
            object["metadata"]["deletionTimestamp"] = json!(self.now);
        }
        self.store(object)
    }

    /// What the API server would do with a write.
    pub fn write(&mut self, write: &Write, payload: &Payload) -> Result<Arc<Value>, Failure> {
        let stored = self.get(&ObjectType::of_resource(write.resource()), &write.id).cloned();
        match (payload, stored) {
            (Payload::Create(_), Some(_)) => Err(Failure::http(409, "it already exists")),
            (Payload::Create(object), None) => Ok(self.create(object.clone())),
            (Payload::Patch(Patch::Apply(object)), stored) => self.apply(write, object.clone(), stored),
            (_, None) => Err(Failure::http(404, "not found")),
            (Payload::Patch(patch), Some(object)) => Ok(self.store(patched(object, patch)?)),
            (Payload::Delete(params), Some(object)) => {
                check_uid(&object, params.preconditions.as_ref().and_then(|required| required.uid.as_deref()))?;
                Ok(self.delete(object))
            }
            (Payload::Post(body), Some(object)) => {
                check_uid(&object, body["metadata"]["uid"].as_str())?;
                check_version(&object, &body["metadata"]["resourceVersion"])?;
                self.post(object, write.subresource, body)
            }
        }
    }

    fn apply(&mut self, write: &Write, mut wanted: Value, stored: Option<Value>) -> Result<Arc<Value>, Failure> {
        let uid = wanted["metadata"]["uid"].take();
        let version = wanted["metadata"]["resourceVersion"].take();
        let mut object = match stored {
            Some(object) if object["metadata"]["resourceVersion"] == version => object,
            None if uid.is_null() => json!({"metadata": {"uid": format!("uid-{}", self.version)}}),
            Some(_) | None => return Err(Failure::http(409, "the object has been modified")),
        };
        self.applied.apply(&mut object, write, wanted);
        Ok(self.store(object))
    }

    fn create(&mut self, mut object: Value) -> Arc<Value> {
        if id_of(&object).name().is_empty()
            && let Some(prefix) = object["metadata"]["generateName"].as_str()
        {
            object["metadata"]["name"] = json!(format!("{prefix}{}", self.version));
        }
        self.store(object)
    }

    fn post(&mut self, mut pod: Value, subresource: Option<&str>, body: &Value) -> Result<Arc<Value>, Failure> {
        match subresource {
            Some("eviction") => Ok(self.delete(pod)),
            Some("binding") if pod["spec"]["nodeName"].is_string() => Err(Failure::http(409, "already bound")),
            Some("binding") => {
                pod["spec"]["nodeName"] = body["target"]["name"].clone();
                Ok(self.store(pod))
            }
            _ => Err(Failure::http(404, "the simulator lacks that subresource")),
        }
    }
}

fn inherit_metadata(object: &mut Value, old: &Value) {
    for field in ["uid", "creationTimestamp", "resourceVersion"] {
        object["metadata"][field] = old["metadata"][field].clone();
    }
    let generation = old["metadata"]["generation"].as_i64().unwrap_or(1);
    let spec_changed = old["spec"] != object["spec"];
    object["metadata"]["generation"] = json!(if spec_changed { generation + 1 } else { generation });
}

fn is_gone(object: &Value) -> bool {
    let metadata = &object["metadata"];
    !metadata["deletionTimestamp"].is_null() && metadata["finalizers"].as_array().is_none_or(Vec::is_empty)
}

fn check_uid(object: &Value, uid: Option<&str>) -> Result<(), Failure> {
    if object["metadata"]["uid"].as_str() == uid { Ok(()) } else { Err(Failure::http(409, "another UID")) }
}

fn check_version(object: &Value, required: &Value) -> Result<(), Failure> {
    let is_met = required.is_null() || object["metadata"]["resourceVersion"] == *required;
    if is_met { Ok(()) } else { Err(Failure::http(409, "the object has been modified")) }
}

/// A patch carries the version that it was made for, so that version must come out unchanged.
fn patched(mut object: Value, patch: &Patch<Value>) -> Result<Value, Failure> {
    let version = object["metadata"]["resourceVersion"].clone();
    match patch {
        Patch::Merge(patch) => json_patch::merge(&mut object, patch),
        Patch::Strategic(patch) => merge_conditions(&mut object, patch.clone()),
        Patch::Json(patch) => json_patch::patch(&mut object, patch).map_err(|error| Failure::http(422, error))?,
        _ => return Err(Failure::http(415, "the simulator lacks that kind of patch")),
    }
    check_version(&object, &version)?;
    Ok(object)
}

/// A strategic merge patch, as far as `status.conditions` needs one.
fn merge_conditions(object: &mut Value, mut patch: Value) {
    if let Some(changes) = patch.pointer_mut("/status/conditions").and_then(Value::as_array_mut) {
        let old = object["status"]["conditions"].as_array().into_iter().flatten();
        let kept: Vec<_> = old.filter(|old| changes.iter().all(|new| new["type"] != old["type"])).cloned().collect();
        changes.retain(|change| change["$patch"] != "delete");
        changes.splice(..0, kept);
    }
    json_patch::merge(object, &patch);
}
