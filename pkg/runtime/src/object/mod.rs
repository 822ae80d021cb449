//! Names of objects and kinds, an object as the caches hold it (`entry`), and as a pass sees it (`item`).

pub(crate) mod entry;
pub(crate) mod id;
pub(crate) mod item;
pub(crate) mod kind;
