//! The rules that one object must meet. The CRDs check most of them too, but objects may predate
//! those CRDs, and some rules are beyond CEL.

use std::collections::BTreeSet;

use super::{
    kind::Kind,
    policy::{DEFAULT_COMPARTMENT, Policy},
    spec::{Budget, InterruptKind, Package, Spec, key_matches},
};
use crate::syntax::{image::Image, names::is_label_value, version::version_order};

/// What `nodeState_` leaves of a key's 63 characters.
const LONGEST_NAME: usize = 53;

/// Why a rollout cannot run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Problem {
    pub reason: Reason,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    InvalidSpec,
    UnsupportedField,
    InvalidDependencies,
    InvalidPolicy,
    DeploymentPolicyNotFound,
    UninstallRequired,
}

impl Problem {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

pub(crate) fn unknown_fields(paths: &[String]) -> Option<Problem> {
    let message = || format!("shoal does not support {}; remove it or fix its spelling", paths.join(", "));
    (!paths.is_empty()).then(|| Problem::new(Reason::UnsupportedField, message()))
}

/// The first rule that a rollout breaks.
pub(crate) fn rollout(kind: Kind, name: &str, spec: &Spec) -> Option<Problem> {
    let budget = spec.interruption_budget;
    let selector = |field, problem: Option<String>| problem.map(|problem| format!("spec.{field}: {problem}"));
    let broken = first([
        (name.len() > LONGEST_NAME, "metadata.name: use at most 53 characters, since it is part of node keys"),
        (spec.priority < 1, "spec.priority: use 1 or more"),
        (budget.percent.is_some() && budget.count.is_some(), "spec.interruptionBudget: set percent or count, not both"),
        (budget.percent > Some(100), "spec.interruptionBudget.percent: use 0 to 100"),
        (
            budget.is_set() && !spec.deployment_policy.is_empty(),
            "spec.interruptionBudget: remove it or deploymentPolicy, which has budgets of its own",
        ),
    ])
    .or_else(|| selector("nodeSelectors", spec.node_selectors.problem()))
    .or_else(|| selector("podNonInterruptLabels", spec.pod_non_interrupt_labels.problem()))
    .or_else(|| {
        let mut packages = spec.packages.iter();
        packages.find_map(|(key, one)| package(kind, key, one).map(|problem| format!("spec.packages.{key}{problem}")))
    });
    broken
        .map(|message| Problem::new(Reason::InvalidSpec, message))
        .or_else(|| dependencies(spec).map(|message| Problem::new(Reason::InvalidDependencies, message)))
}

fn first<const N: usize>(rules: [(bool, &str); N]) -> Option<String> {
    rules.into_iter().find(|(broken, _)| *broken).map(|(_, message)| message.into())
}

fn package(kind: Kind, key: &str, package: &Package) -> Option<String> {
    let letters = |c: char| c.is_ascii_lowercase();
    let good_key = (2..=43).contains(&key.len())
        && key.starts_with(letters)
        && key.ends_with(letters)
        && key.chars().all(|c| letters(c) || c.is_ascii_digit() || c == '-');
    let (image, strict) = (Image::parse(&package.image), kind.dialect().strict_images);
    let is_hex = |hex: &str| hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let good_digest =
        package.container_sha.is_empty() || package.container_sha.strip_prefix("sha256:").is_some_and(is_hex);
    let [cpu, cpu_limit, memory, memory_limit] = package.resources.amounts();
    let good_resources = cpu > 0.0 && memory > 0.0 && cpu_limit >= cpu && memory_limit >= memory;
    let good_config_key = |key: &String| {
        !matches!(key.as_str(), "" | ".")
            && !key.starts_with("..")
            && key.len() <= 253
            && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    let mut interrupts = package.interrupt.iter().chain(package.config_interrupts.values());
    first([
        (!good_key, ": name it with 2 to 43 lower-case letters, digits and dashes, and a letter at each end"),
        (!package.name.is_empty() && package.name != key, ".name: remove it, or make it equal the package's key"),
        (version_order(&package.version).is_none(), ".version: write it as [v]MAJOR[.MINOR[.PATCH[-pre]]]"),
        (
            !is_label_value(&format!("{key}-{}", package.version)),
            ".version: <name>-<version> is a label value, so keep it to 63 characters and drop any +build",
        ),
        (image.repository.is_empty() || package.image.contains(char::is_whitespace), ".image: name an image"),
        (
            strict && (image.tag.is_some() || image.digest.is_some()),
            ".image: remove the tag or digest; version is the tag, and containerSHA the digest",
        ),
        (strict && !good_digest, ".containerSHA: write sha256: and 64 lower-case hex digits"),
        (
            package.resources.is_set() && !good_resources,
            ".resources: set all four above zero, with each limit at least its request, or set none",
        ),
        (package.uninstall.apply && !package.uninstall.enabled, ".uninstall.apply: set uninstall.enabled too"),
        (
            !package.config_map.keys().all(good_config_key),
            ".configMap: keys are file names of letters, digits, - _ and .",
        ),
        (
            interrupts.any(|one| {
                one.kind == InterruptKind::Service && one.services.iter().any(|s| s.is_empty() || s.starts_with('-'))
            }),
            ": a service to restart must have a name that does not begin with a dash",
        ),
    ])
    .or_else(|| {
        let matched = |pattern: &str| package.config_map.keys().any(|key| key_matches(pattern, key));
        let good =
            |pattern: &&String| package.config_map.contains_key(*pattern) || pattern.contains('*') && matched(pattern);
        let pattern = package.config_interrupts.keys().find(|pattern| !good(pattern))?;
        Some(format!(".configInterrupts: {pattern:?} matches no configMap key; fix or remove it"))
    })
}

fn dependencies(spec: &Spec) -> Option<String> {
    for (name, package) in &spec.packages {
        for (needed, version) in &package.depends_on {
            if spec.packages.get(needed).is_none_or(|other| other.version != *version) {
                return Some(format!(
                    "spec.packages.{name}.dependsOn: this object has no package {needed} at {version}"
                ));
            }
        }
    }
    let mut stuck: BTreeSet<&String> = spec.packages.keys().collect();
    while let Some(free) =
        stuck.iter().copied().find(|name| spec.packages[*name].depends_on.keys().all(|d| !stuck.contains(d)))
    {
        stuck.remove(free);
    }
    let names = stuck.into_iter().cloned().collect::<Vec<_>>().join(", ");
    (!names.is_empty())
        .then(|| format!("spec.packages: dependsOn has a cycle that holds up {names}; remove one dependency"))
}

/// The first rule that a policy breaks.
pub(crate) fn policy(policy: &Policy) -> Option<String> {
    let one_of = |budget: Budget| budget.percent.is_some() != budget.count.is_some();
    first([
        (!one_of(policy.default.budget), "spec.default.budget: set exactly one of percent and count"),
        (policy.default.strategy.is_none(), "spec.default.strategy: set one of fixed, linear and exponential"),
    ])
    .or_else(|| {
        policy.compartments.iter().enumerate().find_map(|(index, one)| {
            let earlier = &policy.compartments[..index];
            let broken = first([
                (one.name.is_empty() || one.name == DEFAULT_COMPARTMENT, "name: choose one other than __default__"),
                (earlier.iter().any(|other| other.name == one.name), "name: another compartment has it"),
                (earlier.iter().any(|other| other.selector == one.selector), "selector: another compartment has it"),
                (!one_of(one.budget), "budget: set exactly one of percent and count"),
            ]);
            let broken = broken.or_else(|| one.selector.problem().map(|problem| format!("selector: {problem}")))?;
            Some(format!("spec.compartments[{index}].{broken}"))
        })
    })
}
