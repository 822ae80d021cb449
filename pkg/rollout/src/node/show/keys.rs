//! Writes a node's state, and the keys and conditions that show its status.

use shoal_runtime::Trace;

use crate::{
    api::{
        own::{
            ledger::Size,
            record::{PackageRecord, Record},
            report::Flag,
            wait::WaitReason,
        },
        peer::state::{Entries, State, Status},
    },
    changes::{
        draft::Draft,
        events::Note,
        node_edit::{NodeCondition, NodeEdit},
        node_state::NodeState,
    },
    node::{catch_up::Reboot, summary::Summary},
    observe::{node::ObservedNode, rollout::RolloutView, situation::Situation},
};

/// The status that the Node has now.
pub(crate) fn shown_status(node: &ObservedNode, rollout: &RolloutView<'_>) -> Option<Status> {
    node.annotations.get(&rollout.keys.status).map(|text| Status::parse(text))
}

/// Writes the peer's part of the state. `stored` are the entries that the Node has now.
pub(crate) fn store_entries(
    situation: &Situation<'_>,
    state: &NodeState,
    stored: Option<&Entries>,
    reboot: Reboot,
    draft: &mut Draft<'_>,
) {
    let keys = &situation.rollout.keys;
    state.drain.write(&mut draft.edit, keys);
    let have_changed = stored.map_or(!state.entries.is_empty(), |stored| *stored != state.entries);
    if reboot == Reboot::WipedEntries && state.entries.is_empty() {
        draft.edit.annotate(&keys.state, None);
    } else if have_changed {
        draft.edit.annotate(&keys.state, serde_json::to_string(&state.entries).ok().as_deref());
    }
}

/// Writes the record, the status and the node's ConfigMap.
pub(crate) fn store<'a>(situation: &Situation<'a>, state: NodeState, summary: &mut Summary<'_>, draft: &mut Draft<'a>) {
    let is_adopted = summary.active || !has_unrecorded_revision(situation, &state.record);
    if !is_adopted || has_unrecorded_debts(situation, &state.record) {
        summary.flags.push(Flag::Adopting);
    }
    let is_shown = situation.selected && !summary.deferred;
    if is_shown && keeps_config_map(situation.rollout, &state.record) {
        draft.config_maps_due.push(situation.rollout.name);
    }
    store_record(situation, state.record, summary, draft);
    if is_shown {
        announce(situation, summary, draft);
        mark(situation.rollout, &state.entries, summary, &mut draft.edit);
        summary.done_is_unwritten = summary.done && !shows_done(situation, draft);
    }
}

/// Whether the node's ConfigMap follows this pass's changes, even if no pod is about to mount it.
fn keeps_config_map(rollout: &RolloutView<'_>, record: &Record) -> bool {
    let follows = match rollout.size() {
        Size::Small => true,
        // A stage's pods carry the files themselves, so the ConfigMap catches up once the node is at rest.
        Size::Medium => record.open_ticket().is_none() || is_out_of_attempts(record),
        Size::Large | Size::Unknown => false,
    };
    follows && !rollout.intent.paused && rollout.intent.deleted.is_none()
}

fn is_out_of_attempts(record: &Record) -> bool {
    record.runs().next().is_some() && record.runs().all(|(_, run)| run.spent.is_some())
}

/// Until the Node has the revision that it was adopted at, a config update would pass it by.
fn has_unrecorded_revision(situation: &Situation<'_>, record: &Record) -> bool {
    let is_stored =
        |name| situation.stored.and_then(|stored| stored.packages.get(name)).is_some_and(|one| one.config.is_some());
    record.packages.iter().any(|(name, package)| package.config.is_some() && !is_stored(name))
}

/// Under a policy an edit goes out without waiting for the nodes, so each must first show what it owes for the last.
fn has_unrecorded_debts(situation: &Situation<'_>, record: &Record) -> bool {
    let differs = |(name, package): (&String, &PackageRecord)| match situation
        .stored
        .and_then(|stored| stored.packages.get(name))
    {
        Some(stored) => stored.owed_keys != package.owed_keys || stored.finished_with != package.finished_with,
        None => !package.owed_keys.is_empty() || package.finished_with.is_some(),
    };
    situation.rollout.rollout_policy().is_some()
        && record.packages.iter().any(|(name, package)| differs((name, package)))
}

