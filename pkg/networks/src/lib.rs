//! Attaches and detaches a running pod's extra networks when its Multus annotation changes.
//!
//! Each node runs one instance, with no Lease. `annotation` and `planner` decide; `host` acts,
//! through `cri` and `multus`.

#![warn(missing_docs)]

mod annotation;
mod cri;
mod host;
mod multus;
mod planner;

use std::{path::PathBuf, sync::Arc};

use shoal_runtime::{Error, NodeName, Shards};

/// The settings of one instance. Start from [`Settings::new`] and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The node whose pods it looks after.
    pub node: NodeName,
    /// The container runtime's socket.
    pub cri_socket: PathBuf,
    /// The Multus daemon's socket.
    pub multus_socket: PathBuf,
}

impl Settings {
    /// With the sockets where containerd and Multus put them.
    pub fn new(node: NodeName) -> Self {
        Self {
            node,
            cri_socket: "/run/containerd/containerd.sock".into(),
            multus_socket: "/run/multus/multus.sock".into(),
        }
    }
}

/// Runs the controller until the instance leaves.
pub async fn run(shards: &Shards, settings: Settings) -> Result<(), Error> {
    let (node, settings) = (settings.node.clone(), Arc::new(settings));
    shards.run_local(planner::world(&node, move |job| host::perform(settings.clone(), job))).await
}
