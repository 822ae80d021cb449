//! What resolving gives.

use std::collections::BTreeMap;

use shoal_runtime::ObjectId;

use crate::{
    gateway::ParentRef,
    problem::Problem,
    table::{Host, Table},
};

#[derive(Default)]
pub(crate) struct Resolution<'a> {
    pub table: Table,
    /// For each Ingress of our class.
    pub ingresses: BTreeMap<&'a ObjectId, IngressVerdict>,
    /// For each TLSRoute.
    pub routes: BTreeMap<&'a ObjectId, RouteVerdict<'a>>,
    /// For each of our Gateways, how many routes are attached to each listener.
    pub attached_routes: BTreeMap<&'a ObjectId, Vec<u32>>,
}

#[derive(Default)]
pub(crate) struct IngressVerdict {
    /// Whether any of it is served.
    pub is_served: bool,
    pub problems: Vec<Problem>,
}

pub(crate) struct RouteVerdict<'a> {
    /// Those of its parents that are our Gateways.
    pub parents: Vec<ParentVerdict<'a>>,
    /// What is wrong with its first unusable backend.
    pub backend_problem: Option<Problem>,
    /// The names that it has lost to an older route or Ingress.
    pub lost_hosts: Vec<Host>,
}

pub(crate) struct ParentVerdict<'a> {
    pub reference: &'a ParentRef,
    /// Why the Gateway does not accept the route, if it does not.
    pub refusal: Option<Problem>,
}
