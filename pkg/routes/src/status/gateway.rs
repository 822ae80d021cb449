//! The statuses of our GatewayClasses and Gateways.

use serde_json::{Value, json};
use shoal_runtime::Plan;

use super::{
    address,
    conditions::{Finding, Observation},
    lists::{self, items},
};
use crate::{
    gateway::{GROUP, Listener, TLS_ROUTE},
    problem::Problem,
    resolve::{Resolution, Scene},
};

pub(super) fn plan_classes(scene: Scene<'_>, plan: &mut Plan) {
    for class in scene.view.owned(&scene.inputs.classes) {
        if class.spec.controller_name != scene.settings.controller_name {
            continue;
        }
        let observation = Observation { generation: class.generation, now: scene.view.now() };
        let status = json!({"conditions": observation.conditions(Some(&class.status), [Finding::holds("Accepted")])});
        if let Some(write) = lists::update(class, &status) {
            plan.subject(&format!("GatewayClass {}", class.key())).push(write);
        }
    }
}

pub(super) fn plan_gateways(scene: Scene<'_>, resolution: &Resolution<'_>, plan: &mut Plan) {
    let published = address::published(scene).unwrap_or_default();
    let addresses: Vec<_> = published.iter().map(|address| address.for_gateway()).collect();

    for gateway in scene.view.owned(&scene.inputs.gateways) {
        let Some(attached_routes) = resolution.attached_routes.get(gateway.id()) else { continue };
        let observation = Observation { generation: gateway.generation, now: scene.view.now() };

        let mut listeners = Vec::new();
        for (listener, &routes) in gateway.spec.listeners.iter().zip(attached_routes) {
            let old = items(&gateway.status["listeners"]).iter().find(|old| old["name"] == *listener.name);
            listeners.push(listener_status(listener, routes, old, observation));
        }
        let conditions = observation.conditions(Some(&gateway.status), gateway_findings(&gateway.spec.listeners));

        let status = json!({"addresses": addresses, "conditions": conditions, "listeners": listeners});
        if let Some(write) = lists::update(gateway, &status) {
            plan.subject(&format!("Gateway {}", gateway.key())).push(write);
        }
    }
}

fn gateway_findings(listeners: &[Listener]) -> [Finding; 2] {
    let valid = listeners.iter().filter(|listener| listener.refusal().is_none()).count();
    if valid == 0 {
        let none_valid = |reason| Some(Problem::new(reason, "No listener is for TLS passthrough"));
        [
            Finding::unless("Accepted", none_valid("ListenersNotValid")),
            Finding::unless("Programmed", none_valid("Invalid")),
        ]
    } else if valid < listeners.len() {
        [Finding::holds_with_reason("Accepted", "ListenersNotValid"), Finding::holds("Programmed")]
    } else {
        [Finding::holds("Accepted"), Finding::holds("Programmed")]
    }
}

fn listener_status(listener: &Listener, attached_routes: u32, old: Option<&Value>, observation: Observation) -> Value {
    let refusal = listener.refusal();
    let invalid = refusal.as_ref().map(|refusal| Problem::new("Invalid", &refusal.message));
    let other_kinds =
        listener.names_other_kinds().then(|| Problem::new("InvalidRouteKinds", "Only TLSRoute is supported"));
    let findings = [
        Finding::unless("Accepted", refusal),
        Finding::unless("Programmed", invalid),
        Finding::unless("ResolvedRefs", other_kinds),
    ];

    let kinds = if listener.takes_tls_routes() { json!([{"group": GROUP, "kind": TLS_ROUTE}]) } else { json!([]) };
    json!({
        "name": listener.name,
        "supportedKinds": kinds,
        "attachedRoutes": attached_routes,
        "conditions": observation.conditions(old, findings),
    })
}
