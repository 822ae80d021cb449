//! The rules of a NodeWright or Skyhook.

use super::{
    dependencies::check_dependencies,
    package::check_package,
    problem::{Problem, Reason, check_selector, require},
};
use crate::api::peer::{kind::Kind, spec::Spec};

/// What `nodeState_` leaves of a key's 63 characters.
const LONGEST_NAME: usize = 53;

pub(crate) fn check_rollout(kind: Kind, name: &str, spec: &Spec) -> Result<(), Problem> {
    check_fields(kind, name, spec).map_err(|message| Problem::new(Reason::InvalidSpec, message))?;
    check_dependencies(&spec.packages).map_err(|message| Problem::new(Reason::InvalidDependencies, message))
}

fn check_fields(kind: Kind, name: &str, spec: &Spec) -> Result<(), String> {
    require(name.len() <= LONGEST_NAME, "metadata.name: use at most 53 characters, since it is part of node keys")?;
    require(spec.priority >= 1, "spec.priority: use 1 or more")?;
    check_budget(spec)?;
    check_selector("spec.nodeSelectors", &spec.node_selectors)?;
    check_selector("spec.podNonInterruptLabels", &spec.pod_non_interrupt_labels)?;
    for (name, package) in &spec.packages {
        check_package(kind, name, package).map_err(|problem| format!("spec.packages.{name}{problem}"))?;
    }
    Ok(())
}

fn check_budget(spec: &Spec) -> Result<(), String> {
    let budget = spec.interruption_budget;
    if !budget.is_set() {
        return Ok(());
    }
    require(budget.has_one_measure(), "spec.interruptionBudget: set percent or count, not both")?;
    require(budget.percent.is_none_or(|percent| percent <= 100), "spec.interruptionBudget.percent: use 0 to 100")?;
    require(!spec.has_policy(), "spec.interruptionBudget: remove it or deploymentPolicy, which has budgets of its own")
}
