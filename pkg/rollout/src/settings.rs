//! The rollout controller's settings.

use std::{fmt::Debug, panic::RefUnwindSafe, pin::Pin, str::FromStr, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Taint;

use crate::{
    api::peer::kind::Kind,
    syntax::names::{is_label_key, is_label_value},
};

const TAINT_EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];
const LONGEST_TAINT_KEY: usize = 53;

/// The rollout controller's settings. Start from [`Settings::default`] and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// Where pods, ConfigMaps, ledgers and reports go.
    pub namespace: String,
    /// The agent's image. Unset, each kind gets the peer's agent of its time.
    pub agent_image: Option<String>,
    /// The image of each pod's idle main container.
    pub pause_image: String,
    /// A Secret for pulling those and the packages' images.
    pub image_pull_secret: Option<String>,
    /// When stage pods pull their images.
    pub pull_policy: PullPolicy,
    /// The PriorityClass of stage pods.
    pub stage_priority_class: Option<String>,
    /// Where packages and flags go on the host.
    pub copy_dir_root: String,
    /// Where the agent logs on the host.
    pub agent_log_root: String,
    /// Run everything again on a node that has rebooted.
    pub reapply_on_reboot: bool,
    /// Unset, each kind has its own default.
    pub runtime_required_taint: Option<RuntimeTaint>,
    /// About how often an idle shard gets a pass anyway.
    pub resync: Duration,
    /// A NodeWright's time limit for one attempt, unless the package has one. Zero is none.
    pub stage_timeout: Duration,
    /// How often a NodeWright's failed stage is tried again.
    pub backoff_limit: u32,
    /// How long after its last attempt such a stage starts over.
    pub failed_ttl: Duration,
    /// Publish a NodeWright's metrics under the `skyhook_` names too.
    pub legacy_metrics: bool,
    /// Status has per-node maps while a rollout selects at most this many nodes.
    pub status_node_limit: u32,
    /// A node that stops being Ready this soon after its work counts against the budget again. Zero turns that off.
    pub health_watch: Duration,
    /// Under a policy, a node that is ill for longer than this during its watch has failed.
    pub health_flap: Duration,
    /// Where the checks of a RolloutPolicy are sent. Unset, a policy with checks admits no node.
    pub metric_source: Option<Arc<dyn MetricSource>>,
    /// How often they run.
    pub check_interval: Duration,
    pub(crate) round_size: RoundSize,
}

/// Bounds one round of admission. A larger batch takes several, so this changes no decision.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RoundSize {
    /// How many candidates all shards together offer.
    pub candidates: usize,
    /// What the ledger's tickets may take together. They leave it once taken, so this is no budget.
    pub ticket_bytes: usize,
}

impl RoundSize {
    /// Keeps the ledger under 100 KB.
    pub const STORED: Self = Self { candidates: 512, ticket_bytes: 72 * 1024 };
    /// A rehearsal stores nothing, and each of its rounds costs a pass over every node.
    pub const REHEARSED: Self = Self { candidates: 2048, ticket_bytes: 512 * 1024 };
}

/// Answers the queries of a RolloutPolicy's checks.
pub trait MetricSource: Debug + Send + Sync + RefUnwindSafe {
    /// Gives the value of each series of an instant query, or says why it cannot.
    ///
    /// The future is polled only now and then, so the work must go on without that. It must end within 10 s.
    fn query(&self, query: &str) -> Pin<Box<dyn Future<Output = Result<Vec<f64>, String>> + Send>>;
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            namespace: "skyhook".into(),
            agent_image: None,
            pause_image: "registry.k8s.io/pause:3.10".into(),
            image_pull_secret: None,
            pull_policy: PullPolicy::Always,
            stage_priority_class: None,
            copy_dir_root: "/var/lib/skyhook".into(),
            agent_log_root: "/var/log/skyhook".into(),
            reapply_on_reboot: false,
            runtime_required_taint: None,
            resync: Duration::from_secs(600),
            stage_timeout: Duration::from_secs(3600),
            backoff_limit: 3,
            failed_ttl: Duration::from_secs(86_400),
            legacy_metrics: true,
            status_node_limit: 250,
            health_watch: Duration::from_secs(15 * 60),
            health_flap: Duration::from_secs(30),
            metric_source: None,
            check_interval: Duration::from_secs(30),
            round_size: RoundSize::STORED,
        }
    }
}

impl Settings {
    pub(crate) fn agent_image(&self, kind: Kind) -> &str {
        self.agent_image.as_deref().unwrap_or(kind.dialect().agent_image)
    }

    /// The taint that a kind applies.
    pub(crate) fn taint(&self, kind: Kind) -> Taint {
        match &self.runtime_required_taint {
            Some(RuntimeTaint(taint)) => taint.clone(),
            None => default_taint(kind),
        }
    }

    /// The taints that a kind's pods tolerate: its own, and for a NodeWright a Skyhook's default.
    pub(crate) fn tolerated_taints(&self, kind: Kind) -> Vec<Taint> {
        let mut taints = vec![self.taint(kind)];
        if kind == Kind::NodeWright {
            taints.push(default_taint(Kind::Skyhook));
            taints.dedup();
        }
        taints
    }

    /// Whether either kind treats this as the runtime-required taint.
    pub(crate) fn is_runtime_taint(&self, taint: &Taint) -> bool {
        let of_both_kinds = self.tolerated_taints(Kind::NodeWright);
        of_both_kinds.iter().any(|known| known.key == taint.key && known.effect == taint.effect)
    }
}

fn default_taint(kind: Kind) -> Taint {
    Taint {
        key: kind.dialect().group.into(),
        value: Some("runtime-required".into()),
        effect: "NoSchedule".into(),
        time_added: None,
    }
}

/// The taint that keeps workloads off a node until its required packages are there.
#[derive(Clone, Debug)]
pub struct RuntimeTaint(Taint);

impl FromStr for RuntimeTaint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let usage = "write a taint as key=value:NoSchedule, :PreferNoSchedule or :NoExecute";
        let (key_and_value, effect) = text.rsplit_once(':').ok_or(usage)?;
        let (key, value) = match key_and_value.split_once('=') {
            Some((key, value)) => (key, Some(value)),
            None => (key_and_value, None),
        };
        if !TAINT_EFFECTS.contains(&effect) || !value.is_none_or(is_label_value) {
            return Err(usage.into());
        }
        if !fits_an_annotation_name(key) {
            return Err(
                "the taint's key is part of an annotation's name, so use at most 53 characters and no slash".into()
            );
        }
        Ok(Self(Taint { key: key.into(), value: value.map(Into::into), effect: effect.into(), time_added: None }))
    }
}

fn fits_an_annotation_name(taint_key: &str) -> bool {
    is_label_key(taint_key) && !taint_key.contains('/') && taint_key.len() <= LONGEST_TAINT_KEY
}

/// A container's `imagePullPolicy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PullPolicy {
    /// Pull for every pod, as the peer does.
    Always,
    /// Pull only what the node lacks.
    IfNotPresent,
    /// Use only what the node has.
    Never,
}

impl PullPolicy {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Always => "Always",
            Self::IfNotPresent => "IfNotPresent",
            Self::Never => "Never",
        }
    }
}

impl FromStr for PullPolicy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let all = [Self::Always, Self::IfNotPresent, Self::Never];
        all.into_iter().find(|policy| policy.as_str() == text).ok_or("use Always, IfNotPresent or Never")
    }
}
