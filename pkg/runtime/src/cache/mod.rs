//! Caches: `feed` lists and watches, `decode` cuts objects down, `store` keeps them in order.

pub(crate) mod decode;
pub(crate) mod feed;
pub(crate) mod store;
