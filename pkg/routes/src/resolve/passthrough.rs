//! TLSRoutes: which listeners each attaches to, and where each name's connections go.

use std::collections::{BTreeMap, BTreeSet};

use shoal_runtime::{ObjectId, k8s_openapi::jiff::Timestamp};

use super::{Problem, Resolution, Scene};
use crate::{
    gateway::{GROUP, Gateway, Listener, Reference, Route},
    table::{Endpoints, Host},
};

/// A route's reference to one of our Gateways, and why it is not accepted, if it is not.
pub(crate) type Parent<'a> = (&'a Reference, Option<Problem>);

/// The route that has each name, and its age.
pub(super) type Owners<'a> = BTreeMap<Host, (&'a ObjectId, Timestamp)>;

pub(super) fn resolve<'a>(scene: Scene<'a>, resolution: &mut Resolution<'a>) -> Owners<'a> {
    let (view, inputs) = (scene.view, scene.inputs);
    let is_ours = |class: &str| {
        view.get(&inputs.classes, &ObjectId::cluster(class))
            .found()
            .is_some_and(|one| one.spec.controller_name == scene.settings.controller_name)
    };
    let gateways = view.iter(&inputs.gateways).filter(|one| is_ours(&one.spec.gateway_class_name));
    let gateways: BTreeMap<_, _> = gateways.map(|one| (one.id(), &one.value().spec)).collect();
    resolution.gateways = gateways.iter().map(|(id, gateway)| (*id, vec![0; gateway.listeners.len()])).collect();

    let (mut routes, mut owners) = (view.iter(&inputs.routes).collect::<Vec<_>>(), BTreeMap::new());
    routes.sort_by_key(|route| (route.created, route.key()));
    for item in routes {
        let (route, namespace) = (&item.value().spec, item.id().namespace());
        let (mut parents, mut listeners, mut hosts) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for parent in route.parent_refs.iter().filter(|one| one.is((GROUP, "Gateway"), (GROUP, "Gateway"))) {
            let named = ObjectId::namespaced(parent.namespace.as_deref().unwrap_or(namespace), &parent.name);
            let Some((id, gateway)) = gateways.get_key_value(&named) else { continue };
            let labels =
                view.get(&inputs.namespaces, &ObjectId::cluster(namespace)).found().map(|labels| labels.value());
            let attached =
                attach(route, parent, gateway, |listener| listener.admits(id.namespace() == namespace, labels));
            for (listener, names) in attached.iter().flatten() {
                listeners.insert((*id, *listener));
                hosts.extend(names.iter().cloned());
            }
            parents.push((parent, attached.err()));
        }
        for (gateway, listener) in listeners {
            resolution.gateways.entry(gateway).and_modify(|counts| counts[listener] += 1);
        }
        let backends: Vec<_> =
            route.backends().map(|to| (to.weight.unwrap_or(1), backend(scene, namespace, to))).collect();
        let problem = backends.iter().find_map(|(_, found)| found.clone().err());
        let shares: Vec<_> = backends
            .into_iter()
            .filter(|(weight, _)| *weight > 0)
            .map(|(weight, found)| (weight, found.unwrap_or_default()))
            .collect();
        for host in hosts {
            if owners.entry(host.clone()).or_insert((item.id(), item.created)).0 == item.id() {
                resolution.table.passthrough.insert(host, shares.clone());
            } else {
                resolution.lost.entry(item.id()).or_default().push(host);
            }
        }
        resolution.routes.insert(item.id(), (parents, problem));
    }
    owners
}

/// The indexes of the listeners that take the route, each with the names that both have.
fn attach(
    route: &Route,
    parent: &Reference,
    gateway: &Gateway,
    admits: impl Fn(&Listener) -> bool,
) -> Result<Vec<(usize, Vec<Host>)>, Problem> {
    fn some<T>(found: impl Iterator<Item = T>, reason: &'static str, message: &str) -> Result<Vec<T>, Problem> {
        Some(found.collect::<Vec<_>>()).filter(|found| !found.is_empty()).ok_or_else(|| (reason, message.into()))
    }
    let is_named = |one: &Listener| {
        parent.section_name.as_ref().is_none_or(|name| *name == one.name)
            && parent.port.is_none_or(|port| port == one.port)
    };
    let named = some(
        gateway.listeners.iter().enumerate().filter(|(_, one)| is_named(one)),
        "NoMatchingParent",
        "No listener has that name and port",
    )?;
    let allowed = some(
        named.into_iter().filter(|(_, one)| admits(one)),
        "NotAllowedByListeners",
        "No TLS passthrough listener admits this route",
    )?;
    let shared = allowed.into_iter().map(|(index, listener)| {
        let narrower = |own: Host| match listener.hostname.as_deref().map(Host::new) {
            None => Some(own),
            Some(Some(theirs)) if theirs.covers(&own) => Some(own),
            Some(theirs) => theirs.filter(|theirs| own.covers(theirs)),
        };
        (index, route.hostnames.iter().filter_map(|name| Host::new(name).and_then(narrower)).collect::<Vec<_>>())
    });
    some(
        shared.filter(|(_, names)| !names.is_empty()),
        "NoMatchingListenerHostname",
        "No valid hostname of the route matches a listener's",
    )
}

fn backend(scene: Scene<'_>, route_namespace: &str, to: &Reference) -> Result<Endpoints, Problem> {
    let service = ObjectId::namespaced(to.namespace.as_deref().unwrap_or(route_namespace), &to.name);
    let mut grants = scene.view.under(&scene.inputs.grants, service.namespace());
    if !to.is(("", "Service"), ("", "Service")) {
        Err(("InvalidKind", format!("{} is not a Service", to.name)))
    } else if service.namespace() != route_namespace && !grants.any(|grant| grant.permits(route_namespace, &to.name)) {
        Err(("RefNotPermitted", format!("No ReferenceGrant permits the use of Service {service}")))
    } else {
        scene.endpoints(&service, |_, number| to.port.is_some_and(|port| i32::from(port) == number))
    }
}
