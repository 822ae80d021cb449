//! An object as a pass sees it.

use std::{ops::Deref, sync::Arc};

use super::{entry::Entry, id::ObjectId, kind::Kind};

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
        // Whatever could be decoded has a key.
        self.entry.key().map_or("", |key| key)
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
