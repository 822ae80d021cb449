//! Commands for people who operate shoal, a module each, and what they share.

pub mod control;
pub mod explain;
pub mod plan;
pub mod reshard;
pub mod shards;
pub mod status;
pub mod wait;

mod files;
mod installation;
mod liveness;
mod output;
mod progress;
mod text;
mod wording;
