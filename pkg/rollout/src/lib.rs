//! Rolls host packages over Kubernetes nodes within a budget: the controller for the `NodeWright`
//! and `Skyhook` kinds.
//!
//! A node's shard does all work on that node (`node`), and sums its nodes up in a report (`survey`).
//! The shard of a rollout's name admits nodes and draws conclusions about all (`coordinator`).
//! All of them are pure functions of a view.

#![warn(missing_docs)]

mod api;
mod coordinator;
mod events;
mod inputs;
pub mod inspect;
mod limits;
mod model;
mod node;
mod objects;
mod peer;
mod planner;
mod settings;
mod survey;
#[cfg(test)]
mod ticket_model;

pub use api::{crds::crds, kind::Kind, values::parse_duration};
pub use peer::{PEER_ACTIVE, run};
pub use planner::world;
pub use settings::{PullPolicy, RuntimeTaint, Settings};
