//! From all routes to what is served, and a verdict on each. The proxies and the controller share it.

mod ingress;
pub mod passthrough;

use std::{collections::BTreeMap, net::SocketAddr};

use shoal_runtime::{ObjectId, View};

use self::passthrough::Parent;
use crate::{
    Settings,
    inputs::Inputs,
    table::{Endpoints, Host, Table},
};

/// A reason in CamelCase, and a message.
pub(crate) type Problem = (&'static str, String);

#[derive(Default)]
pub(crate) struct Resolution<'a> {
    pub table: Table,
    /// For each Ingress of our class: whether any of it is served, and its warnings.
    pub ingresses: BTreeMap<&'a ObjectId, (bool, Vec<Problem>)>,
    /// For each TLSRoute: its parents that are ours, and the first backend that is unusable.
    pub routes: BTreeMap<&'a ObjectId, (Vec<Parent<'a>>, Option<Problem>)>,
    /// The names that each TLSRoute has lost to an older route or Ingress.
    pub lost: BTreeMap<&'a ObjectId, Vec<Host>>,
    /// For each of our Gateways, the routes attached to each listener.
    pub gateways: BTreeMap<&'a ObjectId, Vec<u32>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    pub view: &'a View<'a>,
    pub inputs: &'a Inputs,
    pub settings: &'a Settings,
}

pub(crate) fn resolve(scene: Scene<'_>) -> Resolution<'_> {
    let mut resolution = Resolution::default();
    let owners = passthrough::resolve(scene, &mut resolution);
    ingress::resolve(scene, &owners, &mut resolution);
    resolution
}

impl Scene<'_> {
    /// The ready endpoints of the Service port that `is_port` picks by its name and number.
    fn endpoints(self, service: &ObjectId, is_port: impl Fn(&str, i32) -> bool) -> Result<Endpoints, Problem> {
        let missing = |what: &str| ("BackendNotFound", format!("Service {service} {what}"));
        let found = self.view.get(&self.inputs.services, service).found().ok_or_else(|| missing("does not exist"))?;
        let (port, _) = found
            .ports
            .iter()
            .find(|(name, number)| is_port(name, **number))
            .ok_or_else(|| missing("has no such TCP port"))?;
        let slices = self.inputs.slices.iter().flat_map(|slices| self.view.under(slices, &service.to_string()));
        // By name, because each slice may give the port another number.
        let numbered = slices.filter_map(|slice| Some((slice.value(), *slice.ports.get(port)?)));
        Ok(numbered.flat_map(|(slice, port)| slice.ready.iter().map(move |ip| SocketAddr::new(*ip, port))).collect())
    }
}
