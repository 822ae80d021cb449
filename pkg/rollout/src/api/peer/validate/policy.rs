//! The rules of a DeploymentPolicy.

use super::problem::{check_selector, require};
use crate::api::peer::policy::{Compartment, DEFAULT_COMPARTMENT, Policy};

pub(crate) fn check_policy(policy: &Policy) -> Result<(), String> {
    require(policy.default.budget.has_one_measure(), "spec.default.budget: set exactly one of percent and count")?;
    require(policy.default.strategy.is_some(), "spec.default.strategy: set one of fixed, linear and exponential")?;
    for (index, compartment) in policy.compartments.iter().enumerate() {
        let earlier = &policy.compartments[..index];
        check_compartment(compartment, earlier).map_err(|problem| format!("spec.compartments[{index}].{problem}"))?;
    }
    Ok(())
}

fn check_compartment(compartment: &Compartment, earlier: &[Compartment]) -> Result<(), String> {
    let Compartment { name, selector, budget, .. } = compartment;
    require(!name.is_empty() && name != DEFAULT_COMPARTMENT, "name: choose one other than __default__")?;
    require(earlier.iter().all(|other| other.name != *name), "name: another compartment has it")?;
    require(earlier.iter().all(|other| other.selector != *selector), "selector: another compartment has it")?;
    require(budget.has_one_measure(), "budget: set exactly one of percent and count")?;
    check_selector("selector", selector)
}
