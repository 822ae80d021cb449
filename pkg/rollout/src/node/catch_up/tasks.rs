//! What is left to do on a node.

use crate::{
    api::peer::{
        spec::{Interrupt, Package},
        state::Stage,
    },
    changes::node_state::NodeState,
    gates::proceed::CutOff,
    observe::{rollout::RolloutView, situation::Situation},
    rules::lifecycle::{self, Goal},
};

/// A package that has not reached its goal.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Task<'a> {
    pub name: &'a str,
    pub package: &'a Package,
    pub goal: Goal,
    /// The stage that it must run next.
    pub stage: Stage,
    /// What it owes the host. Its pods then need the node cordoned and drained.
    pub interrupt: Option<Interrupt>,
    /// The name of its ConfigMap, while that is missing or someone else has changed it.
    pub awaited_config_map: Option<&'a str>,
}

impl Task<'_> {
    pub fn is_disruptive(&self) -> bool {
        self.interrupt.is_some() || self.stage.is_interrupt()
    }

    /// It is being uninstalled, or must finish an uninstall before it is installed again.
    pub fn is_leaving(&self) -> bool {
        self.goal == Goal::Uninstall || self.stage.is_uninstall()
    }

    pub fn needs(&self, other: &Self) -> bool {
        self.package.depends_on.contains_key(other.name)
    }
}

/// In the order of the packages' names.
pub(super) fn unfinished<'a>(situation: &Situation<'a>, state: &NodeState) -> Vec<Task<'a>> {
    let rollout = situation.rollout;
    let task = |(name, package): (&'a str, &'a Package)| {
        let goal = rollout.goal(package);
        let interrupt = state.owed_interrupt(rollout, name, package);
        let owes_post_interrupt =
            goal == Goal::Install && state.record.packages.get(name).is_some_and(|record| record.owes_post_interrupt);
        let next = lifecycle::next(goal, state.entry(name, package), interrupt.as_ref());
        let stage = next.or(owes_post_interrupt.then_some(Stage::PostInterrupt))?;

        let config_map = &rollout.configs[name];
        let has_files = package.config_map.is_empty() || config_map.live.is_some_and(|live| !live.is_altered());
        let awaited_config_map = (!has_files).then_some(config_map.name.as_str());
        Some(Task { name, package, goal, stage, interrupt, awaited_config_map })
    };
    situation.packages().filter_map(task).collect()
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Tasks<'a> {
    pub reachable: Vec<Task<'a>>,
    /// The first of those that are not.
    pub cut_off: Option<CutOff<'a>>,
}

impl<'a> Tasks<'a> {
    /// Leaves out the installs that need, directly or not, a package that is being uninstalled.
    pub(super) fn reachable(rollout: &RolloutView<'a>, mut reachable: Vec<Task<'a>>) -> Self {
        let uninstalled = rollout.spec.packages.iter().filter(|(_, package)| rollout.goal(package) == Goal::Uninstall);
        let mut lost: Vec<_> = uninstalled.map(|(name, _)| name.as_str()).collect();
        let mut first = None;
        while let Some(cut_off) = reachable.iter().find_map(|task| cut_off(task, &lost)) {
            reachable.retain(|task| task.name != cut_off.package);
            lost.push(cut_off.package);
            first.get_or_insert(cut_off);
        }
        Self { reachable, cut_off: first }
    }
}

fn cut_off<'a>(task: &Task<'a>, lost: &[&str]) -> Option<CutOff<'a>> {
    let needs = task.package.depends_on.keys().find(|needs| lost.contains(&needs.as_str()))?;
    (!task.is_leaving()).then_some(CutOff { package: task.name, needs })
}
