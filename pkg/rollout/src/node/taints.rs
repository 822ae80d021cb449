//! The runtime-required taint: put on new nodes, and removed once required rollouts are complete.

use super::{Draft, Site, Summary};
use crate::{
    api::peer::{node_keys::KEPT_CORDON, state::Status},
    changes::events::Note,
    observe::{context::Context, rollout::RolloutView},
};

/// Taints a node that no rollout has touched. It must be decided before any annotation is written.
pub(super) fn add(site: &Site<'_>, draft: &mut Draft<'_>) {
    let (cx, node) = (site.cx, site.node);
    if node.annotated.contains(&true) || node.taints.iter().any(|taint| cx.settings.is_runtime_taint(taint)) {
        return;
    }
    let wanting = cx.rollouts.iter().find(|one| {
        let asks = one.spec.runtime_required && one.spec.auto_taint_new_nodes;
        asks && one.intent.problem.is_none()
            && one.intent.deleted.is_none()
            && one.spec.node_selectors.matches(&node.labels)
    });
    if let Some(rollout) = wanting {
        apply(cx, rollout, draft);
        let message = format!("{}: node {} is new, so it is tainted until it is complete", rollout.name, node.name());
        draft.events.push(Note::normal("AutoTaint", &message).about(node, rollout));
    }
}

pub(super) fn apply(cx: &Context<'_>, rollout: &RolloutView<'_>, draft: &mut Draft<'_>) {
    let taint = cx.settings.taint(rollout.kind);
    draft.edit.annotate(&rollout.kind.key(&format!("autoTaint_{}", taint.key)), Some("true"));
    if !draft.edit.taints().iter().any(|known| cx.settings.is_runtime_taint(known)) {
        draft.edit.set_taints(draft.edit.taints().iter().cloned().chain([taint]).collect());
    }
}

pub(super) fn remove(site: &Site<'_>, summaries: &[Summary<'_>], draft: &mut Draft<'_>) {
    let settings = site.cx.settings;
    let all = site.cx.rollouts.iter().zip(summaries);
    let required: Vec<_> = all.filter(|(one, summary)| one.spec.runtime_required && summary.selected).collect();
    let satisfied = |(one, summary): &(&RolloutView<'_>, &Summary<'_>)| match one.is_invalid() {
        true => {
            site.node.annotations.get(&one.keys.status).is_some_and(|shown| Status::parse(shown) == Status::Complete)
        }
        false => one.ledger().is_some() && summary.done,
    };
    let tainted = || draft.edit.taints().iter().any(|taint| settings.is_runtime_taint(taint));
    if required.is_empty() || !required.iter().all(satisfied) || !tainted() {
        return;
    }
    draft
        .edit
        .set_taints(draft.edit.taints().iter().filter(|taint| !settings.is_runtime_taint(taint)).cloned().collect());
    if let Some((one, _)) = required.iter().find(|(one, _)| one.spec.runtime_required_cordon_after && !one.deleting) {
        draft.edit.unschedulable = true;
        draft.edit.annotate(&one.kind.key(KEPT_CORDON), Some("true"));
    }
}
