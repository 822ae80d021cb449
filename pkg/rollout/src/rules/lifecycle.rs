//! The life of one package on one node, as tables. Nothing here knows of pods or budgets.
//!
//! ```text
//! install    apply ──┬─> config ─> [interrupt ─> post-interrupt] ─> finished
//! upgrade    upgrade ┘     ^ a config update re-enters here
//! uninstall  uninstall ─> [uninstall-interrupt] ─> no entry
//! ```

use crate::{
    api::{
        own::record::{PackageRecord, Undo},
        peer::{
            spec::{Interrupt, Package},
            state::{Entries, Entry, Stage, State, entry_key},
        },
    },
    syntax::version::is_lower,
};

/// What the spec wants of a package.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Goal {
    Install,
    Uninstall,
    /// The rollout is being deleted, and the package cannot uninstall itself.
    Leave,
}

/// The stage that a package must run next; `None` when it has reached its goal.
pub(crate) fn next(goal: Goal, entry: Option<&Entry>, has_interrupt: bool) -> Option<Stage> {
    use {Stage::*, State::*};
    match (goal, entry.map(|entry| (entry.stage, entry.state))) {
        (Goal::Leave, _) | (Goal::Uninstall, None) => None,
        (Goal::Install, None) => Some(Apply),
        (_, Some((Apply | Upgrade, Complete))) => Some(Config),
        (_, Some((Config, Complete))) => has_interrupt.then_some(Interrupt),
        (_, Some((Interrupt, Complete))) => Some(PostInterrupt),
        (_, Some((PostInterrupt, Complete))) => None,
        // `succeed` replaces a complete uninstall stage, so these are open too.
        (_, Some((stage @ (Uninstall | UninstallInterrupt), Complete))) => Some(stage),
        (_, Some((stage, InProgress | Erroring | Skipped | Unknown))) => Some(stage),
    }
}

/// The interrupt that a package owes the host, given the keys of its latest config update.
pub(crate) fn interrupt(goal: Goal, package: &Package, entry: Option<&Entry>, changed: &[String]) -> Option<Interrupt> {
    let own = package.interrupt.iter();
    if goal == Goal::Uninstall && entry.is_none_or(|e| e.stage != Stage::Interrupt)
        || entry.is_some_and(|e| e.stage.is_uninstall())
    {
        return Interrupt::merge(own);
    }
    let installing = entry.is_none_or(|e| e.interrupt_pending || matches!(e.stage, Stage::Apply | Stage::Upgrade));
    Interrupt::merge(own.filter(|_| installing || changed.is_empty()).chain(package.interrupts_for(changed)))
}

/// The entry of a package that begins a stage.
pub(crate) fn begin(name: &str, package: &Package, stage: Stage, before: Option<&Entry>) -> Entry {
    let owed_before = before.is_some_and(|e| e.interrupt_pending || matches!(e.stage, Stage::Apply | Stage::Upgrade));
    let owed = match stage {
        Stage::Apply | Stage::Upgrade => true,
        Stage::Config | Stage::Interrupt => owed_before,
        Stage::PostInterrupt | Stage::Uninstall | Stage::UninstallInterrupt => false,
    };
    Entry {
        name: name.into(),
        version: package.version.clone(),
        image: package.repository().into(),
        container_sha: package.digest().into(),
        stage,
        state: State::InProgress,
        restarts: 0,
        interrupt_pending: owed && package.interrupt.is_some(),
    }
}

/// Records that the entry at `key` has finished its stage. `has_interrupt` is the package's own.
pub(crate) fn succeed(entries: &mut Entries, key: &str, has_interrupt: bool) {
    let Some(entry) = entries.get_mut(key) else { return };
    entry.state = State::Complete;
    let Entry { name, stage, .. } = entry.clone();
    match stage {
        Stage::Apply | Stage::Config | Stage::PostInterrupt => {}
        Stage::Upgrade => entries.retain(|other, entry| other == key || entry.name != name),
        Stage::Interrupt => {
            let carried =
                |other: &str, e: &Entry| other == key || (e.stage, e.state) == (Stage::Interrupt, State::Skipped);
            for (_, entry) in entries.iter_mut().filter(|(other, entry)| carried(other, entry)) {
                (entry.state, entry.interrupt_pending) = (State::Complete, false);
            }
        }
        Stage::Uninstall if has_interrupt => {
            (entry.stage, entry.state, entry.restarts) = (Stage::UninstallInterrupt, State::InProgress, 0);
        }
        Stage::Uninstall | Stage::UninstallInterrupt => entries.retain(|_, entry| entry.name != name),
    }
}

