//! Shards to replicas. `protocol` and `assign` decide; `driver` does the I/O.

pub(crate) mod admin;
mod assign;
pub(crate) mod driver;
#[cfg(test)]
mod model;
pub(crate) mod permit;
mod protocol;
mod records;
