//! What a controller reads: a kind, where it is cached, and how much of it.

use std::{
    marker::PhantomData,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use kube::{Resource, api::ApiResource};
use serde::de::DeserializeOwned;

use crate::{
    Change, Error, ObjectId, Wake,
    object::{Entry, Projection},
    query::field_equals,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    Labelled,
    Filtered,
    Broadcast,
    NodeLocal,
}

/// The node that an instance of a DaemonSet runs on. It is never empty, since that would select
/// the pods that are on no node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeName(String);

impl std::str::FromStr for NodeName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let problem = "a node's name cannot be empty; set it from spec.nodeName, by the downward API";
        (!name.trim().is_empty()).then(|| Self(name.into())).ok_or_else(|| Error::Setting(problem.into()))
    }
}

/// Where an input's objects are found. A write through a [`Handle`] carries it.
#[derive(Clone, Debug)]
pub(crate) struct Kind {
    pub resource: ApiResource,
    /// Its place among the world's inputs; `None` for a kind that is not cached.
    pub input: Option<usize>,
}

type KeyFn<K> = Box<dyn Fn(&K) -> Option<String> + Send + Sync>;
type WakeFn<P> = Box<dyn Fn(&Change<'_, P>, &mut Wake<'_>) + Send + Sync>;
type FilterFn<P> = Box<dyn Fn(&P) -> bool + Send + Sync>;

/// Declares a kind that a [`World`](crate::World) reads. Objects arrive as `K` and are kept as `P`.
#[must_use]
pub struct Input<K, P = K> {
    source: Source,
    key: Option<KeyFn<K>>,
    project: Box<dyn Fn(K) -> P + Send + Sync>,
    filter: Option<FilterFn<P>>,
    wakes: Option<WakeFn<P>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub resource: ApiResource,
    pub placement: Placement,
    pub namespace: Option<String>,
    pub labels: Vec<String>,
    pub fields: Vec<String>,
    pub optional: bool,
    pub targeted: bool,
    pub keeps_managed_fields: bool,
}

impl<K: Resource<DynamicType = ()> + 'static> Input<K> {
    /// Cached by its owner only, through a label that the runtime keeps on each object.
    pub fn labelled() -> Self {
        Self::labelled_as(ApiResource::erase::<K>(&()))
    }

    /// Cached by its owner only, and never written to. Every replica receives every event.
    pub fn filtered() -> Self {
        Self::filtered_as(ApiResource::erase::<K>(&()))
    }

    /// Cached once by every replica, and seen by every shard.
    pub fn broadcast() -> Self {
        Self::broadcast_as(ApiResource::erase::<K>(&()))
    }

    /// Only the objects whose `spec.nodeName` is this node, for [`Replica::run_local`](crate::Replica::run_local).
    /// No request of the input asks for another node's.
    pub fn node_local(node: &NodeName) -> Self {
        Self::new(ApiResource::erase::<K>(&()), Placement::NodeLocal).fields(field_equals("spec.nodeName", &node.0))
    }
}

impl<K: 'static> Input<K> {
    fn new(resource: ApiResource, placement: Placement) -> Self {
        let (labels, fields) = (Vec::new(), Vec::new());
        let source = Source {
            resource,
            placement,
            namespace: None,
            labels,
            fields,
            optional: false,
            targeted: false,
            keeps_managed_fields: true,
        };
        Self { source, key: None, project: Box::new(|object| object), filter: None, wakes: None }
    }

    /// [`Input::labelled`] for any type that `resource` deserializes into.
    pub fn labelled_as(resource: ApiResource) -> Self {
        Self::new(resource, Placement::Labelled)
    }

    /// [`Input::filtered`] for any type that `resource` deserializes into.
    pub fn filtered_as(resource: ApiResource) -> Self {
        Self::new(resource, Placement::Filtered)
    }

    /// [`Input::broadcast`] for any type that `resource` deserializes into.
    pub fn broadcast_as(resource: ApiResource) -> Self {
        Self::new(resource, Placement::Broadcast)
    }

    /// Keeps only what `project` returns. An update that leaves it equal wakes nothing.
    ///
    /// # Panics
    /// If called after [`Input::filter`] or [`Input::wakes`], which take the projection.
    pub fn project<P>(self, project: impl Fn(K) -> P + Send + Sync + 'static) -> Input<K, P> {
        assert!(self.filter.is_none() && self.wakes.is_none(), "call `project` before `filter` and `wakes`");
        Input { source: self.source, key: self.key, project: Box::new(project), filter: None, wakes: None }
    }
}

