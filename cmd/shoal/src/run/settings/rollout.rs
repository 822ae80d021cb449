//! The flags of the rollout controller.

use std::{path::PathBuf, sync::Arc, time::Duration};

use clap::{ArgAction, builder::BoolishValueParser, value_parser};
use shoal_rollout::{PullPolicy, RuntimeTaint, Settings, parse_duration};

use crate::{
    run::prometheus::{BaseUrl, Prometheus},
    values::{at_least_a_minute, at_least_a_second, duration_text, host_path, image, pull_policy_text},
    variables,
};

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Rollouts")]
pub struct RolloutArgs {
    /// The image that runs a package's steps [default: the peer's agent]
    #[arg(long, env = "AGENT_IMAGE", value_name = "IMAGE", value_parser = image)]
    agent_image: Option<String>,
    /// The image of each package pod's idle main container
    #[arg(long, env = "PAUSE_IMAGE", value_name = "IMAGE", value_parser = image)]
    #[arg(default_value_t = Settings::default().pause_image)]
    pause_image: String,
    /// A Secret for pulling images
    #[arg(long, env = variables::IMAGE_PULL_SECRET, value_name = "NAME")]
    image_pull_secret: Option<String>,
    /// When stage pods pull their images: Always, IfNotPresent or Never
    #[arg(long, env = variables::PULL_POLICY, value_name = "POLICY")]
    #[arg(default_value = pull_policy_text(Settings::default().pull_policy))]
    pull_policy: PullPolicy,
    /// The PriorityClass of stage pods
    #[arg(long, env = variables::STAGE_PRIORITY_CLASS, value_name = "NAME")]
    stage_priority_class: Option<String>,
    /// Where packages and flags go on the host
    #[arg(long, env = variables::COPY_DIR_ROOT, value_name = "DIR", value_parser = host_path)]
    #[arg(default_value_t = Settings::default().copy_dir_root)]
    copy_dir_root: String,
    /// Where the agent logs on the host
    #[arg(long, env = variables::AGENT_LOG_ROOT, value_name = "DIR", value_parser = host_path)]
    #[arg(default_value_t = Settings::default().agent_log_root)]
    agent_log_root: String,
    /// Run everything again on a node that has rebooted
    #[arg(long, env = variables::REAPPLY_ON_REBOOT, value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    #[arg(default_value_t = Settings::default().reapply_on_reboot)]
    reapply_on_reboot: bool,
    /// The taint for runtimeRequired [default: <the kind's group>=runtime-required:NoSchedule]
    #[arg(long, env = variables::RUNTIME_REQUIRED_TAINT, value_name = "TAINT")]
    runtime_required_taint: Option<RuntimeTaint>,
    /// A NodeWright's time limit for one attempt at a stage; 0 is none
    #[arg(long, env = variables::STAGE_TIMEOUT, value_name = "DURATION", value_parser = parse_duration)]
    #[arg(default_value = duration_text(Settings::default().stage_timeout))]
    stage_timeout: Duration,
    /// How often a NodeWright's failed stage is tried again
    #[arg(long, env = variables::BACKOFF_LIMIT, value_name = "N", value_parser = value_parser!(u32).range(..=65_535))]
    #[arg(default_value_t = Settings::default().backoff_limit)]
    backoff_limit: u32,
    /// How long after its last attempt such a stage starts over
    #[arg(long, env = variables::FAILED_TTL, value_name = "DURATION", value_parser = at_least_a_minute)]
    #[arg(default_value = duration_text(Settings::default().failed_ttl))]
    failed_ttl: Duration,
    /// Publish a NodeWright's metrics under the skyhook_ names too
    #[arg(long, env = "PUBLISH_LEGACY_METRICS", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    #[arg(default_value_t = Settings::default().legacy_metrics)]
    legacy_metrics: bool,
    /// About how often an idle shard gets a pass anyway
    #[arg(long, env = "DEFAULT_INTERVAL", value_name = "DURATION", value_parser = at_least_a_minute)]
    #[arg(default_value = duration_text(Settings::default().resync))]
    resync: Duration,
    /// Keep per-node maps in status while a rollout selects at most this many nodes
    #[arg(long, env = "SHOAL_STATUS_NODE_LIMIT", value_name = "N", value_parser = value_parser!(u32).range(..=2000))]
    #[arg(default_value_t = Settings::default().status_node_limit)]
    status_node_limit: u32,
    /// A node that stops being Ready this soon after its work counts against the budget again; 0 is off
    #[arg(long, env = variables::HEALTH_WATCH, value_name = "DURATION", value_parser = parse_duration)]
    #[arg(default_value = duration_text(Settings::default().health_watch))]
    health_watch: Duration,
    /// Under a RolloutPolicy, a node that is ill for longer than this during its watch has failed
    #[arg(long, env = variables::HEALTH_FLAP, value_name = "DURATION", value_parser = parse_duration)]
    #[arg(default_value = duration_text(Settings::default().health_flap))]
    health_flap: Duration,
    /// The Prometheus that the checks of RolloutPolicies are sent to
    #[arg(long, env = "SHOAL_PROMETHEUS_URL", value_name = "URL", hide_env_values = true)]
    prometheus_url: Option<BaseUrl>,
    /// A file with a bearer token for it
    #[arg(long, env = "SHOAL_PROMETHEUS_TOKEN_FILE", value_name = "FILE", requires = "prometheus_url")]
    prometheus_token_file: Option<PathBuf>,
    /// How often those checks run
    #[arg(long, env = "SHOAL_CHECK_INTERVAL", value_name = "DURATION", value_parser = at_least_a_second)]
    #[arg(default_value = duration_text(Settings::default().check_interval))]
    check_interval: Duration,
}

impl RolloutArgs {
    pub fn settings(self, namespace: &str) -> Settings {
        let mut settings = Settings::default();
        settings.namespace = namespace.into();
        settings.resync = self.resync;
        settings.agent_image = self.agent_image;
        settings.pause_image = self.pause_image;
        settings.image_pull_secret = self.image_pull_secret.filter(|name| !name.is_empty());
        settings.pull_policy = self.pull_policy;
        settings.stage_priority_class = self.stage_priority_class.filter(|name| !name.is_empty());
        settings.copy_dir_root = self.copy_dir_root;
        settings.agent_log_root = self.agent_log_root;
        settings.reapply_on_reboot = self.reapply_on_reboot;
        settings.runtime_required_taint = self.runtime_required_taint;
        settings.stage_timeout = self.stage_timeout;
        settings.backoff_limit = self.backoff_limit;
        settings.failed_ttl = self.failed_ttl;
        settings.legacy_metrics = self.legacy_metrics;
        settings.status_node_limit = self.status_node_limit;
        settings.health_watch = self.health_watch;
        settings.health_flap = self.health_flap;
        settings.check_interval = self.check_interval;
        if let Some(url) = self.prometheus_url {
            settings.metric_source = Some(Arc::new(Prometheus::new(url, self.prometheus_token_file)));
        }
        settings
    }
}
