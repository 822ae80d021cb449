//! One pass over a shard: its nodes, its reports, and the rollouts that it coordinates.

pub mod pass;
pub mod slots;
pub mod survey;
