//! The formats that the peer defined. shoal reads and writes them as the peer does.

pub mod drain_blocked;
pub mod kind;
pub mod node_keys;
pub mod packages_json;
pub mod policy;
pub mod spec;
pub mod state;
pub mod status;
pub mod validate;
