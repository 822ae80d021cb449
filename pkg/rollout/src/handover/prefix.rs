//! Reads a rollout's entries from a node, and keeps its keys under one prefix.

use crate::{
    api::peer::{
        kind::Kind,
        node_keys::NodeKeys,
        state::{Entries, Entry, Unreadable, entry_key},
    },
    changes::node_edit::NodeEdit,
    observe::{node::ObservedNode, rollout::RolloutView},
    rules::lifecycle::{self, Goal},
};

/// Why a node's entries must be left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    Unreadable(Unreadable),
    /// The older prefix has a finished package that the newer lacks.
    Conflict,
}

/// The rollout's entries on the node, if it has the annotation. Under both prefixes, the newer wins.
pub(crate) fn entries<'a>(rollout: &RolloutView<'_>, node: &'a ObservedNode) -> Result<Option<&'a Entries>, Refusal> {
    if !has_other_prefix(rollout, node) {
        return read(node, &rollout.keys);
    }
    let older = read(node, &NodeKeys::new(Kind::Skyhook, rollout.name));
    let Some(newer) = read(node, &NodeKeys::new(Kind::NodeWright, rollout.name))? else { return older };
    match older {
        Ok(Some(older)) if would_run_again(rollout, older, newer) => Err(Refusal::Conflict),
        Ok(_) | Err(_) => Ok(Some(newer)),
    }
}

/// Moves the keys under the other prefix in the same write that deletes them there, so that a reset
/// cannot revive them.
pub(crate) fn move_keys(rollout: &RolloutView<'_>, node: &ObservedNode, edit: &mut NodeEdit<'_>) {
    if !has_other_prefix(rollout, node) {
        return;
    }
    let own = &rollout.keys;
    let other = NodeKeys::new(rollout.kind.other(), rollout.name);
    let other_is_newer = rollout.kind == Kind::Skyhook && node.states.contains_key(&other.state);
    let other_wins = other_is_newer || !node.states.contains_key(&own.state);

    for (from, to) in other.annotations().into_iter().zip(own.annotations()) {
        // A cordon counts under either prefix, whichever wins. Each kind has its own version stamp.
        let moves = *to == own.cordon || (other_wins && *to != own.version);
        if let Some(value) = node.annotations.get(from).filter(|_| moves) {
            edit.annotate(to, Some(value));
        }
        edit.annotate(from, None);
    }
    edit.label(&other.status, None);
    edit.condition(&other.not_ready, None);
    edit.condition(&other.erroring, None);
}

fn has_other_prefix(rollout: &RolloutView<'_>, node: &ObservedNode) -> bool {
    let other = rollout.kind.other();
    node.is_annotated_by(other) || node.conditions.keys().any(|key| key.starts_with(other.dialect().group))
}

fn read<'a>(node: &'a ObservedNode, keys: &NodeKeys) -> Result<Option<&'a Entries>, Refusal> {
    let state = node.states.get(&keys.state).map(Result::as_ref);
    state.transpose().map_err(|why| Refusal::Unreadable(*why))
}

/// Whether going by the newer entries would install a package that the older show as finished.
fn would_run_again(rollout: &RolloutView<'_>, older: &Entries, newer: &Entries) -> bool {
    rollout.spec.packages.iter().any(|(name, package)| {
        let is_finished = |entry: &Entry| {
            let changed_keys = rollout.configs[name.as_str()].changed_keys;
            let owed = lifecycle::interrupt(Goal::Install, package, Some(entry), changed_keys);
            lifecycle::next(Goal::Install, Some(entry), owed.as_ref()).is_none()
        };
        let key = entry_key(name, &package.version);
        rollout.goal(package) == Goal::Install && !newer.contains_key(&key) && older.get(&key).is_some_and(is_finished)
    })
}
