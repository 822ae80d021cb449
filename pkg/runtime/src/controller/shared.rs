//! Lets kube's store hold an object without copying it.

use std::{borrow::Cow, sync::Arc};

use kube::{Resource, api::ObjectMeta};

/// An object that the cache and kube's store have one copy of.
pub(super) struct Shared<K>(pub Arc<K>);

impl<K> Shared<K> {
    pub fn new(object: K) -> Self {
        Self(object.into())
    }
}

impl<K> Clone for Shared<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// As in kube, every new version is a change.
impl<K: Resource> PartialEq for Shared<K> {
    fn eq(&self, other: &Self) -> bool {
        self.0.meta().resource_version == other.0.meta().resource_version
    }
}

impl<K: Resource<DynamicType = ()> + Clone> Resource for Shared<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind(unit: &()) -> Cow<'_, str> {
        K::kind(unit)
    }

    fn group(unit: &()) -> Cow<'_, str> {
        K::group(unit)
    }

    fn version(unit: &()) -> Cow<'_, str> {
        K::version(unit)
    }

    fn plural(unit: &()) -> Cow<'_, str> {
        K::plural(unit)
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.meta()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        Arc::make_mut(&mut self.0).meta_mut()
    }
}
