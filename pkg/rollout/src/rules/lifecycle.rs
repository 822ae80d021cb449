//! The life of one package on one node, as tables. Nothing here knows of pods or budgets.
//!
//! ```text
//! install    apply ──┬─> config ─> [interrupt ─> post-interrupt] ─> finished
//! upgrade    upgrade ┘     ^ a config update re-enters here
//! uninstall  uninstall ─> [uninstall-interrupt] ─> no entry
//! ```

use crate::api::peer::{
    spec::{Interrupt, Package},
    state::{Entries, Entry, Stage, State},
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
pub(crate) fn next(goal: Goal, entry: Option<&Entry>, owed: Option<&Interrupt>) -> Option<Stage> {
    use Stage::{Apply, Config, PostInterrupt, Uninstall, UninstallInterrupt, Upgrade};
    use State::*;
    match (goal, entry.map(|entry| (entry.stage, entry.state))) {
        (Goal::Leave, _) | (Goal::Uninstall, None) => None,
        (Goal::Install, None) => Some(Apply),
        (_, Some((Apply | Upgrade, Complete))) => Some(Config),
        (_, Some((Config, Complete))) => owed.map(|_| Stage::Interrupt),
        (_, Some((Stage::Interrupt, Complete))) => Some(PostInterrupt),
        (_, Some((PostInterrupt, Complete))) => None,
        // `succeed` replaces a complete uninstall stage, so these are open too.
        (_, Some((stage @ (Uninstall | UninstallInterrupt), Complete))) => Some(stage),
        (_, Some((stage, InProgress | Erroring | Skipped | Unknown))) => Some(stage),
    }
}

/// The interrupt that a package owes the host, given the keys of its latest config update.
pub(crate) fn interrupt(goal: Goal, package: &Package, entry: Option<&Entry>, changed: &[String]) -> Option<Interrupt> {
    let own = package.interrupt.as_ref();
    let is_leaving = match entry.map(|entry| entry.stage) {
        Some(Stage::Uninstall | Stage::UninstallInterrupt) => true,
        // An install's interrupt ends as it began.
        Some(Stage::Interrupt) => false,
        Some(Stage::Apply | Stage::Upgrade | Stage::Config | Stage::PostInterrupt) | None => goal == Goal::Uninstall,
    };
    if is_leaving {
        return Interrupt::merge(own);
    }
    let is_config_update = !changed.is_empty() && entry.is_some_and(|entry| !is_installing(entry));
    Interrupt::merge(own.filter(|_| !is_config_update).into_iter().chain(package.interrupts_for(changed)))
}

/// Whether the package's own interrupt is still to come.
fn is_installing(entry: &Entry) -> bool {
    entry.interrupt_pending || matches!(entry.stage, Stage::Apply | Stage::Upgrade)
}

/// The entry of a package that begins a stage.
pub(crate) fn begin(name: &str, package: &Package, stage: Stage, before: Option<&Entry>) -> Entry {
    let owes_own_interrupt = match stage {
        Stage::Apply | Stage::Upgrade => true,
        Stage::Config | Stage::Interrupt => before.is_some_and(is_installing),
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
        interrupt_pending: owes_own_interrupt && package.interrupt.is_some(),
    }
}

/// Records that the entry at `key` has finished its stage. `own_interrupt` is the package's.
pub(crate) fn succeed(entries: &mut Entries, key: &str, own_interrupt: Option<&Interrupt>) {
    let Some(entry) = entries.get_mut(key) else { return };
    entry.state = State::Complete;
    let name = entry.name.clone();
    match entry.stage {
        Stage::Apply | Stage::Config | Stage::PostInterrupt => {}
        Stage::Upgrade => entries.retain(|other, entry| other == key || entry.name != name),
        Stage::Interrupt => {
            entry.interrupt_pending = false;
            // The interrupt was done for these too.
            for carried in
                entries.values_mut().filter(|one| one.stage == Stage::Interrupt && one.state == State::Skipped)
            {
                carried.state = State::Complete;
                carried.interrupt_pending = false;
            }
        }
        Stage::Uninstall if own_interrupt.is_some() => {
            entry.stage = Stage::UninstallInterrupt;
            entry.state = State::InProgress;
            entry.restarts = 0;
        }
        Stage::Uninstall | Stage::UninstallInterrupt => entries.retain(|_, entry| entry.name != name),
    }
}
