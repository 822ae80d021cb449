//! The two promises, against every pinned release: what it stored opens whole, and what it offered is still there.

mod cluster;
mod host;
mod interface;
mod keys;
mod scaler;
