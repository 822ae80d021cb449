//! The name of a kind, and of the input that caches it.

use std::{marker::PhantomData, sync::Arc};

use kube::api::ApiResource;

/// An input's place among its world's inputs.
pub(crate) type InputIndex = usize;

/// What a write goes to.
#[derive(Clone, Debug)]
pub(crate) struct Kind {
    pub resource: ApiResource,
    /// `None` for a kind that is not cached.
    pub input: Option<InputIndex>,
}

/// Names an input of a [`World`](crate::World), to read it in a pass and to create its objects.
pub struct Handle<P> {
    pub(crate) kind: Arc<Kind>,
    pub(crate) index: InputIndex,
    marker: PhantomData<fn() -> P>,
}

impl<P> Handle<P> {
    pub(crate) fn new(resource: ApiResource, index: InputIndex) -> Self {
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
