//! The spec of a NodeWright or Skyhook: one model for both, with defaults applied on reading.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{EnvVar, Toleration};
use serde::{Deserialize, Serialize};

use crate::syntax::{duration::GoDuration, image::Image, quantity::Quantity, selector::Selector};

pub(crate) const DEFAULT_PRIORITY: i64 = 200;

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

impl Default for Spec {
    fn default() -> Self {
        Self {
            node_selectors: Selector::default(),
            pod_non_interrupt_labels: Selector::default(),
            serial: false,
            priority: DEFAULT_PRIORITY,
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

impl Spec {
    /// Whether it names a DeploymentPolicy.
    pub fn has_policy(&self) -> bool {
        !self.deployment_policy.is_empty()
    }

    pub fn taints_new_nodes(&self) -> bool {
        self.runtime_required && self.auto_taint_new_nodes
    }
}

/// What a later rollout waits for: this one on the same node, or on all nodes.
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

    /// Whether exactly one of `percent` and `count` is set.
    pub fn has_one_measure(self) -> bool {
        self.percent.is_some() != self.count.is_some()
    }

    /// How many of `members` may be worked on at once. No budget means all of them.
    pub fn ceiling(self, members: u32) -> u32 {
        if let Some(count) = self.count {
            return count;
        }
        if members == 0 {
            return 0;
        }
        let percent = self.percent.unwrap_or(100).min(100);
        let share = u64::from(members) * u64::from(percent) / 100;
        // A share that rounds down to nothing would never finish.
        (share as u32).max(1)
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
        Self {
            disable_eviction: false,
            delete_empty_dir_data: true,
            force: true,
            ignore_daemon_sets: true,
            grace_period: None,
            timeout: None,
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

/// Whether a key of `configInterrupts`, which may be a Go glob, stands for this key of `configMap`.
pub(crate) fn key_matches(pattern: &str, key: &str) -> bool {
    if pattern == key {
        return true;
    }
    if !pattern.contains(['*', '?', '[']) {
        return false;
    }
    // `**` means something else to the glob crate, and Go negates a class with `^`.
    let translated = pattern.replace("**", "*").replace("[^", "[!");
    glob::Pattern::new(&translated).is_ok_and(|glob| glob.matches(key))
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
    /// A quantity of zero counts as not set.
    pub fn is_set(&self) -> bool {
        let quantities = [&self.cpu_request, &self.cpu_limit, &self.memory_request, &self.memory_limit];
        quantities.into_iter().flatten().any(|quantity| quantity.amount != 0.0)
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
    pub fn name_in_spec(self) -> &'static str {
        match self {
            Self::Noop => "noop",
            Self::Service => "service",
            Self::RestartAllServices => "restartAllServices",
            Self::Reboot => "reboot",
        }
    }

    pub fn name_for_agent(self) -> &'static str {
        match self {
            Self::Noop => "no_op",
            Self::Service => "service_restart",
            Self::RestartAllServices => "restart_all_services",
            Self::Reboot => "node_restart",
        }
    }
}

impl Interrupt {
    /// Ends an interrupt cycle that the spec no longer asks for, by doing nothing.
    pub const NOOP: Self = Self { kind: InterruptKind::Noop, services: Vec::new() };

    /// The one interrupt that stands in for all of these.
    pub fn merge<'a>(all: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let all: Vec<_> = all.into_iter().collect();
        let strongest = all.iter().map(|interrupt| interrupt.kind).max()?;
        if strongest != InterruptKind::Service {
            return Some(Self { kind: strongest, services: Vec::new() });
        }
        let restarts = all.iter().filter(|interrupt| interrupt.kind == InterruptKind::Service);
        let services: BTreeSet<_> = restarts.flat_map(|restart| &restart.services).collect();
        Some(Self { kind: strongest, services: services.into_iter().cloned().collect() })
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
