//! Writes as plain data. There is no way to make an update without a precondition, or a delete
//! without a UID.

use std::{fmt, sync::Arc};

use kube::api::ApiResource;
use serde::Serialize;
use serde_json::{Value, json};

use crate::object::{
    entry::Entry,
    id::ObjectId,
    item::Item,
    kind::{Handle, Kind},
};

/// The start of the label that files an object under a shard. The ring's name follows.
pub(crate) const SHARD_LABEL_PREFIX: &str = "shoal.dev/shard.";

/// The subresource that puts a pod on a node.
const BINDING: &str = "binding";

/// What a [`Write`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verb {
    /// Creates an object.
    Create,
    /// Applies a JSON merge patch.
    Merge,
    /// Applies a strategic merge patch.
    Strategic,
    /// Replaces one top-level field.
    Set,
    /// Deletes an object.
    Delete,
    /// Posts to a subresource, such as `binding` or `eviction`.
    Post,
    /// Applies an object on the server side.
    Apply,
}

impl Verb {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Create | Self::Post => "create",
            Self::Merge | Self::Strategic | Self::Set | Self::Apply => "patch",
            Self::Delete => "delete",
        }
    }
}

/// The version of an object that a write was planned for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Seen {
    pub uid: String,
    /// `None` for an object that is not cached, which can only be deleted or evicted.
    pub version: Option<u64>,
}

/// One request to the API server. An [`Item`] makes those that change an object.
#[derive(Clone, Debug)]
#[must_use]
pub struct Write {
    pub(crate) kind: Arc<Kind>,
    pub(crate) id: ObjectId,
    pub(crate) verb: Verb,
    pub(crate) subresource: Option<&'static str>,
    pub(crate) body: Arc<Value>,
    /// `None` for a create, and for what follows one in the same steps.
    pub(crate) seen: Option<Seen>,
    pub(crate) optional: bool,
    /// The field manager of an apply.
    pub(crate) manager: Option<Arc<str>>,
}

fn to_json(body: impl Serialize) -> Value {
    // The API server refuses a null body, so this surfaces as that subject's failure.
    serde_json::to_value(body).unwrap_or(Value::Null)
}

fn with_type(mut body: Value, resource: &ApiResource) -> Value {
    if let Some(object) = body.as_object_mut() {
        object.insert("apiVersion".into(), json!(resource.api_version));
        object.insert("kind".into(), json!(resource.kind));
    }
    body
}

fn uncached(resource: &ApiResource) -> Arc<Kind> {
    Arc::new(Kind { resource: resource.clone(), input: None })
}

impl Write {
    fn new(kind: Arc<Kind>, id: ObjectId, verb: Verb, body: Value) -> Self {
        Self { kind, id, verb, subresource: None, body: body.into(), seen: None, optional: false, manager: None }
    }

    /// A write that is conditional on what `entry` shows.
    pub(crate) fn on(kind: &Arc<Kind>, entry: &Entry, verb: Verb, body: Value) -> Self {
        let seen = Seen { uid: entry.uid.to_string(), version: Some(entry.version) };
        Self { seen: Some(seen), ..Self::new(kind.clone(), entry.id.clone(), verb, body) }
    }

    fn creating(kind: Arc<Kind>, body: Value) -> Self {
        let text = |field: &str| body["metadata"][field].as_str().unwrap_or_default();
        let id = ObjectId::namespaced(text("namespace"), text("name"));
        let body = with_type(body, &kind.resource);
        Self::new(kind, id, Verb::Create, body)
    }

    /// Creates an object of an input's kind. The next pass sees it.
    ///
    /// A create has no precondition, so a former owner's may land late. Make that harmless.
    pub fn create<P>(input: &Handle<P>, object: impl Serialize) -> Self {
        Self::creating(input.kind.clone(), to_json(object))
    }

    /// Creates an object by server-side apply, so that `manager` owns its fields and [`Item::apply`] can drop them later.
    /// Like [`Write::create`], it loses the race if the object exists, and a former owner's may land late.
    pub fn create_applied<P>(input: &Handle<P>, manager: &str, object: impl Serialize) -> Self {
        Self { verb: Verb::Apply, manager: Some(manager.into()), ..Self::create(input, object) }
    }

    /// Creates an object of a kind that is no input, such as an Event.
    pub fn create_uncached(resource: &ApiResource, object: impl Serialize) -> Self {
        Self::creating(uncached(resource), to_json(object))
    }

    /// Deletes an object that a [`Query`](crate::Query) found.
    pub fn delete_uncached(resource: &ApiResource, id: ObjectId, uid: &str) -> Self {
        let seen = Some(Seen { uid: uid.into(), version: None });
        Self { seen, ..Self::new(uncached(resource), id, Verb::Delete, json!({})) }
    }

    /// Turns the delete of a pod into an eviction, which disruption budgets may refuse.
    pub fn as_eviction(self) -> Self {
        let body = json!({"apiVersion": "policy/v1", "kind": "Eviction", "deleteOptions": self.body});
        Self { verb: Verb::Post, subresource: Some("eviction"), body: body.into(), ..self }
    }

