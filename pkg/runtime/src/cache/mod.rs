//! A `feed` lists and watches a `source`, `decode` cuts each object down, and a `store` keeps the
//! latest of each in a `table`. The shard `label` lets a feed ask for one shard's objects.

pub(crate) mod decode;
pub(crate) mod feed;
pub(crate) mod label;
pub(crate) mod source;
pub(crate) mod store;
pub(crate) mod table;
mod watch_event;
