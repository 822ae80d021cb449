//! Ingress and TLSRoute passthrough, served by NGINX.
//!
//! One pure function, `resolve`, turns all routes into a table and a verdict on each object. Each
//! [`proxy`] renders the table for its own NGINX, and the shards of the [`world`] divide the verdicts.

#![warn(missing_docs)]

mod gateway;
mod inputs;
mod nginx;
mod proxy;
mod resolve;
mod status;
mod table;

use std::time::Duration;

use shoal_runtime::ObjectId;

pub use self::{
    proxy::{CURRENT, Listen, proxy},
    status::world,
};

/// What the controller and its proxies must agree on, and their own settings.
/// Start from [`Settings::default`] and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The class of the Ingresses to serve.
    pub ingress_class: String,
    /// The `controllerName` of the GatewayClasses to serve.
    pub controller_name: String,
    /// The Service in front of the proxies. Its addresses go into statuses.
    pub publish_service: Option<ObjectId>,
    /// The least time between two passes, and so between two reloads.
    pub min_interval: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        let min_interval = Duration::from_secs(1);
        Self {
            ingress_class: "shoal".into(),
            controller_name: "shoal.dev/routes".into(),
            publish_service: None,
            min_interval,
        }
    }
}
