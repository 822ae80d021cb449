//! Requests as plain data, and what comes back. Nothing here sends anything.
//!
//! A plan holds a `write`, a `query` or an `event`. Each becomes a `call`, which has its preconditions
//! in place, and gets a `reply` or a `failure`.

pub(crate) mod call;
pub(crate) mod event;
pub(crate) mod failure;
pub(crate) mod query;
pub(crate) mod reply;
pub(crate) mod write;
