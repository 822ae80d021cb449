//! How a node stands after its step: its status and wait, and the keys and conditions that show them.

pub mod health;
pub mod keys;
pub mod overall;
pub mod status;
