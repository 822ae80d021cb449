//! Notices that a node has rebooted. With `REAPPLY_ON_REBOOT`, its packages then start again.

use crate::{
    changes::{draft::Draft, events::Note, node_state::NodeState},
    observe::situation::Situation,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reboot {
    /// There was none, or it changes nothing.
    NoMatter,
    WipedEntries,
}

pub(super) fn notice(situation: &Situation<'_>, state: &mut NodeState, draft: &mut Draft<'_>) -> Reboot {
    let boot_id = &situation.node.boot_id;
    if boot_id.is_empty() || state.record.boot_id.as_ref() == Some(boot_id) {
        return Reboot::NoMatter;
    }
    let recorded = state.record.boot_id.replace(boot_id.clone());
    let known = recorded.as_ref().or_else(|| situation.rollout.status.node_boot_ids.get(situation.node_name()));
    let has_rebooted = known.is_some_and(|known| !known.is_empty() && known != boot_id);
    if !has_rebooted || !must_reapply(situation, state) {
        return Reboot::NoMatter;
    }

    wipe(situation, state);
    let rollout = situation.rollout;
    if rollout.spec.taints_new_nodes() {
        draft.edit.add_runtime_taint(situation.cx.settings, rollout.kind);
    }
    let message = format!("node {} rebooted, so {} is applied again", situation.node_name(), rollout.name);
    draft.tell_both(situation, &Note::normal("Reboot", &message));
    Reboot::WipedEntries
}

fn must_reapply(situation: &Situation<'_>, state: &NodeState) -> bool {
    // An uninstall's own reboot must not bring the other packages' work back with its state gone.
    let is_uninstalling =
        situation.rollout.intent.deleted.is_some() || state.entries.values().any(|entry| entry.stage.is_uninstall());
    situation.cx.settings.reapply_on_reboot && situation.selected && !is_uninstalling && !state.entries.is_empty()
}

fn wipe(situation: &Situation<'_>, state: &mut NodeState) {
    let packages = &situation.rollout.spec.packages;
    state.entries.retain(|_, entry| packages.get(&entry.name).is_some_and(|package| package.uninstall.apply));
    for package in state.record.packages.values_mut() {
        package.run = None;
        if let Some(id) = &mut package.interrupt {
            id.reapplying |= id.open;
        }
    }
    state.forget_drain();
}
