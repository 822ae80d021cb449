//! Objects in memory, with just the API semantics that plans rely on: versions, UIDs,
//! preconditions, finalizers, selectors, binding and eviction. No validation, no defaults.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use kube::api::ApiResource;
use serde_json::{Value, json};

use crate::{Failure, ObjectId, Query, Verb, Write};

/// `apiVersion` and `kind`.
pub(super) type TypeKey = (String, String);

pub(super) fn type_of(resource: &ApiResource) -> TypeKey {
    (resource.api_version.clone(), resource.kind.clone())
}

pub(super) fn identify(object: &Value) -> (TypeKey, ObjectId) {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let id = ObjectId::namespaced(&text(&object["metadata"]["namespace"]), &text(&object["metadata"]["name"]));
    ((text(&object["apiVersion"]), text(&object["kind"])), id)
}

pub(super) struct Event<T = Value> {
    pub kind: TypeKey,
    pub version: u64,
    pub old: Option<T>,
    pub new: Option<T>,
}

#[derive(Default)]
pub(super) struct Cluster {
    pub objects: BTreeMap<TypeKey, BTreeMap<ObjectId, Value>>,
    /// By `spec.nodeName`, so that listing one node's pods does not cost a look at all.
    on_node: BTreeMap<String, BTreeSet<ObjectId>>,
    pub version: u64,
    pub events: Vec<Event>,
    pub now: Timestamp,
}

impl Cluster {
    pub fn new() -> Self {
        Self { now: Timestamp::now(), version: 1, ..Self::default() }
    }

    pub fn get(&self, kind: &TypeKey, id: &ObjectId) -> Option<&Value> {
        self.objects.get(kind)?.get(id)
    }

    pub fn list(&self, query: &Query) -> Value {
        let objects = self.objects.get(&type_of(&query.resource));
        let field = |prefix| {
            query
                .fields
                .iter()
                .find_map(|one| one.strip_prefix(prefix))
                .filter(|value| !value.is_empty() && !value.contains([',', '=']))
        };
        let namespace = query.namespace.as_deref().unwrap_or_default();
        let named = field("metadata.name=").and_then(|name| objects?.get(&ObjectId::namespaced(namespace, name)));
        let mut found: Vec<_> = match (named, field("spec.nodeName=")) {
            (Some(named), _) => vec![named],
            (None, Some(node)) => {
                self.on_node.get(node).into_iter().flatten().filter_map(|id| objects?.get(id)).collect()
            }
            (None, None) => objects.into_iter().flat_map(BTreeMap::values).collect(),
        };
        found.retain(|object| matches(query, object));
        let shown = query.limit.map_or(found.len(), |limit| found.len().min(limit as usize));
        let metadata = json!({"resourceVersion": self.version.to_string(), "remainingItemCount": found.len() - shown});
        json!({"metadata": metadata, "items": found[..shown]})
    }

    /// Creates or replaces an object, keeping what the server owns.
    pub fn store(&mut self, mut object: Value) -> Value {
        let (kind, id) = identify(&object);
        let old = self.get(&kind, &id).cloned();
        let changed = old.as_ref().is_some_and(|old| old["spec"] != object["spec"]);
        let meta = &mut object["metadata"];
        meta.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        if let Some(old) = old.as_ref().map(|old| &old["metadata"]) {
            for field in ["uid", "creationTimestamp", "resourceVersion"] {
                meta[field] = old[field].clone();
            }
            meta["generation"] = json!(old["generation"].as_i64().unwrap_or(1) + i64::from(changed));
        } else {
            let fresh = [("uid", json!(format!("uid-{}", self.version))), ("creationTimestamp", json!(self.now))];
            for (field, value) in fresh.into_iter().chain([("generation", json!(1))]) {
                if meta[field].is_null() {
                    meta[field] = value;
                }
            }
        }
        if old.as_ref() == Some(&object) {
            return object;
        }
        self.version += 1;
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        let meta = &object["metadata"];
        let gone = !meta["deletionTimestamp"].is_null() && meta["finalizers"].as_array().is_none_or(Vec::is_empty);
        if let Some(node) = object["spec"]["nodeName"].as_str() {
            // An entry that is out of date only costs a look.
            self.on_node.entry(node.into()).or_default().insert(id.clone());
        }
        let objects = self.objects.entry(kind.clone()).or_default();
        if gone {
            objects.remove(&id);
        } else {
            objects.insert(id, object.clone());
        }
        self.events.push(Event { kind, version: self.version, old, new: (!gone).then(|| object.clone()) });
        object
    }

