//! Kubernetes controllers that scale out.
//!
//! Objects hash into shards, a Lease gives each shard one owner among the replicas, and each
//! owner runs one coalesced pass per shard.
//!
//! A [`World`] declares what it reads and plans what to write. [`Shards::run`] runs it in a
//! cluster, and [`Sim`] without one:
//!
//! ```
//! use serde_json::json;
//! use shoal_runtime::{Input, Sim, World, k8s_openapi::api::core::v1::Node, kube::ResourceExt};
//!
//! let mut world = World::new("tuner");
//! let labels = |node: Node| node.labels().clone();
//! let nodes = world.input(Input::labelled().project(labels).filter(|labels| labels.contains_key("gpu")));
//! world.plan(move |view, plan| {
//!     for node in view.iter(&nodes).filter(|node| node.contains_key("gpu") && !node.contains_key("tuned")) {
//!         plan.push(node.patch(json!({"metadata": {"labels": {"tuned": "yes"}}})));
//!     }
//! });
//!
//! let node = |name, labels| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}});
//! let mut sim = Sim::new(world).with(node("a", json!({"gpu": "8"}))).with(node("b", json!({})));
//! assert_eq!(sim.settle().writes().len(), 1);
//! assert_eq!(sim.update(node("b", json!({"rack": "7"}))).passes(), 0);
//! assert_eq!(sim.update(node("b", json!({"gpu": "4"}))).writes().len(), 1);
//! ```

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
pub use transport::{Failure, describe};
pub use view::View;
pub use wake::{Change, Wake};
pub use world::World;
pub use write::{Verb, Write};