impl<K, P> Input<K, P> {
    /// Reads one namespace instead of all.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.source.namespace = Some(namespace.into());
        self
    }

    /// Reads only objects that match a label selector. The others are absent.
    pub fn labels(mut self, selector: impl Into<String>) -> Self {
        self.source.labels.push(selector.into());
        self
    }

    /// Reads only objects that match a field selector. The others are absent.
    pub fn fields(mut self, selector: impl Into<String>) -> Self {
        self.source.fields.push(selector.into());
        self
    }

    /// Works without this kind's CRD, and picks it up within seconds of its being installed.
    pub fn optional(mut self) -> Self {
        self.source.optional = true;
        self
    }

    /// Objects arrive with no `metadata.managedFields`, which are often most of the cost of decoding them.
    pub fn without_managed_fields(mut self) -> Self {
        self.source.keeps_managed_fields = false;
        self
    }

    /// Places an object by another key than its `namespace/name`: a pod by its node, a child by
    /// its owner. An object with no key is left alone.
    pub fn key(mut self, key: impl Fn(&K) -> Option<String> + Send + Sync + 'static) -> Self {
        self.key = Some(Box::new(key));
        self
    }

    /// A change runs a pass for its key alone, without waiting for the minimum interval.
    pub fn targeted(mut self) -> Self {
        self.source.targeted = true;
        self
    }

    /// A change wakes nothing unless the object passes `filter` before or after. It is still cached.
    pub fn filter(mut self, filter: impl Fn(&P) -> bool + Send + Sync + 'static) -> Self {
        self.filter = Some(Box::new(filter));
        self
    }

    /// Decides what a change wakes. By default that is the object's shard, or every shard for
    /// a broadcast kind.
    pub fn wakes(mut self, wakes: impl Fn(&Change<'_, P>, &mut Wake<'_>) + Send + Sync + 'static) -> Self {
        self.wakes = Some(Box::new(wakes));
        self
    }
}

/// Names an input of a [`World`](crate::World), to read it in a pass and to create its objects.
pub struct Handle<P> {
    pub(crate) kind: Arc<Kind>,
    pub(crate) index: usize,
    marker: PhantomData<fn() -> P>,
}

impl<P> Handle<P> {
    pub(crate) fn new(resource: ApiResource, index: usize) -> Self {
        Self { kind: Arc::new(Kind { resource, input: Some(index) }), index, marker: PhantomData }
    }

    /// The kind that it names.
    pub fn resource(&self) -> &ApiResource {
        &self.kind.resource
    }
}

impl<P> Clone for Handle<P> {
    fn clone(&self) -> Self {
        Self { kind: self.kind.clone(), index: self.index, marker: PhantomData }
    }
}

/// An [`Input`] without its types, so that the caches are compiled once.
pub(crate) trait AnyInput: Send + Sync {
    fn source(&self) -> &Source;
    fn has_default_key(&self) -> bool;
    /// The key and projection; `None` without a key.
    fn decode(&self, id: &ObjectId, json: &str) -> Result<Option<(String, Projection)>, String>;
    fn same(&self, a: &Entry, b: &Entry) -> bool;
    fn wake(&self, old: Option<&Entry>, new: Option<&Entry>, wake: &mut Wake<'_>);
}

impl<K: DeserializeOwned, P: PartialEq + Send + Sync + 'static> AnyInput for Input<K, P> {
    fn source(&self) -> &Source {
        &self.source
    }

    fn has_default_key(&self) -> bool {
        self.key.is_none()
    }

    fn decode(&self, id: &ObjectId, json: &str) -> Result<Option<(String, Projection)>, String> {
        // Only the place is kept: the message may quote a secret value. Finding it takes a slower second reading.
        let object: K = serde_json::from_str(json).or_else(|_| {
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
                .map_err(|error| format!("the value at `{}` does not fit its type", error.path()))
        })?;
        catch_unwind(AssertUnwindSafe(|| {
            let key = self.key.as_ref().map_or_else(|| Some(id.to_string()), |key| key(&object))?;
            Some((key, Arc::new((self.project)(object)) as Projection))
        }))
        .map_err(|_| "its key function or projection panicked".into())
    }

    fn same(&self, a: &Entry, b: &Entry) -> bool {
        a.uid == b.uid && a.key == b.key && a.value::<P>() == b.value::<P>()
    }

    fn wake(&self, old: Option<&Entry>, new: Option<&Entry>, wake: &mut Wake<'_>) {
        let entries = || old.into_iter().chain(new);
        let decoded = entries().all(|entry| entry.value.is_some());
        let passes = |filter: &FilterFn<P>| entries().filter_map(Entry::value).any(filter);
        if decoded && !self.filter.as_ref().is_none_or(passes) {
            return;
        }
        match (&self.wakes, new.or(old)) {
            (Some(wakes), Some(entry)) if decoded => {
                let old_key = old.unwrap_or(entry).key();
                let (old, new) = (old.and_then(Entry::value), new.and_then(Entry::value));
                wakes(&Change { id: &entry.id, key: entry.key(), old_key, old, new }, wake);
            }
            _ if self.source.targeted && decoded => entries().for_each(|entry| wake.key(entry.key())),
            _ if self.source.placement == Placement::Broadcast => wake.all(),
            _ => entries().filter_map(Entry::shard).for_each(|shard| wake.shard(shard)),
        }
    }
}
