//! Which listeners of a Gateway take a TLSRoute, and for which names.

use shoal_runtime::Item;

use crate::{
    gateway::{Gateway, Listener, ParentRef, Route, RouteNamespace},
    observe::object::Object,
    problem::Problem,
    table::Host,
};

/// A route on one listener.
pub(super) struct Attachment {
    /// The listener's place in its Gateway.
    pub listener: usize,
    /// The names that both have.
    pub hosts: Vec<Host>,
}

/// The error names the first rule that leaves no listener.
pub(super) fn attach(
    route: &Route,
    namespace: RouteNamespace<'_>,
    parent: &ParentRef,
    gateway: Item<'_, Object<Gateway>>,
) -> Result<Vec<Attachment>, Problem> {
    let mut listeners: Vec<_> = gateway.spec.listeners.iter().enumerate().collect();

    listeners.retain(|(_, listener)| parent.names(listener));
    if listeners.is_empty() {
        return Err(Problem::new("NoMatchingParent", "No listener has that name and port"));
    }

    listeners.retain(|(_, listener)| listener.admits(gateway.id().namespace(), namespace));
    if listeners.is_empty() {
        return Err(Problem::new("NotAllowedByListeners", "No TLS passthrough listener admits this route"));
    }

    let attachments: Vec<_> = listeners
        .into_iter()
        .map(|(index, listener)| Attachment { listener: index, hosts: shared_hosts(route, listener) })
        .filter(|attachment| !attachment.hosts.is_empty())
        .collect();
    if attachments.is_empty() {
        return Err(Problem::new("NoMatchingListenerHostname", "No valid hostname of the route matches a listener's"));
    }
    Ok(attachments)
}

fn shared_hosts(route: &Route, listener: &Listener) -> Vec<Host> {
    let route_hosts = route.hostnames.iter().filter_map(|name| Host::new(name));
    let Some(hostname) = &listener.hostname else { return route_hosts.collect() };
    let Some(listener_host) = Host::new(hostname) else { return Vec::new() };
    route_hosts.filter_map(|host| narrower(&host, &listener_host).cloned()).collect()
}

/// `None` if neither covers the other.
fn narrower<'a>(a: &'a Host, b: &'a Host) -> Option<&'a Host> {
    if b.covers(a) {
        Some(a)
    } else if a.covers(b) {
        Some(b)
    } else {
        None
    }
}
