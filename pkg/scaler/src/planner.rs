//! The pass, which is the same for every kind of scaler.

use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json};
use shoal_runtime::{Event, Handle, Input, Item, Lookup, ObjectId, Steps, View, World, Write, kube::api::ObjectMeta};

use crate::{
    Canary, PRIMARY, Scaler, ScalerReconciler,
    canary::{self, Switch},
};

/// On a primary: the revision at whose promotion it was last updated. A coalesced pass can miss
/// the `Promoting` phase, but not that this differs.
const PROMOTED: &str = "shoal.dev/promoted-spec";
/// The same for a revision that changed only ConfigMaps and Secrets.
const PROMOTED_CONFIGS: &str = "shoal.dev/promoted-configs";
/// Keeps a Canary with `revertOnDeletion` until its scaler is resumed.
const FINALIZER: &str = "shoal.dev/scaler";

#[derive(Deserialize)]
struct Stored {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
}

#[derive(PartialEq)]
struct Owned {
    scaler: Scaler,
    /// The UID of its controller.
    owner: Option<String>,
}

impl From<Stored> for Owned {
    fn from(Stored { metadata, spec }: Stored) -> Self {
        let owner = metadata.owner_references.into_iter().flatten().find(|owner| owner.controller == Some(true));
        let (labels, annotations) = (metadata.labels.unwrap_or_default(), metadata.annotations.unwrap_or_default());
        Self { scaler: Scaler { labels, annotations, spec }, owner: owner.map(|owner| owner.uid) }
    }
}

/// A Canary, its scaler and the primary all get the scaler's name, and so one shard.
fn key(metadata: &ObjectMeta, scaler: Option<&str>) -> Option<String> {
    Some(format!("{}/{}", metadata.namespace.as_deref()?, scaler?.trim_end_matches(PRIMARY)))
}

struct Kind {
    reconciler: Box<dyn ScalerReconciler>,
    scalers: Handle<Owned>,
}

/// The scaler controller for these kinds, such as [`built_in`](crate::built_in).
pub fn world(reconcilers: Vec<Box<dyn ScalerReconciler>>) -> World {
    let mut world = World::new("scaler");
    let canaries = Input::filtered_as(canary::resource()).key(|one: &canary::Stored| {
        // One with no scaler may still have the finalizer.
        key(
            &one.metadata,
            one.spec
                .autoscaler_ref
                .as_ref()
                .map(|scaler| &scaler.name)
                .or(one.metadata.name.as_ref())
                .map(String::as_str),
        )
    });
    let canaries = world.input(canaries.optional().project(Canary::from).targeted());
    let kinds = reconcilers.into_iter().map(|reconciler| {
        let scalers = Input::filtered_as(reconciler.resource())
            .key(|one: &Stored| key(&one.metadata, one.metadata.name.as_deref()));
        Kind { scalers: world.input(scalers.optional().project(Owned::from).targeted()), reconciler }
    });
    let kinds: Arc<[Kind]> = kinds.collect();
    world.plan(move |view, plan| {
        let due: Vec<_> = match view.targets() {
            Some(keys) => keys.flat_map(|key| view.under(&canaries, key)).collect(),
            None => view.iter(&canaries).collect(),
        };
        for canary in due {
            let steps = plan.subject(canary.key());
            let wanted = canary.reverts() && !canary.deleting;
            // The finalizer is there before the pause, and goes after the resume.
            steps.extend(set_finalizer(canary, true).filter(|_| wanted));
            if let Err((reason, message)) = reconcile(view, &kinds, canary, steps) {
                steps.tell_once(Event::warning(canary, reason, message));
            }
            steps.extend(set_finalizer(canary, false).filter(|_| !wanted));
        }
    });
    world
}

fn set_finalizer(canary: Item<'_, Canary>, wanted: bool) -> Option<Write> {
    let others = canary.finalizers.iter().map(String::as_str).filter(|one| *one != FINALIZER);
    let all: Vec<_> = others.chain(wanted.then_some(FINALIZER)).collect();
    (all.len() != canary.finalizers.len()).then(|| canary.patch(json!({"metadata": {"finalizers": all}})))
}

