//! A Skyhook retires once a NodeWright of its name has taken over.

use serde_json::json;
use shoal_runtime::Write;

use crate::{
    api::peer::{kind::Kind, status::Condition},
    changes::finalizer,
    observe::{context::Context, rollout_object::SUPERSEDED},
    syntax::time::whole_seconds,
};

const CONDITION: &str = "Superseded";

/// Marks the Skyhook of this name, if there is one. Its NodeWright must need nothing more of it: not its
/// status, and no pod or ConfigMap that would go with it.
pub(crate) fn supersede(cx: &Context<'_>, name: &str) -> Option<Write> {
    let skyhook = cx.object(Kind::Skyhook, name).filter(|skyhook| !skyhook.intent.superseded)?;
    Some(skyhook.patch(json!({"metadata": {"annotations": {SUPERSEDED: "true"}}})))
}

/// Has a superseded Skyhook say that it does nothing, and lets it go when it is deleted.
pub(crate) fn tend_superseded(cx: &Context<'_>, name: &str) -> Option<Write> {
    let skyhook = cx.object(Kind::Skyhook, name).filter(|skyhook| skyhook.intent.superseded)?;
    if skyhook.intent.deleted.is_some() {
        return finalizer::is_present(&skyhook).then(|| finalizer::remove(skyhook));
    }

    let mut status = skyhook.status.clone().unwrap_or_default();
    if status.condition(CONDITION).is_some() {
        return None;
    }
    status.conditions.push(Condition {
        kind: CONDITION.into(),
        status: "True".into(),
        reason: "NodeWrightExists".into(),
        message: format!(
            "NodeWright {name} took over. This object does nothing until its {SUPERSEDED} annotation is removed"
        ),
        observed_generation: skyhook.intent.generation,
        last_transition_time: whole_seconds(cx.now),
    });
    Some(skyhook.set("status", status))
}
