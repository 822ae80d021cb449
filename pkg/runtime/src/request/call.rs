//! A request with its preconditions in place, and its HTTP form.

use json_patch::{AddOperation, PatchOperation, ReplaceOperation, jsonptr::PointerBuf};
use kube::{
    Resource,
    api::{
        ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams, Preconditions,
        PropagationPolicy, WatchParams,
    },
    core::Request,
};
use serde_json::{Value, json};

use super::{
    failure::Failure,
    query::Query,
    write::{Seen, Verb, Write},
};

const FIELD_MANAGER: &str = "shoal";
/// The API server ends a watch after this long, and the feed resumes it.
const WATCH_SECONDS: std::ops::Range<u32> = 1800..3600;

/// No object has this version. So an apply that names it creates an object, and changes none that exists.
const NO_OBJECTS_VERSION: u64 = 1;

type HttpRequest = http::Request<Vec<u8>>;

#[derive(Clone, Debug)]
pub(crate) enum Call {
    List(Query),
    Write { write: Write, payload: Payload },
}

/// What is sent for a [`Write`].
#[derive(Clone, Debug)]
pub(crate) enum Payload {
    Create(Value),
    Patch(Patch<Value>),
    Delete(DeleteParams),
    /// To the write's subresource.
    Post(Value),
}

/// A label that a write sets on its way.
pub(crate) struct Label<'a> {
    pub key: &'a str,
    pub value: String,
}

impl Call {
    /// `seen` is the version of the object that the write must find.
    pub fn write(write: &Write, seen: Option<&Seen>, label: Option<Label<'_>>) -> Result<Self, Failure> {
        let mut body = Value::clone(&write.body);
        let can_take_metadata = matches!(body["metadata"], Value::Object(_) | Value::Null);
        if !body.is_object() || !can_take_metadata {
            return Err(Failure::other("the body is not an object with an object as its metadata"));
        }
        if let Some(Label { key, value }) = label {
            json_patch::merge(&mut body, &json!({"metadata": {"labels": {key: value}}}));
        }

        let never_created = || Failure::other("it follows a create that was not made");
        let uid = || seen.map(|seen| seen.uid.as_str()).ok_or_else(never_created);
        let version = || seen.and_then(|seen| seen.version).ok_or_else(never_created);
        let payload = match write.verb {
            Verb::Create => Payload::Create(body),
            Verb::Merge => Payload::Patch(Patch::Merge(at_version(body, version()?))),
            Verb::Strategic => Payload::Patch(Patch::Strategic(at_version(body, version()?))),
            Verb::Apply => Payload::Patch(Patch::Apply(only_onto(body, seen))),
            Verb::Set => Payload::Patch(Patch::Json(set_fields(body, version()?)?)),
            Verb::Delete => Payload::Delete(delete_params(&body, uid()?)),
            Verb::Post if write.binds_new_pod() => {
                Payload::Post(at_version(addressed(body, write.id.name(), uid()?), version()?))
            }
            Verb::Post => Payload::Post(addressed(body, write.id.name(), uid()?)),
        };
        Ok(Self::Write { write: write.clone(), payload })
    }

    pub fn request(&self) -> Result<HttpRequest, Failure> {
        match self {
            Self::List(query) => list_request(query, None),
            Self::Write { write, payload } => write_request(write, payload),
        }
    }
}

fn at_version(mut patch: Value, version: u64) -> Value {
    patch["metadata"]["resourceVersion"] = json!(version.to_string());
    patch
}

/// An apply creates what is missing, whatever version it names, unless it names a UID too.
fn only_onto(mut object: Value, seen: Option<&Seen>) -> Value {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        match seen {
            Some(seen) => metadata.insert("uid".into(), json!(seen.uid)),
            None => metadata.remove("uid"),
        };
    }
    at_version(object, seen.and_then(|seen| seen.version).unwrap_or(NO_OBJECTS_VERSION))
}

/// A JSON patch that replaces each top-level field of `body` whole, which a merge patch cannot do.
fn set_fields(body: Value, version: u64) -> Result<json_patch::Patch, Failure> {
    let mut operations = Vec::new();
    if let Value::Object(fields) = body {
        for (field, value) in fields {
            let path = PointerBuf::parse(format!("/{field}")).map_err(Failure::other)?;
            operations.push(PatchOperation::Add(AddOperation { path, value }));
        }
    }
    // A stale version then fails with 409, like any lost race. A failed `test` would give 422.
    operations.push(PatchOperation::Replace(ReplaceOperation {
        path: PointerBuf::from_tokens(["metadata", "resourceVersion"]),
        value: json!(version.to_string()),
    }));
    Ok(json_patch::Patch(operations))
}

fn delete_params(options: &Value, uid: &str) -> DeleteParams {
    let is_foreground = options["propagationPolicy"] == "Foreground";
    DeleteParams {
        grace_period_seconds: options["gracePeriodSeconds"].as_u64().and_then(|seconds| seconds.try_into().ok()),
        propagation_policy: is_foreground.then_some(PropagationPolicy::Foreground),
        preconditions: Some(Preconditions { uid: Some(uid.into()), resource_version: None }),
        ..DeleteParams::default()
    }
}

