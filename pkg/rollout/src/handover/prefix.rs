//! Reading a rollout's state from a node, and keeping it under one prefix.

use crate::{
    api::{
        own::report::Flag,
        peer::{
            kind::Kind,
            node_keys::NodeKeys,
            state::{Entries, Unreadable, entry_key},
        },
    },
    changes::node_edit::NodeEdit,
    observe::{node::ObservedNode, rollout::RolloutView},
    rules::lifecycle::{self, Goal},
};

/// Why a node is left alone, as a flag and in words.
pub(crate) type Refusal = (Flag, &'static str);

/// The rollout's entries on the node, if it has the annotation. Keys under the other prefix are
/// moved in the same write that deletes them there, so that a reset cannot revive them.
pub(crate) fn load<'a>(
    rollout: &RolloutView<'_>,
    node: &'a ObservedNode,
    edit: &mut NodeEdit<'_>,
) -> Result<Option<&'a Entries>, Refusal> {
    let own = &rollout.keys;
    let in_other = |key: &String| key.starts_with(rollout.kind.other().dialect().group);
    if !node.annotated[rollout.kind.other() as usize] && !node.conditions.keys().any(in_other) {
        return read(node, own);
    }
    let other = &NodeKeys::new(rollout.kind.other(), rollout.name);
    let (old, new) = if rollout.kind == Kind::NodeWright { (other, own) } else { (own, other) };
    let winner = if node.states.contains_key(&new.state) { new } else { old };
    let entries = read(node, winner)?;
    if let (Some(entries), Ok(Some(older))) = (entries, read(node, old)) {
        let only_in_old = rollout.spec.packages.iter().any(|(name, package)| {
            let key = entry_key(name, &package.version);
            let finished = |entry| {
                let owed = lifecycle::interrupt(
                    Goal::Install,
                    package,
                    Some(entry),
                    rollout.configs[name.as_str()].changed_keys,
                );
                lifecycle::next(Goal::Install, Some(entry), owed.is_some()).is_none()
            };
            rollout.goal(package) == Goal::Install
                && !entries.contains_key(&key)
                && older.get(&key).is_some_and(finished)
        });
        if only_in_old {
            return Err((Flag::Refused, "its two nodeState annotations disagree; remove one"));
        }
    }
    for (from, to) in other.annotations().into_iter().zip(own.annotations()) {
        // A cordon counts under either prefix, whichever state wins.
        let moves = std::ptr::eq(winner, other) || !node.states.contains_key(&own.state) || *to == own.cordon;
        if let Some(value) = node.annotations.get(from).filter(|_| moves && *to != own.version) {
            edit.annotate(to, Some(value));
        }
        edit.annotate(from, None);
    }
    edit.label(&other.status, None);
    edit.condition(&other.not_ready, None);
    edit.condition(&other.erroring, None);
    Ok(entries)
}

fn read<'a>(node: &'a ObservedNode, keys: &NodeKeys) -> Result<Option<&'a Entries>, Refusal> {
    match node.states.get(&keys.state) {
        None => Ok(None),
        Some(Ok(entries)) => Ok(Some(entries)),
        Some(Err(Unreadable::Malformed)) => Err((Flag::Malformed, "its nodeState annotation cannot be parsed")),
        Some(Err(Unreadable::Preflight)) => {
            Err((Flag::Refused, "its state uses preflight (package artifacts), which shoal does not support"))
        }
    }
}
