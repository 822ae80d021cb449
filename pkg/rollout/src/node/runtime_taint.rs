//! The runtime-required taint: put on new nodes, and removed once the required rollouts are complete.

use super::{show::keys::shown_status, summary::Summary};
use crate::{
    api::peer::{kind::Kind, node_keys::KEPT_CORDON, state::Status},
    changes::{draft::Draft, events::Note},
    observe::{rollout::RolloutView, situation::NodeAndPods},
};

/// Taints a node that no rollout has touched. It must be decided before any annotation is written.
pub(super) fn add_to_new_node(found: &NodeAndPods<'_>, draft: &mut Draft<'_>) {
    let NodeAndPods { cx, node, .. } = *found;
    let is_touched = Kind::ALL.into_iter().any(|kind| node.is_annotated_by(kind));
    if is_touched || node.taints.iter().any(|taint| cx.settings.is_runtime_taint(taint)) {
        return;
    }
    let taints_it = |rollout: &&RolloutView<'_>| {
        let selects_it = rollout.spec.node_selectors.matches(&node.labels) && !node.is_skipped_by(rollout.name);
        let is_in_force = rollout.intent.problem.is_none() && rollout.intent.deleted.is_none();
        rollout.spec.taints_new_nodes() && is_in_force && selects_it
    };
    if let Some(rollout) = cx.rollouts.iter().find(taints_it) {
        draft.edit.add_runtime_taint(cx.settings, rollout.kind);
        let message = format!("{}: node {} is new, so it is tainted until it is complete", rollout.name, node.name());
        draft.events.push(Note::normal("AutoTaint", &message).about(node, rollout));
    }
}

pub(super) fn remove_when_complete(found: &NodeAndPods<'_>, summaries: &[Summary<'_>], draft: &mut Draft<'_>) {
    let NodeAndPods { cx, node, .. } = *found;
    let all = cx.rollouts.iter().zip(summaries);
    let required: Vec<_> = all.filter(|(rollout, summary)| rollout.spec.runtime_required && summary.selected).collect();
    let is_satisfied = |(rollout, summary): &(&RolloutView<'_>, &Summary<'_>)| {
        if rollout.is_invalid() {
            shown_status(&node, rollout) == Some(Status::Complete)
        } else {
            rollout.ledger().is_some() && summary.done
        }
    };
    if required.is_empty() || !required.iter().all(is_satisfied) || !draft.edit.has_runtime_taint(cx.settings) {
        return;
    }

    draft.edit.remove_runtime_taint(cx.settings);
    let keeps_cordon = |rollout: &&RolloutView<'_>| rollout.spec.runtime_required_cordon_after && !rollout.deleting;
    if let Some(rollout) = required.iter().map(|(rollout, _)| *rollout).find(keeps_cordon) {
        draft.edit.unschedulable = true;
        draft.edit.annotate(&rollout.kind.key(KEPT_CORDON), Some("true"));
    }
}