/// The error is the reason and message of a warning. Any change to the cause brings another pass.
fn reconcile(
    view: &View<'_>,
    kinds: &[Kind],
    canary: Item<'_, Canary>,
    steps: &mut Steps,
) -> Result<(), (&'static str, String)> {
    let Some(canary::Reference { kind: wanted, name, .. }) = &canary.spec.autoscaler_ref else { return Ok(()) };
    let kind = kinds.iter().find(|kind| kind.scalers.resource().kind == *wanted);
    let kind = kind.ok_or_else(|| ("UnsupportedScaler", format!("autoscalerRef.kind {wanted} is not supported")))?;
    if !view.is_installed(&kind.scalers) {
        return Err(("ScalerNotFound", format!("the CRD of {wanted} is not installed")));
    }
    let get =
        |name: &str| view.get_under(&kind.scalers, canary.key(), &ObjectId::namespaced(canary.id().namespace(), name));
    let source = get(name).found().filter(|source| source.scaler.spec["scaleTargetRef"].is_object());
    let source =
        source.ok_or_else(|| ("ScalerNotFound", format!("there is no {wanted} {name} with a scaleTargetRef")))?;

    // A revision under trial needs its scaler, whatever is wrong with the primary.
    let switch = |wanted, patch: Option<Value>| {
        patch.filter(|_| canary.switch() == Some(wanted)).map(|patch| source.patch(patch))
    };
    steps.extend(switch(Switch::Resume, kind.reconciler.resume(&source.scaler)));
    let primary_name = [name, PRIMARY].concat();
    let copy = primary_of(kind, &canary, &source.scaler);
    let writes = match get(&primary_name) {
        _ if canary.deleting => Vec::new(),
        Lookup::Absent => vec![create(kind, canary, &primary_name, copy)],
        Lookup::Found(primary) if primary.owner.as_deref() == Some(canary.uid()) => update(&canary, primary, copy),
        Lookup::Found(_) | Lookup::Undecodable | Lookup::Elsewhere => {
            return Err(("PrimaryNotOwned", format!("{wanted} {primary_name} exists, and is not this Canary's")));
        }
    };
    let refusal = view.failures(canary.key()).iter().find(|failure| matches!(failure.code, Some(400 | 403 | 422)));
    if let Some(refusal) = refusal.filter(|_| !writes.is_empty()) {
        steps.tell_once(Event::warning(canary, "PrimaryRejected", &refusal.message));
    }
    // In this order, so that the user's scaler is paused only once there is a primary.
    steps.extend(writes);
    steps.extend(switch(Switch::Pause, kind.reconciler.pause(&source.scaler)));
    Ok(())
}

fn primary_of(kind: &Kind, canary: &Canary, source: &Scaler) -> Scaler {
    let mut copy = source.clone();
    // Flux would prune an object that has its labels, and kubectl's record describes the source.
    let is_own =
        |key: &str| key.contains("toolkit.fluxcd.io") || key == "kubectl.kubernetes.io/last-applied-configuration";
    [&mut copy.labels, &mut copy.annotations].into_iter().for_each(|all| all.retain(|key, _| !is_own(key)));
    copy.spec["scaleTargetRef"]["name"] = json!([canary.target(), PRIMARY].concat());
    kind.reconciler.make_primary(canary, &mut copy);
    copy.annotations.extend(promotion(canary));
    copy
}

/// The annotations that record the last promotion.
fn promotion(canary: &Canary) -> BTreeMap<String, String> {
    let configs = canary.promoted_configs().map(|configs| (PROMOTED_CONFIGS.into(), configs));
    [(PROMOTED.into(), canary.promoted().into())].into_iter().chain(configs).collect()
}

fn create(kind: &Kind, canary: Item<'_, Canary>, name: &str, Scaler { labels, annotations, spec }: Scaler) -> Write {
    let resource = canary::resource();
    let owner = json!({
        "apiVersion": resource.api_version, "kind": resource.kind, "name": canary.name(), "uid": canary.uid(),
        "controller": true, "blockOwnerDeletion": true,
    });
    let metadata = json!({"name": name, "namespace": canary.id().namespace(), "labels": labels, "annotations": annotations, "ownerReferences": [owner]});
    Write::create(&kind.scalers, json!({"metadata": metadata, "spec": spec}))
}

/// An edit of the user's scaler reaches the primary only with a promotion.
fn update(canary: &Canary, primary: Item<'_, Owned>, copy: Scaler) -> Vec<Write> {
    let (now, promotion) = (&primary.scaler, promotion(canary));
    let has =
        |all: &BTreeMap<_, _>, wanted: &BTreeMap<_, _>| wanted.iter().all(|(key, value)| all.get(key) == Some(value));
    if !canary.is_promoting() && !now.annotations.contains_key(PROMOTED) {
        // Flagger made it, and it is as current as Flagger kept it.
        return vec![primary.patch(json!({"metadata": {"annotations": promotion}}))];
    } else if !canary.is_promoting() && has(&now.annotations, &promotion) {
        return Vec::new();
    }
    let same = has(&now.labels, &copy.labels) && has(&now.annotations, &copy.annotations);
    // The record of the promotion goes last.
    let metadata =
        (!same).then(|| primary.patch(json!({"metadata": {"labels": copy.labels, "annotations": copy.annotations}})));
    (now.spec != copy.spec).then(|| primary.set("spec", &copy.spec)).into_iter().chain(metadata).collect()
}
