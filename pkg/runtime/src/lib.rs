#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod cache;
mod clock;
mod coalesce;
mod config;
mod controller;
mod effect;
mod error;
mod event;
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
pub use controller::{Controller, Term};
pub use effect::Effect;
pub use error::Error;
pub use event::Event;
pub use input::{Handle, Input, NodeName};
pub use k8s_openapi;
pub use kube;
pub use lease::admin::{MemberStatus, RingStatus, ShardStatus, reshard, rings};
pub use metrics::Metrics;
pub use object::{Item, Lookup, ObjectId};
pub use plan::{Gauge, Plan, Steps, Trace};
pub use query::{Answer, Query};
pub use ring::{BadShardCount, MAX_SHARDS, Ring, ShardCount, ShardId};
/// The name of [`Replica`] in the first release.
pub use shards::Replica as Shards;
pub use shards::Replica;
pub use sim::{Fate, Outcome, Sim};
pub use transport::{Failure, describe};
pub use view::View;
pub use wake::{Change, Wake};
pub use world::World;
pub use write::{Verb, Write};
