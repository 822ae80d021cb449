//! Objects as the caches hold them and a pass sees them.

use std::{any::Any, fmt, ops::Deref, sync::Arc};

use crate::{ShardId, input::Kind};

/// The namespace and name of an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    namespace: Box<str>,
    name: Box<str>,
}

impl ObjectId {
    /// A cluster-scoped object.
    pub fn cluster(name: &str) -> Self {
        Self::namespaced("", name)
    }

    /// An object in a namespace.
    pub fn namespaced(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// Its namespace; empty if it is cluster-scoped.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// `namespace/name`, or `name`. This is also an object's default key.
impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() { f.write_str(&self.name) } else { write!(f, "{}/{}", self.namespace, self.name) }
    }
}

pub(crate) type Projection = Arc<dyn Any + Send + Sync>;

/// One object, cut down to its projection.
#[derive(Clone)]
pub(crate) struct Entry {
    pub id: ObjectId,
    pub uid: Box<str>,
    pub version: u64,
    /// `None` if the object is none of this controller's business.
    pub key: Option<(Arc<str>, ShardId)>,
    /// The shard that its label names under the count in force.
    pub label: Option<ShardId>,
    /// Nothing holds back its deletion any more.
    pub expiring: bool,
    /// `None` if it could not be decoded.
    pub value: Option<Projection>,
}

impl Entry {
    pub fn key(&self) -> &str {
        self.key.as_ref().map_or("", |(key, _)| key)
    }

    pub fn shard(&self) -> Option<ShardId> {
        self.key.as_ref().map(|(_, shard)| *shard)
    }

    pub fn is_filed(&self) -> bool {
        self.label == self.shard()
    }

    pub fn value<P: 'static>(&self) -> Option<&P> {
        self.value.as_deref()?.downcast_ref()
    }
}

/// An object in a [`View`](crate::View). It dereferences to its projection, and makes the
/// writes that are conditional on this very version.
pub struct Item<'a, P> {
    pub(crate) entry: &'a Entry,
    pub(crate) kind: &'a Arc<Kind>,
    value: &'a P,
}

impl<'a, P: 'static> Item<'a, P> {
    pub(crate) fn new(entry: &'a Entry, kind: &'a Arc<Kind>) -> Option<Self> {
        Some(Self { entry, kind, value: entry.value()? })
    }
}

impl<'a, P> Item<'a, P> {
    /// Its namespace and name.
    pub fn id(&self) -> &'a ObjectId {
        &self.entry.id
    }

    /// Its name.
    pub fn name(&self) -> &'a str {
        self.entry.id.name()
    }

    /// Its UID.
    pub fn uid(&self) -> &'a str {
        &self.entry.uid
    }

    /// Its resource version.
    pub fn version(&self) -> u64 {
        self.entry.version
    }

    /// The key that places it in a shard.
    pub fn key(&self) -> &'a str {
        self.entry.key()
    }

    /// Its projection, for as long as the view lives.
    pub fn value(&self) -> &'a P {
        self.value
    }
}

impl<P> Clone for Item<'_, P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P> Copy for Item<'_, P> {}

impl<P> Deref for Item<'_, P> {
    type Target = P;

    fn deref(&self) -> &P {
        self.value
    }
}

/// The answer to looking an object up. Only [`Lookup::Absent`] means that it does not exist.
pub enum Lookup<'a, P> {
    /// Here it is.
    Found(Item<'a, P>),
    /// It would be in this view if it existed.
    Absent,
    /// It belongs to another shard, so this view cannot tell.
    Elsewhere,
    /// It exists, but could not be decoded.
    Undecodable,
}

impl<'a, P> Lookup<'a, P> {
    /// The object, if it was found.
    pub fn found(self) -> Option<Item<'a, P>> {
        match self {
            Self::Found(item) => Some(item),
            Self::Absent | Self::Elsewhere | Self::Undecodable => None,
        }
    }

    /// Whether the object is known not to exist.
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }
}