/// What a package's entry must follow.
pub(crate) struct Target<'a> {
    pub name: &'a str,
    pub package: &'a Package,
    pub goal: Goal,
    /// The ConfigMap's revision, and another that counts as the same.
    pub revision: Option<(&'a str, Option<&'a str>)>,
    /// The stage whose pod is running and has not failed.
    pub running: Option<Stage>,
}

/// Moves an entry to where an edit of the spec puts it. No pod follows from this alone.
/// Returns whether the stage under way must be given up.
pub(crate) fn retarget(target: &Target<'_>, entries: &mut Entries, record: &mut PackageRecord) -> bool {
    let Target { name, package, goal, revision, running } = *target;
    let key = entry_key(name, &package.version);
    let at = |entries: &Entries| entries.get(&key).map(|entry| (entry.stage, entry.state));
    if let Some((Stage::Upgrade | Stage::Uninstall | Stage::UninstallInterrupt, State::Complete)) = at(entries) {
        succeed(entries, &key, package.interrupt.is_some());
    }
    let stage = at(entries).map(|(stage, _)| stage);
    let mut versions = entries.values().filter(|entry| entry.name == name).map(|entry| &entry.version).peekable();
    let (installed, outdated) = (versions.peek().is_some(), versions.any(|other| is_lower(other, &package.version)));
    let is_behind = |(now, alias): (&str, Option<&str>)| {
        record.config.as_deref().is_some_and(|had| had != now && Some(had) != alias)
    };

    let moved = match (goal, stage) {
        // An interrupt is never abandoned halfway, and neither is the end of an uninstall.
        _ if running.is_some_and(Stage::is_interrupt) => return false,
        (Goal::Leave, _) | (_, Some(Stage::UninstallInterrupt)) | (Goal::Uninstall, Some(Stage::Uninstall)) => None,
        (Goal::Uninstall, _) if installed && running.is_none() => {
            record.undo = Some(Undo { entry: entries.get(&key).cloned() });
            Some(Stage::Uninstall)
        }
        (Goal::Uninstall, _) => return false,
        (Goal::Install, Some(Stage::Uninstall)) => match record.undo.take() {
            Some(Undo { entry }) => {
                entries.remove(&key);
                entries.extend(entry.map(|entry| (key.clone(), entry)));
                retarget(target, entries, record);
                return true;
            }
            None => Some(Stage::Apply),
        },
        (Goal::Install, stage) if outdated && stage != Some(Stage::Upgrade) => Some(Stage::Upgrade),
        (Goal::Install, Some(stage)) if stage.is_configuring() && revision.is_some_and(is_behind) => {
            Some(Stage::Config)
        }
        (Goal::Install, _) => None,
    };
    let interrupted = matches!(
        at(entries),
        Some((Stage::Interrupt, State::Complete) | (Stage::PostInterrupt, State::InProgress | State::Erroring))
    );
    record.owes_post_interrupt = match moved {
        Some(Stage::Config) => record.owes_post_interrupt || interrupted,
        // A queued uninstall can still be cancelled.
        Some(Stage::Uninstall) => record.owes_post_interrupt,
        Some(_) => false,
        None => record.owes_post_interrupt && matches!(stage, Some(Stage::Config | Stage::Uninstall)),
    };
    if let Some(stage) = moved {
        entries.insert(key.clone(), begin(name, package, stage, entries.get(&key)));
    }
    match entries.get(&key).map(|entry| entry.stage) {
        Some(stage) if stage.is_configuring() => {
            record.config = revision.map(|(now, _)| now.into()).or(record.config.take())
        }
        Some(Stage::Uninstall) => return moved.is_some(),
        Some(_) | None => record.config = None,
    }
    record.undo = None;
    moved.is_some()
}
