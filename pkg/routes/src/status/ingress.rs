//! The addresses and Events of Ingresses.

use serde_json::{Value, json};
use shoal_runtime::{Event, Plan};

use super::{address, lists::items};
use crate::resolve::{IngressVerdict, Resolution, Scene};

pub(super) fn plan_ingresses(scene: Scene<'_>, resolution: &Resolution<'_>, plan: &mut Plan) {
    let published: Option<Vec<_>> =
        address::published(scene).map(|addresses| addresses.iter().map(|address| address.for_ingress()).collect());

    for ingress in scene.view.owned(&scene.inputs.ingresses) {
        let steps = plan.subject(&format!("Ingress {}", ingress.key()));
        let verdict = resolution.ingresses.get(ingress.id());
        for problem in verdict.iter().flat_map(|verdict| &verdict.problems) {
            steps.tell_once(Event::warning(ingress, problem.reason, &problem.message));
        }

        let Some(published) = &published else { continue };
        let shown = items(&ingress.status["loadBalancer"]["ingress"]);
        let wanted = wanted_addresses(verdict, shown, published);
        if shown != wanted {
            steps.push(ingress.set("status", json!({"loadBalancer": {"ingress": wanted}})));
        }
    }
}

/// `verdict` is `None` for an Ingress of another class.
fn wanted_addresses<'a>(verdict: Option<&IngressVerdict>, shown: &'a [Value], published: &'a [Value]) -> &'a [Value] {
    match verdict {
        Some(verdict) if verdict.is_served => published,
        Some(_) => &[],
        // One that has left our class must stop pointing at our proxies.
        None if shown == published => &[],
        None => shown,
    }
}