    /// Deletion is immediate but for finalizers, and nothing is garbage-collected.
    pub fn delete(&mut self, mut object: Value) -> Value {
        if object["metadata"]["deletionTimestamp"].is_null() {
            object["metadata"]["deletionTimestamp"] = json!(self.now);
        }
        self.store(object)
    }

    pub fn write(&mut self, write: &Write, body: &Value) -> Result<Value, Failure> {
        let known = self.get(&type_of(write.resource()), &write.id).cloned();
        let conflict = |what| Err(Failure::http(409, what));
        let mut object = match (write.verb, known) {
            (Verb::Create, Some(_)) => return conflict("it already exists"),
            (Verb::Create, None) => {
                let mut object = body.clone();
                if let (true, Some(prefix)) = (write.id.name().is_empty(), body["metadata"]["generateName"].as_str()) {
                    object["metadata"]["name"] = json!(format!("{prefix}{}", self.version));
                }
                return Ok(self.store(object));
            }
            (_, None) => return Err(Failure::http(404, "not found")),
            (_, Some(object)) => object,
        };
        let before = object["metadata"].clone();
        match (write.verb, write.subresource) {
            (Verb::Delete, _) if body["preconditions"]["uid"] != before["uid"] => return conflict("another UID"),
            (Verb::Post, _) if body["metadata"]["uid"] != before["uid"] => return conflict("another UID"),
            (Verb::Delete, _) | (Verb::Post, Some("eviction")) => return Ok(self.delete(object)),
            (Verb::Post, Some("binding")) if object["spec"]["nodeName"].is_string() => {
                return conflict("already bound");
            }
            (Verb::Post, Some("binding")) => object["spec"]["nodeName"] = body["target"]["name"].clone(),
            (Verb::Post | Verb::Create, _) => return Err(Failure::http(404, "the simulator lacks that subresource")),
            (Verb::Merge, _) => json_patch::merge(&mut object, body),
            (Verb::Strategic, _) => merge_conditions(&mut object, body.clone()),
            (Verb::Set, _) => {
                let patch: json_patch::Patch = serde_json::from_value(body.clone()).map_err(Failure::other)?;
                json_patch::patch(&mut object, &patch).map_err(|error| Failure::http(422, error))?;
            }
        }
        if object["metadata"]["resourceVersion"] != before["resourceVersion"] {
            return conflict("the object has been modified");
        }
        Ok(self.store(object))
    }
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

pub(super) fn matches(query: &Query, object: &Value) -> bool {
    let label = |key: &str| object["metadata"]["labels"][key].as_str();
    let field =
        |path: &str| Some(path.split('.').fold(object, |value, step| &value[step]).as_str().unwrap_or_default());
    query.namespace.as_ref().is_none_or(|namespace| object["metadata"]["namespace"] == **namespace)
        && query.labels.iter().flat_map(|selector| terms(selector)).all(|term| holds(term, label))
        && query.fields.iter().flat_map(|selector| terms(selector)).all(|term| holds(term, field))
}

fn terms(selector: &str) -> impl Iterator<Item = &str> {
    let mut in_set = false;
    selector.split(move |c| {
        in_set = c == '(' || in_set && c != ')';
        c == ',' && !in_set
    })
}

fn holds<'a>(term: &str, lookup: impl Fn(&str) -> Option<&'a str>) -> bool {
    let among = |key: &str, set: &str| {
        lookup(key.trim()).is_some_and(|value| {
            set.split(['(', ',', ')', '=']).any(|member| member.trim() == value && !value.is_empty())
        })
    };
    if let Some((key, set)) = term.split_once(" notin ").or(term.split_once("!=")) {
        !among(key, set)
    } else if let Some((key, set)) = term.split_once(" in ").or(term.split_once('=')) {
        among(key, set)
    } else {
        term.trim().strip_prefix('!').map_or(lookup(term.trim()).is_some(), |key| lookup(key).is_none())
    }
}