/// A binding takes the UID from its metadata, and an eviction from its delete options.
fn addressed(mut body: Value, name: &str, uid: &str) -> Value {
    body["metadata"] = json!({"name": name, "uid": uid});
    if let Some(Value::Object(options)) = body.get_mut("deleteOptions") {
        options.insert("preconditions".into(), json!({"uid": uid}));
    }
    body
}

fn collection(resource: &ApiResource, namespace: Option<&str>) -> Request {
    Request::new(DynamicObject::url_path(resource, namespace))
}

/// Asks for a list's first page, or for the one that `continue_token` names.
pub(crate) fn list_request(query: &Query, continue_token: Option<String>) -> Result<HttpRequest, Failure> {
    let mut params = query.list_params();
    params.continue_token = continue_token.or(params.continue_token);
    let list = if query.only_metadata { Request::list_metadata } else { Request::list };
    list(&collection(&query.resource, query.namespace.as_deref()), &params).map_err(Failure::other)
}

/// Asks for the changes after `version`, with bookmarks.
pub(crate) fn watch_request(query: &Query, version: u64) -> Result<HttpRequest, Failure> {
    let ListParams { label_selector, field_selector, .. } = query.list_params();
    let timeout = Some(fastrand::u32(WATCH_SECONDS));
    let params = WatchParams { label_selector, field_selector, timeout, ..WatchParams::default() };
    let watch = if query.only_metadata { Request::watch_metadata } else { Request::watch };
    watch(&collection(&query.resource, query.namespace.as_deref()), &params, &version.to_string())
        .map_err(Failure::other)
}

fn write_request(write: &Write, payload: &Payload) -> Result<HttpRequest, Failure> {
    let collection = collection(write.resource(), write.id.scope());
    let name = write.id.name();
    let post_params = || PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
    let patch_params = || match &write.manager {
        Some(manager) => PatchParams::apply(manager).force(),
        None => PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() },
    };
    let bytes = |body| serde_json::to_vec(body).map_err(Failure::other);

    let request = match (payload, write.subresource) {
        (Payload::Create(object), None) => collection.create(&post_params(), bytes(object)?),
        (Payload::Patch(patch), None) => collection.patch(name, &patch_params(), patch),
        (Payload::Patch(patch), Some(part)) => collection.patch_subresource(part, name, &patch_params(), patch),
        (Payload::Delete(params), None) => collection.delete(name, params),
        (Payload::Post(body), Some(part)) => collection.create_subresource(part, name, &post_params(), bytes(body)?),
        (Payload::Create(_) | Payload::Delete(_), Some(_)) | (Payload::Post(_), None) => {
            return Err(Failure::other("only a patch or a post can go to a subresource, and a post must"));
        }
    };
    request.map_err(Failure::other)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;

    use super::*;
    use crate::object::id::ObjectId;

    fn delete(name: &str) -> Write {
        Write::delete_uncached(&ApiResource::erase::<Pod>(&()), ObjectId::namespaced("team", name), "u1")
    }

    fn request(write: &Write) -> Result<HttpRequest, Failure> {
        Call::write(write, write.seen.as_ref(), None)?.request()
    }

    fn body(request: &HttpRequest) -> Value {
        serde_json::from_slice(request.body()).unwrap()
    }

    #[test]
    fn a_delete_carries_its_options_and_the_uid() {
        let request = request(&delete("web").grace_period(5).foreground()).unwrap();
        assert_eq!(request.method(), "DELETE");
        assert_eq!(request.uri().path(), "/api/v1/namespaces/team/pods/web");
        let options =
            json!({"gracePeriodSeconds": 5, "propagationPolicy": "Foreground", "preconditions": {"uid": "u1"}});
        assert_eq!(body(&request), options);
    }

    #[test]
    fn an_eviction_carries_the_uid() {
        let request = request(&delete("web").grace_period(5).as_eviction()).unwrap();
        assert_eq!(request.uri().path(), "/api/v1/namespaces/team/pods/web/eviction");
        assert_eq!(body(&request)["deleteOptions"], json!({"gracePeriodSeconds": 5, "preconditions": {"uid": "u1"}}));
    }

    #[test]
    fn only_the_binding_of_a_new_pod_names_a_version() {
        let create = Write::create_uncached(&ApiResource::erase::<Pod>(&()), json!({"metadata": {"name": "web"}}));
        let created = Seen { uid: "u1".into(), version: Some(7) };
        let metadata = |subresource| {
            let call = Call::write(&create.then_post(subresource, json!({})), Some(&created), None).unwrap();
            body(&call.request().unwrap())["metadata"].take()
        };
        assert_eq!(metadata("binding"), json!({"name": "web", "uid": "u1", "resourceVersion": "7"}));
        assert_eq!(metadata("eviction"), json!({"name": "web", "uid": "u1"}));
    }

    #[test]
    fn a_name_that_would_address_something_else_is_refused() {
        for name in ["", ".", "..", "a/b"] {
            assert!(request(&delete(name)).is_err(), "{name:?}");
        }
    }
}
