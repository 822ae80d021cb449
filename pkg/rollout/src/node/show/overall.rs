//! The label that sums up all NodeWrights on a node, and the note of when they first were complete.

use crate::{
    api::peer::{kind::Kind, state::Status},
    changes::draft::Draft,
    node::summary::Summary,
    observe::{rollout::RolloutView, situation::NodeAndPods},
    syntax::time::whole_seconds,
};

const WORST_FIRST: [Status; 6] =
    [Status::Erroring, Status::Blocked, Status::InProgress, Status::Paused, Status::Waiting, Status::Unknown];

pub(crate) fn label(found: &NodeAndPods<'_>, summaries: &[Summary<'_>], draft: &mut Draft<'_>) {
    let key = |suffix| Kind::NodeWright.key(suffix);
    let all = found.cx.rollouts.iter().zip(summaries);
    let counted: Vec<_> = all.filter(|(rollout, summary)| counts(rollout, summary)).collect();
    let is_unwritten =
        !found.node.labels.contains_key(&key("status")) && counted.iter().all(|(_, summary)| summary.deferred);
    if is_unwritten || counted.iter().any(|(rollout, _)| rollout.ledger().is_none()) {
        return;
    }

    let worst = WORST_FIRST.into_iter().find(|status| counted.iter().any(|(_, summary)| summary.status == *status));
    let status = (!counted.is_empty()).then_some(worst.unwrap_or(Status::Complete));
    draft.edit.label(&key("status"), status.map(Status::as_str));
    if status == Some(Status::Complete) && draft.edit.annotation(&key("bootstrappedAt")).is_none() {
        draft.edit.label(&key("bootstrapped"), Some("true"));
        draft.edit.annotate(&key("bootstrappedAt"), Some(&whole_seconds(found.cx.now).to_string()));
    }
}

fn counts(rollout: &RolloutView<'_>, summary: &Summary<'_>) -> bool {
    let is_in_force = !rollout.intent.disabled && !rollout.is_invalid();
    let has_left = rollout.deleting && summary.done;
    rollout.dialect().summarizes_nodes && summary.selected && is_in_force && !has_left
}
