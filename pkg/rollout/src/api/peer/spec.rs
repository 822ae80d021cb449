//! The spec of a NodeWright or Skyhook: one model for both, with defaults applied on reading.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{EnvVar, Toleration};
use serde::{Deserialize, Serialize};

use crate::syntax::{duration::GoDuration, image::Image, quantity::Quantity, selector::Selector};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    pub node_selectors: Selector,
    pub pod_non_interrupt_labels: Selector,
    pub serial: bool,
    pub priority: i64,
    pub sequencing: Sequencing,
    pub interruption_budget: Budget,
    pub deployment_policy: String,
    pub deployment_policy_options: Option<PolicyOptions>,
    pub additional_tolerations: Vec<Toleration>,
    pub runtime_required: bool,
    pub runtime_required_cordon_after: bool,
    pub auto_taint_new_nodes: bool,
    pub drain_config: DrainConfig,
    pub packages: BTreeMap<String, Package>,
}

impl Spec {
    pub fn taints_new_nodes(&self) -> bool {
        self.runtime_required && self.auto_taint_new_nodes
    }
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            node_selectors: Selector::default(),
            pod_non_interrupt_labels: Selector::default(),
            serial: false,
            priority: 200,
            sequencing: Sequencing::Node,
            interruption_budget: Budget::default(),
            deployment_policy: String::new(),
            deployment_policy_options: None,
            additional_tolerations: Vec::new(),
            runtime_required: false,
            runtime_required_cordon_after: false,
            auto_taint_new_nodes: false,
            drain_config: DrainConfig::default(),
            packages: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Sequencing {
    Node,
    All,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(crate) struct Budget {
    pub percent: Option<u32>,
    pub count: Option<u32>,
}

impl Budget {
    pub fn is_set(self) -> bool {
        self.percent.is_some() || self.count.is_some()
    }

    /// How many of `members` may be worked on at once. No budget means all of them.
    pub fn ceiling(self, members: u32) -> u32 {
        let share = u64::from(members) * u64::from(self.percent.unwrap_or(100).min(100)) / 100;
        self.count.unwrap_or((share as u32).max(members.min(1)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PolicyOptions {
    pub reset_batch_state_on_completion: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DrainConfig {
    pub disable_eviction: bool,
    pub delete_empty_dir_data: bool,
    pub force: bool,
    pub ignore_daemon_sets: bool,
    pub grace_period: Option<GoDuration>,
    pub timeout: Option<GoDuration>,
}

impl Default for DrainConfig {
    fn default() -> Self {
        let (grace_period, timeout) = (None, None);
        Self {
            disable_eviction: false,
            delete_empty_dir_data: true,
            force: true,
            ignore_daemon_sets: true,
            grace_period,
            timeout,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Package {
    /// Only checked against the map key, which is the name.
    #[serde(default)]
    pub name: String,
    pub version: String,
    pub image: String,
    #[serde(default, rename = "containerSHA")]
    pub container_sha: String,
    #[serde(default)]
    pub agent_image_override: String,
    pub interrupt: Option<Interrupt>,
    #[serde(default)]
    pub depends_on: BTreeMap<String, String>,
    #[serde(default)]
    pub config_map: BTreeMap<String, String>,
    #[serde(default)]
    pub config_interrupts: BTreeMap<String, Interrupt>,
    #[serde(default)]
    pub env: Vec<EnvVar>,
    #[serde(default)]
    pub resources: Resources,
    pub graceful_shutdown: Option<GoDuration>,
    pub stage_timeout: Option<GoDuration>,
    #[serde(default)]
    pub uninstall: Uninstall,
}

impl Package {
    /// The image without tag or digest.
    pub fn repository(&self) -> &str {
        Image::parse(&self.image).repository
    }

    /// The digest to pull, from `containerSHA` or else from `image`; empty if the tag is pulled.
    pub fn digest(&self) -> &str {
        if self.container_sha.is_empty() {
            Image::parse(&self.image).digest.unwrap_or_default()
        } else {
            &self.container_sha
        }
    }

    /// The interrupts that changing these `configMap` keys calls for.
    pub fn interrupts_for<'a>(&'a self, keys: &'a [String]) -> impl Iterator<Item = &'a Interrupt> {
        let wanted = |pattern: &str| keys.iter().any(|key| key_matches(pattern, key));
        self.config_interrupts.iter().filter(move |(pattern, _)| wanted(pattern)).map(|(_, interrupt)| interrupt)
    }
}

pub(crate) fn key_matches(pattern: &str, key: &str) -> bool {
    // `**` means something else to the glob crate, and Go negates a class with `^`.
    let shell = || glob::Pattern::new(&pattern.replace("**", "*").replace("[^", "[!"));
    pattern == key || pattern.contains(['*', '?', '[']) && shell().is_ok_and(|pattern| pattern.matches(key))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(crate) struct Uninstall {
    pub enabled: bool,
    pub apply: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Resources {
    pub cpu_request: Option<Quantity>,
    pub cpu_limit: Option<Quantity>,
    pub memory_request: Option<Quantity>,
    pub memory_limit: Option<Quantity>,
}

impl Resources {
    pub fn amounts(&self) -> [f64; 4] {
        [&self.cpu_request, &self.cpu_limit, &self.memory_request, &self.memory_limit]
            .map(|quantity| quantity.as_ref().map_or(0.0, |quantity| quantity.amount))
    }

    pub fn is_set(&self) -> bool {
        self.amounts() != [0.0; 4]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Interrupt {
    #[serde(rename = "type")]
    pub kind: InterruptKind,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<String>,
}

/// From weakest to strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum InterruptKind {
    Noop,
    Service,
    RestartAllServices,
    Reboot,
}

impl InterruptKind {
    /// As the spec spells it, and as the agent does.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Noop => ("noop", "no_op"),
            Self::Service => ("service", "service_restart"),
            Self::RestartAllServices => ("restartAllServices", "restart_all_services"),
            Self::Reboot => ("reboot", "node_restart"),
        }
    }
}

impl Interrupt {
    /// Ends an interrupt cycle that the spec no longer asks for, by doing nothing.
    pub const NOOP: Self = Self { kind: InterruptKind::Noop, services: Vec::new() };

    /// The one interrupt that stands in for all of these.
    pub fn merge<'a>(all: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let all: Vec<_> = all.into_iter().collect();
        let kind = all.iter().map(|interrupt| interrupt.kind).max()?;
        let restarts = all.iter().filter(|one| kind == InterruptKind::Service && one.kind == kind);
        let services: std::collections::BTreeSet<_> = restarts.flat_map(|one| one.services.iter().cloned()).collect();
        Some(Self { kind, services: services.into_iter().collect() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentages_are_exact() {
        let ceiling = |percent, members| Budget { percent: Some(percent), count: None }.ceiling(members);
        assert_eq!([ceiling(29, 100), ceiling(10, 5), ceiling(0, 5), ceiling(10, 0)], [29, 1, 1, 0]);
    }

    #[test]
    fn the_strongest_interrupt_wins_and_services_unite() {
        let one =
            |kind, services: &[&str]| Interrupt { kind, services: services.iter().map(|s| s.to_string()).collect() };
        let services = [one(InterruptKind::Service, &["b", "a"]), one(InterruptKind::Service, &["c", "a"])];
        assert_eq!(Interrupt::merge(&services), Some(one(InterruptKind::Service, &["a", "b", "c"])));
        let reboot = one(InterruptKind::Reboot, &[]);
        assert_eq!(Interrupt::merge(services.iter().chain([&reboot])), Some(reboot.clone()));
    }
}