    /// A post to a subresource of the object that this write creates, by its new UID.
    /// Push it right after this write. A `binding` loses the race if the pod has changed in between.
    pub fn then_post(&self, subresource: &'static str, body: impl Serialize) -> Self {
        Self { verb: Verb::Post, subresource: Some(subresource), body: to_json(body).into(), ..self.clone() }
    }

    /// Sends a patch to the `status` subresource.
    pub fn status(self) -> Self {
        Self { subresource: Some("status"), ..self }
    }

    /// Sets a delete's grace period.
    pub fn grace_period(self, seconds: u32) -> Self {
        self.delete_option("gracePeriodSeconds", json!(seconds))
    }

    /// Makes a delete wait for the object's dependents.
    pub fn foreground(self) -> Self {
        self.delete_option("propagationPolicy", json!("Foreground"))
    }

    fn delete_option(mut self, name: &str, value: Value) -> Self {
        if self.verb == Verb::Delete {
            Arc::make_mut(&mut self.body)[name] = value;
        }
        self
    }

    /// If it fails, the subject's other steps go on and nothing is retried.
    /// The next pass finds the failure in [`View::failures`](crate::View::failures).
    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    /// Whether it binds a pod that the same steps have created. It then lands only on the version that they left.
    pub(crate) fn binds_new_pod(&self) -> bool {
        self.verb == Verb::Post && self.subresource == Some(BINDING) && self.seen.is_none()
    }

    /// Whether it is the runtime's own correction of a shard label.
    pub(crate) fn is_only_label(&self) -> bool {
        let Some(labels) = self.body["metadata"]["labels"].as_object() else { return false };
        let Some((key, value)) = labels.iter().find(|(key, _)| key.starts_with(SHARD_LABEL_PREFIX)) else {
            return false;
        };
        *self.body == json!({"metadata": {"labels": {key: value}}})
    }

    /// What it does.
    pub fn verb(&self) -> Verb {
        self.verb
    }

    /// The kind that it writes to.
    pub fn resource(&self) -> &ApiResource {
        &self.kind.resource
    }

    /// The subresource that it writes to, if any.
    pub fn subresource(&self) -> Option<&str> {
        self.subresource
    }

    /// The object that it writes to.
    pub fn object(&self) -> &ObjectId {
        &self.id
    }

    /// Its body, without the preconditions and the shard label.
    pub fn body(&self) -> &Value {
        &self.body
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb.name(), self.kind.resource.plural)?;
        if let Some(subresource) = self.subresource {
            write!(f, "/{subresource}")?;
        }
        write!(f, " {}", self.id)
    }
}

impl<P> Item<'_, P> {
    /// A JSON merge patch that lands only on this version.
    pub fn patch(&self, patch: impl Serialize) -> Write {
        Write::on(self.kind, self.entry, Verb::Merge, to_json(patch))
    }

    /// A strategic merge patch that lands only on this version. For built-in kinds.
    pub fn strategic_patch(&self, patch: impl Serialize) -> Write {
        Write::on(self.kind, self.entry, Verb::Strategic, to_json(patch))
    }

    /// A server-side apply that lands only on this version. `object` has all the fields that `manager` wants, and needs
    /// no name or kind. Those that it applied before and leaves out are removed, and those of other managers are taken over.
    ///
    /// ```
    /// use serde_json::json;
    /// use shoal_runtime::{Input, Sim, World, k8s_openapi::api::core::v1::Node, kube::ResourceExt};
    ///
    /// let mut world = World::new("tuner");
    /// let nodes = world.input(Input::labelled().project(|node: Node| node.labels().contains_key("tuned")));
    /// world.plan(move |view, plan| {
    ///     for node in view.iter(&nodes).filter(|node| !node.value()) {
    ///         plan.push(node.apply("tuner", json!({"metadata": {"labels": {"tuned": "yes"}}})));
    ///     }
    /// });
    /// let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}});
    /// assert_eq!(Sim::new(world).with(node).settle().writes().len(), 1);
    /// ```
    pub fn apply(&self, manager: &str, object: impl Serialize) -> Write {
        let mut body = with_type(to_json(object), &self.kind.resource);
        if body.is_object() {
            json_patch::merge(&mut body, &json!({"metadata": {"name": self.name(), "namespace": self.id().scope()}}));
        }
        Write { manager: Some(manager.into()), ..Write::on(self.kind, self.entry, Verb::Apply, body) }
    }

    /// Replaces one top-level field, such as `spec`, only on this version.
    /// `status` goes to the subresource.
    pub fn set(&self, field: &str, content: impl Serialize) -> Write {
        let write = Write::on(self.kind, self.entry, Verb::Set, json!({field: to_json(content)}));
        if field == "status" { write.status() } else { write }
    }

    /// Deletes this object, and never a later one of its name.
    pub fn delete(&self) -> Write {
        Write::on(self.kind, self.entry, Verb::Delete, json!({}))
    }

    /// Posts to a subresource, naming this object's UID.
    pub fn post(&self, subresource: &'static str, body: impl Serialize) -> Write {
        Write { subresource: Some(subresource), ..Write::on(self.kind, self.entry, Verb::Post, to_json(body)) }
    }
}
