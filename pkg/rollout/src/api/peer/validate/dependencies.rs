//! The rules of `dependsOn`.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::peer::spec::Package;

pub(super) fn check_dependencies(packages: &BTreeMap<String, Package>) -> Result<(), String> {
    for (name, package) in packages {
        for (needed, version) in &package.depends_on {
            let is_there = packages.get(needed).is_some_and(|other| other.version == *version);
            if !is_there {
                return Err(format!(
                    "spec.packages.{name}.dependsOn: this object has no package {needed} at {version}"
                ));
            }
        }
    }

    let held_up = held_up_by_a_cycle(packages);
    if held_up.is_empty() {
        return Ok(());
    }
    Err(format!("spec.packages: dependsOn has a cycle that holds up {}; remove one dependency", held_up.join(", ")))
}

/// Takes away each package that waits for nothing, until none is left or all that are left wait.
fn held_up_by_a_cycle(packages: &BTreeMap<String, Package>) -> Vec<&str> {
    let mut left: BTreeSet<&str> = packages.keys().map(String::as_str).collect();
    loop {
        let waits = |name: &str| packages[name].depends_on.keys().any(|needed| left.contains(needed.as_str()));
        let Some(free) = left.iter().copied().find(|name| !waits(name)) else {
            return left.into_iter().collect();
        };
        left.remove(free);
    }
}
