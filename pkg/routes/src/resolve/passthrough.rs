//! Which TLSRoute gets each name, and where that name's connections go. The oldest route does.

use std::collections::{BTreeMap, BTreeSet};

use shoal_runtime::{Item, ObjectId, k8s_openapi::jiff::Timestamp};

use super::{
    listeners,
    resolution::{ParentVerdict, Resolution, RouteVerdict},
    scene::{PortRef, Scene},
};
use crate::{
    gateway::{BackendRef, Gateway, Route, RouteNamespace},
    observe::object::Object,
    problem::Problem,
    table::{Endpoints, Host, Share},
};

pub(super) type Owners<'a> = BTreeMap<Host, Owner<'a>>;

pub(super) struct Owner<'a> {
    pub route: &'a ObjectId,
    pub created: Timestamp,
}

type Gateways<'a> = BTreeMap<&'a ObjectId, Item<'a, Object<Gateway>>>;

pub(super) fn resolve<'a>(scene: Scene<'a>, resolution: &mut Resolution<'a>) -> Owners<'a> {
    let gateways = our_gateways(scene);
    for (id, gateway) in &gateways {
        resolution.attached_routes.insert(id, vec![0; gateway.spec.listeners.len()]);
    }

    let mut oldest_first: Vec<_> = scene.view.iter(&scene.inputs.routes).collect();
    oldest_first.sort_by_key(|route| (route.created, route.key()));

    let mut owners = Owners::new();
    for route in oldest_first {
        let parents = Parents::of(scene, route, &gateways);
        for ListenerId { gateway, index } in parents.listeners {
            resolution.attached_routes.entry(gateway).and_modify(|counts| counts[index] += 1);
        }

        let backends = Backends::of(scene, route);
        let mut lost_hosts = Vec::new();
        for host in parents.hosts {
            if owners.contains_key(&host) {
                lost_hosts.push(host);
                continue;
            }
            owners.insert(host.clone(), Owner { route: route.id(), created: route.created });
            resolution.table.passthrough.insert(host, backends.shares.clone());
        }

        let verdict = RouteVerdict { parents: parents.verdicts, backend_problem: backends.first_problem, lost_hosts };
        resolution.routes.insert(route.id(), verdict);
    }
    owners
}

fn our_gateways(scene: Scene<'_>) -> Gateways<'_> {
    let Scene { view, inputs, settings } = scene;
    let is_ours = |gateway: &Item<'_, Object<Gateway>>| {
        let class = view.get(&inputs.classes, &ObjectId::cluster(&gateway.spec.gateway_class_name)).found();
        class.is_some_and(|class| class.spec.controller_name == settings.controller_name)
    };
    view.iter(&inputs.gateways).filter(is_ours).map(|gateway| (gateway.id(), gateway)).collect()
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ListenerId<'a> {
    gateway: &'a ObjectId,
    index: usize,
}

/// What a route gets from those of its parents that are our Gateways.
#[derive(Default)]
struct Parents<'a> {
    verdicts: Vec<ParentVerdict<'a>>,
    listeners: BTreeSet<ListenerId<'a>>,
    hosts: BTreeSet<Host>,
}

impl<'a> Parents<'a> {
    fn of(scene: Scene<'a>, route: Item<'a, Object<Route>>, gateways: &Gateways<'a>) -> Self {
        let name = route.id().namespace();
        let labels = scene.view.get(&scene.inputs.namespaces, &ObjectId::cluster(name)).found();
        let namespace = RouteNamespace { name, labels: labels.map(|labels| labels.value()) };

        let mut parents = Self::default();
        for reference in &route.value().spec.parent_refs {
            let Some(&gateway) = reference.gateway(name).and_then(|id| gateways.get(&id)) else { continue };
            match listeners::attach(&route.spec, namespace, reference, gateway) {
                Ok(attachments) => {
                    for attachment in attachments {
                        parents.listeners.insert(ListenerId { gateway: gateway.id(), index: attachment.listener });
                        parents.hosts.extend(attachment.hosts);
                    }
                    parents.verdicts.push(ParentVerdict { reference, refusal: None });
                }
                Err(problem) => parents.verdicts.push(ParentVerdict { reference, refusal: Some(problem) }),
            }
        }
        parents
    }
}

#[derive(Default)]
struct Backends {
    shares: Vec<Share>,
    first_problem: Option<Problem>,
}

impl Backends {
    /// An unusable backend keeps its share of the connections, which are refused.
    fn of(scene: Scene<'_>, route: Item<'_, Object<Route>>) -> Self {
        let mut backends = Self::default();
        for backend in route.spec.backends() {
            let endpoints = match endpoints(scene, route.id().namespace(), backend) {
                Ok(endpoints) => endpoints,
                Err(problem) => {
                    backends.first_problem.get_or_insert(problem);
                    Endpoints::new()
                }
            };
            if backend.weight() > 0 {
                backends.shares.push(Share { weight: backend.weight(), endpoints });
            }
        }
        backends
    }
}

fn endpoints(scene: Scene<'_>, route_namespace: &str, backend: &BackendRef) -> Result<Endpoints, Problem> {
    if !backend.is_service() {
        return Err(Problem::new("InvalidKind", format!("{} is not a Service", backend.name)));
    }
    let service = ObjectId::namespaced(backend.namespace(route_namespace), &backend.name);
    if !may_use(scene, route_namespace, &service) {
        return Err(Problem::new("RefNotPermitted", format!("No ReferenceGrant permits the use of Service {service}")));
    }
    scene.endpoints(&service, PortRef { name: None, number: backend.port.map(i32::from) })
}

fn may_use(scene: Scene<'_>, route_namespace: &str, service: &ObjectId) -> bool {
    let mut grants = scene.view.under(&scene.inputs.grants, service.namespace());
    service.namespace() == route_namespace || grants.any(|grant| grant.permits(route_namespace, service.name()))
}
