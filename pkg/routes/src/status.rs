//! The routes controller: each shard writes the statuses and Events of its own objects.

use std::net::IpAddr;

use serde_json::{Value, json};
use shoal_runtime::{Event, Item, Plan, World, k8s_openapi::jiff::Timestamp};

use crate::{
    Settings,
    gateway::{GROUP, Gateway, Route},
    inputs::{Inputs, Object, Role},
    resolve::{Problem, Resolution, Scene, resolve},
};

/// The most that the CRD takes, over all controllers.
const MOST_PARENTS: usize = 32;

/// The routes controller. It serves no traffic; [`proxy`](crate::proxy) does.
pub fn world(settings: Settings) -> World {
    let mut world = World::new("routes").min_interval(settings.min_interval);
    let inputs = Inputs::declare(&mut world, &settings, Role::Controller);
    world.plan(move |view, plan| {
        let scene = Scene { view, inputs: &inputs, settings: &settings };
        write(scene, &resolve(scene), plan);
    });
    world
}

fn subject<P>(kind: &str, item: &Item<'_, P>) -> String {
    format!("{kind} {}", item.key())
}

fn write(scene: Scene<'_>, resolution: &Resolution<'_>, plan: &mut Plan) {
    let (Scene { view, inputs, settings }, now) = (scene, scene.view.now());
    let published = settings.publish_service.as_ref().and_then(|id| view.get(&inputs.services, id).found());
    let addresses = || {
        published
            .iter()
            .flat_map(|service| &service.addresses)
            .map(|address| (address, address.parse::<IpAddr>().is_ok()))
    };

    let balancers: Vec<_> =
        addresses().map(|(address, is_ip)| json!({if is_ip { "ip" } else { "hostname" }: address})).collect();
    for ingress in view.owned(&inputs.ingresses) {
        let (verdict, steps) = (resolution.ingresses.get(ingress.id()), plan.subject(&subject("Ingress", &ingress)));
        for (reason, message) in verdict.iter().flat_map(|(_, problems)| problems) {
            steps.tell_once(Event::warning(ingress, reason, message));
        }
        let shown = list(&ingress.status["loadBalancer"]["ingress"]);
        let wanted = if verdict.is_some_and(|(served, _)| *served) { &balancers[..] } else { &[] };
        // One that has left our class must stop pointing at our proxies.
        if published.is_some() && shown != wanted && (verdict.is_some() || shown == balancers) {
            steps.push(ingress.set("status", json!({"loadBalancer": {"ingress": wanted}})));
        }
    }
    for class in view.owned(&inputs.classes).filter(|class| class.spec.controller_name == settings.controller_name) {
        let conditions =
            Conditions { generation: class.generation, now }.merge(&class.status, [("Accepted", Ok("Accepted"))]);
        update("GatewayClass", class, json!({"conditions": conditions}), plan);
    }
    for gateway in view.owned(&inputs.gateways) {
        let Some(attached) = resolution.gateways.get(gateway.id()) else { continue };
        let mut status = gateway_status(&gateway, attached, now);
        let typed = addresses()
            .map(|(address, is_ip)| json!({"type": if is_ip { "IPAddress" } else { "Hostname" }, "value": address}));
        status["addresses"] = typed.collect();
        update("Gateway", gateway, status, plan);
    }
    for route in view.owned(&inputs.routes) {
        for host in resolution.lost.get(route.id()).into_iter().flatten() {
            let message = format!("{} belongs to an older TLSRoute or Ingress", host.as_str());
            plan.subject(&subject("TLSRoute", &route)).tell_once(Event::warning(route, "HostConflict", message));
        }
        update(
            "TLSRoute",
            route,
            json!({"parents": route_parents(route, resolution, &settings.controller_name, now)}),
            plan,
        );
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Writes these lists of the status if any differs. The other fields stay.
fn update<S>(kind: &str, item: Item<'_, Object<S>>, lists: Value, plan: &mut Plan) {
    if lists.as_object().into_iter().flatten().any(|(field, wanted)| list(&item.status[field]) != list(wanted)) {
        plan.subject(&subject(kind, &item)).push(item.patch(json!({"status": lists})).status());
    }
}

#[derive(Clone, Copy)]
struct Conditions {
    generation: i64,
    now: Timestamp,
}

impl Conditions {
    /// The conditions of `old`, with these in place of their like. `Ok` has the reason of a true one.
    fn merge<const N: usize>(self, old: &Value, wanted: [(&str, Result<&str, Problem>); N]) -> Value {
        let mut all = list(&old["conditions"]).to_vec();
        for (kind, verdict) in wanted {
            let (status, reason, message) = verdict
                .map_or_else(|(reason, message)| ("False", reason, message), |reason| ("True", reason, String::new()));
            let at = all.iter().position(|one| one["type"] == kind);
            let since = at
                .map(|at| &all[at])
                .filter(|old| old["status"] == status)
                .map(|old| old["lastTransitionTime"].clone());
            let condition = json!({
                "type": kind, "status": status, "reason": reason, "message": message, "observedGeneration": self.generation,
                "lastTransitionTime": since.unwrap_or_else(|| self.now.strftime("%FT%TZ").to_string().into()),
            });
            match at {
                Some(at) => all[at] = condition,
                None => all.push(condition),
            }
        }
        all.into()
    }
}

fn gateway_status(gateway: &Object<Gateway>, attached: &[u32], now: Timestamp) -> Value {
    let conditions = Conditions { generation: gateway.generation, now };
    let listeners = gateway.spec.listeners.iter().zip(attached).map(|(listener, attached)| {
        let old = list(&gateway.status["listeners"]).iter().find(|old| old["name"] == *listener.name).unwrap_or(&Value::Null);
        let (refusal, (takes_ours, takes_others)) = (listener.refusal().map(|(reason, message)| (reason, message.to_owned())), listener.kinds());
        let own = [
            ("Accepted", refusal.clone().map_or(Ok("Accepted"), Err)),
            ("Programmed", refusal.map_or(Ok("Programmed"), |(_, message)| Err(("Invalid", message)))),
            ("ResolvedRefs", if takes_others { Err(("InvalidRouteKinds", "Only TLSRoute is supported".into())) } else { Ok("ResolvedRefs") }),
        ];
        let kinds = Vec::from_iter(takes_ours.then(|| json!({"group": GROUP, "kind": "TLSRoute"})));
        json!({"name": listener.name, "supportedKinds": kinds, "attachedRoutes": attached, "conditions": conditions.merge(old, own)})
    });
    let valid = gateway.spec.listeners.iter().filter(|listener| listener.refusal().is_none()).count();
    let none = |reason| Err((reason, "No listener is for TLS passthrough".into()));
    let own = match valid {
        0 => [("Accepted", none("ListenersNotValid")), ("Programmed", none("Invalid"))],
        _ if valid < attached.len() => [("Accepted", Ok("ListenersNotValid")), ("Programmed", Ok("Programmed"))],
        _ => [("Accepted", Ok("Accepted")), ("Programmed", Ok("Programmed"))],
    };
    json!({"conditions": conditions.merge(&gateway.status, own), "listeners": listeners.collect::<Value>()})
}

/// The list is shared. Other controllers' entries stay, and no entry moves, or two would take turns for ever.
fn route_parents(
    route: Item<'_, Object<Route>>,
    resolution: &Resolution<'_>,
    controller: &str,
    now: Timestamp,
) -> Vec<Value> {
    let mut all = list(&route.status["parents"]).to_vec();
    let Some((parents, backend)) = resolution.routes.get(route.id()) else { return all };
    all.retain(|old| {
        old["controllerName"] != controller || parents.iter().any(|(parent, _)| old["parentRef"] == json!(parent))
    });
    for (parent, refusal) in parents {
        let at = all.iter().position(|old| old["controllerName"] == controller && old["parentRef"] == json!(parent));
        let own = [
            ("Accepted", refusal.clone().map_or(Ok("Accepted"), Err)),
            ("ResolvedRefs", backend.clone().map_or(Ok("ResolvedRefs"), Err)),
        ];
        let conditions =
            Conditions { generation: route.generation, now }.merge(at.map_or(&Value::Null, |at| &all[at]), own);
        let entry = json!({"parentRef": parent, "controllerName": controller, "conditions": conditions});
        match at {
            Some(at) => all[at] = entry,
            None if all.len() < MOST_PARENTS => all.push(entry),
            None => {}
        }
    }
    all
}
