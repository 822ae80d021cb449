//! The statuses and Events of TLSRoutes.

use serde_json::{Value, json};
use shoal_runtime::{Event, Plan};

use super::{
    conditions::{Finding, Observation},
    lists::{self, items},
};
use crate::resolve::{ParentVerdict, Resolution, RouteVerdict, Scene};

/// The most that the CRD takes, over all controllers.
const MOST_PARENTS: usize = 32;

pub(super) fn plan_routes(scene: Scene<'_>, resolution: &Resolution<'_>, plan: &mut Plan) {
    for route in scene.view.owned(&scene.inputs.routes) {
        let Some(verdict) = resolution.routes.get(route.id()) else { continue };
        let subject = format!("TLSRoute {}", route.key());
        for host in &verdict.lost_hosts {
            let message = format!("{host} belongs to an older TLSRoute or Ingress");
            plan.subject(&subject).tell_once(Event::warning(route, "HostConflict", message));
        }

        let observation = Observation { generation: route.generation, now: scene.view.now() };
        let parents = parents(items(&route.status["parents"]), verdict, &scene.settings.controller_name, observation);
        if let Some(write) = lists::update(route, &json!({"parents": parents})) {
            plan.subject(&subject).push(write);
        }
    }
}

/// The list is shared. Other controllers' entries stay, and no entry moves, or two would take turns for ever.
fn parents(old: &[Value], verdict: &RouteVerdict<'_>, controller: &str, observation: Observation) -> Vec<Value> {
    let is_ours = |entry: &Value| entry["controllerName"] == controller;
    let is_about = |entry: &Value, parent: &ParentVerdict<'_>| entry["parentRef"] == json!(parent.reference);
    let is_stale = |entry: &Value| is_ours(entry) && !verdict.parents.iter().any(|parent| is_about(entry, parent));
    let mut entries: Vec<_> = old.iter().filter(|entry| !is_stale(entry)).cloned().collect();

    for parent in &verdict.parents {
        let place = entries.iter().position(|entry| is_ours(entry) && is_about(entry, parent));
        let findings = [
            Finding::unless("Accepted", parent.refusal.clone()),
            Finding::unless("ResolvedRefs", verdict.backend_problem.clone()),
        ];
        let entry = json!({
            "parentRef": parent.reference,
            "controllerName": controller,
            "conditions": observation.conditions(place.map(|index| &entries[index]), findings),
        });
        match place {
            Some(index) => entries[index] = entry,
            None if entries.len() < MOST_PARENTS => entries.push(entry),
            None => {}
        }
    }
    entries
}