pub(crate) fn store_record(
    situation: &Situation<'_>,
    mut record: Record,
    summary: &Summary<'_>,
    draft: &mut Draft<'_>,
) {
    let ticket = record.open_ticket().or(situation.stored_ticket());
    if let Some(held) = ticket.filter(|held| !held.traceparent.is_empty()) {
        draft.trace = Some(Trace::child(span_name(summary, draft), situation.node_name(), &held.traceparent));
    }
    if !summary.deferred {
        record.packages.retain(|_, package| **package != PackageRecord::default());
        if !only_notes_own_reboot(situation, &record) {
            draft.edit.record(situation.rollout.name, Some(&record));
        }
    }
}

/// A new boot ID can wait for the write that ends the interrupt, unless a reboot makes packages start again.
fn only_notes_own_reboot(situation: &Situation<'_>, record: &Record) -> bool {
    let is_rebooting = record.runs().any(|(_, run)| run.is_reboot());
    let differs_only_so = |stored: &Record| {
        stored.boot_id != record.boot_id && *stored == Record { boot_id: stored.boot_id.clone(), ..record.clone() }
    };
    is_rebooting && !situation.cx.settings.reapply_on_reboot && situation.stored.is_some_and(differs_only_so)
}

fn span_name(summary: &Summary<'_>, draft: &Draft<'_>) -> String {
    let name = summary.wait.as_ref().map_or_else(|| summary.status.to_string(), |wait| wait.reason.to_string());
    if draft.released_cordon { format!("{name}, uncordon") } else { name }
}

fn mark(rollout: &RolloutView<'_>, entries: &Entries, summary: &Summary<'_>, edit: &mut NodeEdit<'_>) {
    let RolloutView { keys, name, kind, .. } = rollout;
    edit.annotate(&keys.status, Some(summary.status.as_str()));
    edit.label(&keys.status, Some(summary.status.as_str()));
    if edit.annotation(&keys.version).is_none() {
        edit.annotate(&keys.version, Some(rollout.dialect().version_stamp));
    }

    // The peer will not update a condition whose message differs from its own.
    let not_ready = NodeCondition {
        holds: !summary.done,
        reason: if summary.done { "Complete" } else { "Incomplete" },
        message: format!("{kind} {name} Ready"),
    };
    edit.condition(&keys.not_ready, Some(not_ready));
    let is_erroring = entries.values().any(|entry| matches!(entry.state, State::Erroring | State::Unknown));
    let erroring = NodeCondition {
        holds: is_erroring,
        reason: if is_erroring { "Package(s) Erroring or Unknown" } else { "Not Erroring" },
        message: format!("Package Erroring or Unknown for {name}"),
    };
    edit.condition(&keys.erroring, Some(erroring));
}

/// A node that is done counts as complete only once the Node shows that, and has been uncordoned.
fn shows_done(situation: &Situation<'_>, draft: &Draft<'_>) -> bool {
    let not_ready = &situation.rollout.keys.not_ready;
    let shows_incomplete = draft.edit.changes_condition(not_ready) && situation.node.conditions.contains_key(not_ready);
    let shows_at_work = situation.stored.is_some_and(Record::is_at_work) || draft.released_cordon;
    !shows_incomplete && !shows_at_work
}

/// Tells of a change of status. It must come before that change is in the draft.
fn announce(situation: &Situation<'_>, summary: &Summary<'_>, draft: &mut Draft<'_>) {
    let rollout = situation.rollout;
    if draft.edit.annotation(&rollout.keys.status).map(Status::parse) == Some(summary.status) {
        return;
    }
    let node = situation.node_name();
    if summary.status == Status::Complete && rollout.size() == Size::Small {
        draft.tell_node(situation, &Note::normal("State", &format!("{} is complete on node {node}", rollout.name)));
    }
    if summary.wait.as_ref().is_some_and(|wait| wait.reason == WaitReason::DrainTimedOut) {
        let message = format!("{}: node {node} was not drained within drainConfig.timeout", rollout.name);
        draft.tell_both(situation, &Note::warning("Drain", "DrainTimeout", &message));
    }
}
