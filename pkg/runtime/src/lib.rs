//! Kubernetes controllers that scale out.
//!
//! Objects hash into shards, a Lease gives each shard one owner among the replicas, and each
//! owner runs one coalesced pass per shard.

#![warn(missing_docs)]

mod cache;
mod clock;
mod coalesce;
mod config;
mod error;
mod execute;
mod input;
mod lease;
mod metrics;
mod object;
mod pass;
mod plan;
mod query;
mod replica;
mod ring;
mod shard;
mod shards;
mod sim;
mod task;
mod transport;
mod view;
mod wake;
mod world;
mod write;

pub use config::Config;
pub use error::Error;
pub use input::{Handle, Input};
pub use k8s_openapi;
pub use kube;
pub use lease::admin::{MemberStatus, RingStatus, ShardStatus, reshard, rings};
pub use metrics::Metrics;
pub use object::{Item, Lookup, ObjectId};
pub use plan::{Gauge, Plan, Steps, Trace};
pub use query::{Answer, Query};
pub use ring::{BadShardCount, MAX_SHARDS, Ring, ShardCount, ShardId};
pub use shards::Shards;
pub use sim::{Fate, Outcome, Sim};
pub use transport::Failure;
pub use view::View;
pub use wake::{Change, Wake};
pub use world::{Effect, World};
pub use write::{Verb, Write};
