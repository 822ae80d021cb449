//! Attaches and detaches a running pod's extra networks when its Multus annotation changes.
//!
//! Each node runs one instance, with no Lease. `change` compares a pod's requests with its
//! attachments, and `planner` makes a job of the difference. `host` carries that out, through
//! `cri` and `multus`.

#![warn(missing_docs)]

mod attachment;
mod change;
mod cri;
mod host;
mod inputs;
mod interface;
mod job;
mod multus;
mod notes;
mod planner;
mod request;
mod settings;

use std::sync::Arc;

use shoal_runtime::{Error, Replica};

pub use self::settings::Settings;

/// Runs the controller until the instance leaves.
pub async fn run(replica: &Replica, settings: Settings) -> Result<(), Error> {
    let node = settings.node.clone();
    let settings = Arc::new(settings);
    replica.run_local(planner::world(&node, move |job| host::perform(settings.clone(), job))).await
}
