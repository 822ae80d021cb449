//! The pass, which is the same for every kind of scaler.

use std::sync::Arc;

use serde_json::json;
use shoal_runtime::{Event, Failure, Item, Lookup, ObjectId, Steps, View, World, Write};

use crate::{
    canary::{AutoscalerRef, Canary, Switch},
    inputs::{Inputs, Kind, ObservedScaler},
    primary,
    reconciler::ScalerReconciler,
    scaler::primary_name,
};

/// Keeps a Canary with `revertOnDeletion` until its scaler is resumed.
const FINALIZER: &str = "shoal.dev/scaler";

/// The scaler controller for these kinds, such as [`built_in`](crate::built_in).
pub fn world(reconcilers: Vec<Box<dyn ScalerReconciler>>) -> World {
    let mut world = World::new("scaler");
    let inputs = Arc::new(Inputs::declare(&mut world, reconcilers));
    world.plan(move |view, plan| {
        let due: Vec<_> = match view.targets() {
            Some(keys) => keys.flat_map(|key| view.under(&inputs.canaries, key)).collect(),
            None => view.iter(&inputs.canaries).collect(),
        };
        for canary in due {
            plan_canary(view, &inputs, canary, plan.subject(canary.key()));
        }
    });
    world
}

/// What keeps a Canary's scalers from being looked after. Any change to its cause brings another pass.
struct Obstacle {
    reason: &'static str,
    message: String,
}

/// The finalizer is there before the pause, and goes after the resume.
fn plan_canary(view: &View<'_>, inputs: &Inputs, canary: Item<'_, Canary>, steps: &mut Steps) {
    let needs_finalizer = canary.reverts() && !canary.deleting;
    let has_finalizer = canary.finalizers.iter().any(|finalizer| finalizer == FINALIZER);

    if needs_finalizer && !has_finalizer {
        steps.push(add_finalizer(canary));
    }
    if let Some(reference) = canary.autoscaler()
        && let Err(obstacle) = plan_scalers(view, inputs, canary, reference, steps)
    {
        steps.tell_once(Event::warning(canary, obstacle.reason, obstacle.message));
    }
    if has_finalizer && !needs_finalizer {
        steps.push(remove_finalizer(canary));
    }
}

fn add_finalizer(canary: Item<'_, Canary>) -> Write {
    let mut finalizers = canary.finalizers.clone();
    finalizers.push(FINALIZER.into());
    canary.patch(json!({"metadata": {"finalizers": finalizers}}))
}

fn remove_finalizer(canary: Item<'_, Canary>) -> Write {
    let mut finalizers = canary.finalizers.clone();
    finalizers.retain(|finalizer| finalizer != FINALIZER);
    canary.patch(json!({"metadata": {"finalizers": finalizers}}))
}

fn plan_scalers(
    view: &View<'_>,
    inputs: &Inputs,
    canary: Item<'_, Canary>,
    reference: &AutoscalerRef,
    steps: &mut Steps,
) -> Result<(), Obstacle> {
    let kind = installed_kind(view, inputs, &reference.kind)?;
    let scalers = Scalers { view, kind, canary, reference };
    let source = scalers.source()?;

    // First, because a revision under trial needs its scaler, whatever is wrong with the primary.
    if canary.switch() == Switch::Resume
        && let Some(patch) = kind.reconciler.resume(&source.scaler)
    {
        steps.push(source.patch(patch));
    }

    let writes = if canary.deleting { Vec::new() } else { scalers.ensure_primary(&source)? };
    if !writes.is_empty()
        && let Some(refusal) = view.failures(canary.key()).iter().find(|failure| is_refusal(failure))
    {
        steps.tell_once(Event::warning(canary, "PrimaryRejected", &refusal.message));
    }
    steps.extend(writes);

    // Last, so that the user's scaler is paused only once there is a primary.
    if canary.switch() == Switch::Pause
        && let Some(patch) = kind.reconciler.pause(&source.scaler)
    {
        steps.push(source.patch(patch));
    }
    Ok(())
}

fn installed_kind<'a>(view: &View<'_>, inputs: &'a Inputs, name: &str) -> Result<&'a Kind, Obstacle> {
    let Some(kind) = inputs.kind(name) else {
        let message = format!("autoscalerRef.kind {name} is not supported");
        return Err(Obstacle { reason: "UnsupportedScaler", message });
    };
    if !view.is_installed(&kind.scalers) {
        return Err(Obstacle { reason: "ScalerNotFound", message: format!("the CRD of {name} is not installed") });
    }
    Ok(kind)
}

/// The API server or an admission webhook said no, and will again.
fn is_refusal(failure: &Failure) -> bool {
    matches!(failure.code, Some(400 | 403 | 422))
}

/// The two scalers of one Canary.
struct Scalers<'a> {
    view: &'a View<'a>,
    kind: &'a Kind,
    canary: Item<'a, Canary>,
    reference: &'a AutoscalerRef,
}

impl<'a> Scalers<'a> {
    /// The user's scaler.
    fn source(&self) -> Result<Item<'a, ObservedScaler>, Obstacle> {
        let AutoscalerRef { kind, name, .. } = self.reference;
        match self.get(name).found() {
            Some(source) if source.scaler.spec["scaleTargetRef"].is_object() => Ok(source),
            Some(_) | None => Err(Obstacle {
                reason: "ScalerNotFound",
                message: format!("there is no {kind} {name} with a scaleTargetRef"),
            }),
        }
    }

    fn ensure_primary(&self, source: &ObservedScaler) -> Result<Vec<Write>, Obstacle> {
        let kind_name = &self.reference.kind;
        let name = primary_name(&self.reference.name);
        let copy = primary::copy_of(&source.scaler, self.kind, &self.canary);

        match self.get(&name) {
            Lookup::Absent => Ok(vec![primary::create(self.kind, self.canary, &name, copy)]),
            Lookup::Found(primary) if self.is_own(&primary) => {
                primary::update(primary, &self.canary, copy).map_err(|newer| Obstacle {
                    reason: "NewerFormat",
                    message: format!("{kind_name} {name} is left as it is: {newer}"),
                })
            }
            Lookup::Found(_) | Lookup::Undecodable | Lookup::Elsewhere => Err(Obstacle {
                reason: "PrimaryNotOwned",
                message: format!("{kind_name} {name} exists, and is not this Canary's"),
            }),
        }
    }

    fn is_own(&self, primary: &ObservedScaler) -> bool {
        primary.controller_uid.as_deref() == Some(self.canary.uid())
    }

    fn get(&self, name: &str) -> Lookup<'a, ObservedScaler> {
        let id = ObjectId::namespaced(self.canary.id().namespace(), name);
        self.view.get_under(&self.kind.scalers, self.canary.key(), &id)
    }
}
