//! Finalizers, a Skyhook's retirement in favour of a NodeWright, and clearing up after both.

use serde_json::json;
use shoal_runtime::{Item, ObjectId, Query, Steps, Write};

use crate::{
    api::peer::{kind::Kind, status::Condition},
    observe::{
        context::Context,
        inputs::coordinator_key,
        rollout::RolloutView,
        rollout_object::{RolloutObject, SUPERSEDED},
    },
    syntax::time::whole_seconds,
};

pub(super) fn has_finalizer(object: &RolloutObject) -> bool {
    object.finalizers.contains(&object.intent.kind.finalizer())
}

/// Adds the finalizer and the version stamp. Only metadata is touched, so the generation stays.
pub(super) fn claim(rollout: &RolloutView<'_>) -> Option<Write> {
    let object = rollout.object;
    let mut metadata = json!({});
    if !has_finalizer(&object) {
        metadata["finalizers"] = object.finalizers.iter().cloned().chain([rollout.kind.finalizer()]).collect();
    }
    if !object.has_version {
        metadata["annotations"] = json!({rollout.kind.key("version"): rollout.dialect().version_stamp});
    }
    (metadata != json!({})).then(|| object.patch(json!({"metadata": metadata})))
}

pub(super) fn let_go(object: Item<'_, RolloutObject>) -> Write {
    let others: Vec<_> = object.finalizers.iter().filter(|one| **one != object.intent.kind.finalizer()).collect();
    object.patch(json!({"metadata": {"finalizers": others}}))
}

/// Looks after a Skyhook that does not act. `handed_over` says that its NodeWright needs nothing
/// more of it: not its status, and no pod or ConfigMap that would go with it.
pub(super) fn retire(cx: &Context<'_>, name: &str, handed_over: bool) -> Option<Write> {
    let skyhook = cx.object(Kind::Skyhook, name)?;
    if !skyhook.intent.superseded {
        return handed_over.then(|| skyhook.patch(json!({"metadata": {"annotations": {SUPERSEDED: "true"}}})));
    }
    if skyhook.intent.deleted.is_some() {
        return has_finalizer(&skyhook).then(|| let_go(skyhook));
    }
    let mut status = skyhook.status.clone().unwrap_or_default();
    status.condition("Superseded").is_none().then(|| {
        status.conditions.push(Condition {
            kind: "Superseded".into(),
            status: "True".into(),
            reason: "NodeWrightExists".into(),
            message: format!(
                "NodeWright {name} took over. This object does nothing until its {SUPERSEDED} annotation is removed"
            ),
            observed_generation: skyhook.intent.generation,
            last_transition_time: whole_seconds(cx.now),
        });
        skyhook.set("status", status)
    })
}

/// Deletes the ledger, reports and ConfigMaps of a rollout that is gone.
pub(super) fn sweep(cx: &Context<'_>, name: &str, steps: &mut Steps) {
    let (view, inputs, key) = (cx.view, cx.inputs, &coordinator_key(name));
    let configs = view.under(&inputs.package_configs, key).filter(|config| config.owner.is_some());
    let ledgers = view.under(&inputs.ledgers, key).map(|ledger| ledger.delete());
    let reports = view.under(&inputs.reports, key).map(|report| report.delete());
    let deletes: Vec<_> = ledgers.chain(reports).chain(configs.map(|config| config.delete())).collect();
    // A report can reach this replica before the object that it is about.
    let unseen = Kind::ALL.into_iter().filter(|kind| !deletes.is_empty() && cx.object(*kind, name).is_none());
    let queries: Vec<_> = unseen.map(|kind| Query::all(&kind.resource()).object(&ObjectId::cluster(name))).collect();
    match queries.iter().map(|query| Some(view.answer(key, query)?.total())).sum() {
        Some(0_usize) => steps.extend(deletes),
        Some(_) => {}
        None => queries.into_iter().for_each(|query| _ = steps.ask(query)),
    }
}
