//! A replica's flags. Each has an environment variable; the peer's keep their names.

use std::{collections::BTreeSet, net::SocketAddr, num::NonZeroU32, path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail};
use clap::{ArgAction, builder::BoolishValueParser};
use shoal_rollout::{PullPolicy, RuntimeTaint, Settings, parse_duration};
use shoal_runtime::{Config, ObjectId, ShardCount};
use tracing::warn;

use super::values::{address, at_least_a_minute, host_path, image, namespace, namespaced_name};
use crate::{connect::Connection, telemetry};

/// The peer's settings that have nothing to act on here.
const UNUSED: [(&str, &str); 10] = [
    ("LEADER_ELECTION", "replicas always share the work through Leases"),
    ("ENABLE_WEBHOOKS", "shoal has no webhook"),
    ("WEBHOOK_SECRET_NAME", "shoal has no webhook"),
    ("WEBHOOK_SERVICE_NAME", "shoal has no webhook"),
    ("LOG_STACK_TRACE_LEVEL", "logs have no stack traces"),
    ("LOG_TIME_ENCODER", "times are always RFC 3339"),
    ("JOB_TTL_SUCCEEDED", "a pod that has succeeded is deleted at once"),
    ("LEGACY_CLEANUP_DELAY", "old node keys are moved, not kept"),
    ("PPROF_PORT", "shoal is not a Go program"),
    ("GOMEMLIMIT_FRACTION", "shoal is not a Go program"),
];

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Controller {
    /// Rolls packages over nodes: NodeWright and Skyhook
    Rollout,
    /// Writes the statuses of Ingresses and TLSRoutes, which `shoal proxy` serves
    Routes,
    /// Keeps a Flagger Canary's primary autoscaler
    Scaler,
    /// Attaches and detaches the extra networks of one node's running pods
    Networks,
}

#[derive(clap::Args, Clone, Debug)]
pub struct Args {
    /// The controllers to run, separated by commas
    #[arg(long, env = "SHOAL_CONTROLLERS", value_delimiter = ',', default_value = "rollout")]
    controllers: Vec<Controller>,
    /// Where Leases, ledgers, package pods and their ConfigMaps go
    #[arg(long, short, env = "NAMESPACE", default_value = "skyhook", value_parser = namespace)]
    pub namespace: String,
    /// This replica's name in Leases and logs [default: the host's name]
    #[arg(long, env = "SHOAL_IDENTITY", value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    identity: Option<String>,
    /// The shard count of a new ring; `shoal reshard` changes that of an existing one
    #[arg(long, env = "SHOAL_SHARDS", default_value = "16", value_name = "N")]
    shards: ShardCount,
    /// Where to serve /healthz, /readyz and /metrics [default: :8080 and :8081]
    #[arg(long, env = "SHOAL_LISTEN", value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    /// A further address for the same
    #[arg(long, env = "METRICS_PORT", value_name = "ADDR", value_parser = address)]
    metrics_port: Option<SocketAddr>,
    /// A further address for the same
    #[arg(long, env = "PROBE_PORT", value_name = "ADDR", value_parser = address)]
    probe_port: Option<SocketAddr>,
    /// How long a silent replica keeps its shards
    #[arg(long, env = "SHOAL_LEASE_DURATION", default_value = "8s", value_name = "DURATION", value_parser = parse_duration)]
    lease_duration: Duration,
    /// Reopen a watch that has delivered nothing for this long
    #[arg(long, env = "SHOAL_WATCH_TIMEOUT", default_value = "65s", value_name = "DURATION", value_parser = parse_duration)]
    watch_timeout: Duration,
    /// Let a shard go that has work, and has made no progress for this long
    #[arg(long, env = "SHOAL_STALL_TIMEOUT", default_value = "2m", value_name = "DURATION", value_parser = parse_duration)]
    stall_timeout: Duration,
    /// How many objects to write for at once, per controller
    #[arg(long, env = "SHOAL_CONCURRENCY", default_value = "16", value_name = "N")]
    concurrency: NonZeroU32,
    /// The most API writes a second, per controller [default: no limit]
    #[arg(long, env = "SHOAL_WRITE_RATE", value_name = "N")]
    write_rate: Option<NonZeroU32>,
    #[command(flatten)]
    rollout: RolloutArgs,
    #[command(flatten)]
    routes: RouteArgs,
    #[command(flatten)]
    networks: NetworkArgs,
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten)]
    pub logs: telemetry::Args,
}

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Rollouts")]
struct RolloutArgs {
    /// The image that runs a package's steps [default: the peer's agent]
    #[arg(long, env = "AGENT_IMAGE", value_name = "IMAGE", value_parser = image)]
    agent_image: Option<String>,
    /// The image of each package pod's idle main container
    #[arg(long, env = "PAUSE_IMAGE", default_value = "registry.k8s.io/pause:3.10", value_name = "IMAGE", value_parser = image)]
    pause_image: String,
    /// A Secret for pulling images
    #[arg(long, env = "IMAGE_PULL_SECRET", value_name = "NAME")]
    image_pull_secret: Option<String>,
    /// When stage pods pull their images: Always, IfNotPresent or Never
    #[arg(long, env = "SHOAL_PULL_POLICY", default_value = "Always", value_name = "POLICY")]
    pull_policy: PullPolicy,
    /// Where packages and flags go on the host
    #[arg(long, env = "COPY_DIR_ROOT", default_value = "/var/lib/skyhook", value_name = "DIR", value_parser = host_path)]
    copy_dir_root: String,
    /// Where the agent logs on the host
    #[arg(long, env = "AGENT_LOG_ROOT", default_value = "/var/log/skyhook", value_name = "DIR", value_parser = host_path)]
    agent_log_root: String,
    /// Run everything again on a node that has rebooted
    #[arg(long, env = "REAPPLY_ON_REBOOT", default_value = "false", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    reapply_on_reboot: bool,
    /// The taint for runtimeRequired [default: <the kind's group>=runtime-required:NoSchedule]
    #[arg(long, env = "RUNTIME_REQUIRED_TAINT", value_name = "TAINT")]
    runtime_required_taint: Option<RuntimeTaint>,
    /// A NodeWright's time limit for one attempt at a stage; 0 is none
    #[arg(long, env = "JOB_STAGE_TIMEOUT", default_value = "1h", value_name = "DURATION", value_parser = parse_duration)]
    stage_timeout: Duration,
    /// How often a NodeWright's failed stage is tried again
    #[arg(long, env = "JOB_BACKOFF_LIMIT", default_value = "3", value_name = "N")]
    backoff_limit: u16,
    /// How long after its last attempt such a stage starts over
    #[arg(long, env = "JOB_TTL_FAILED", default_value = "24h", value_name = "DURATION", value_parser = at_least_a_minute)]
    failed_ttl: Duration,
    /// Publish a NodeWright's metrics under the skyhook_ names too
    #[arg(long, env = "PUBLISH_LEGACY_METRICS", default_value = "true", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    legacy_metrics: bool,
    /// About how often an idle shard gets a pass anyway
    #[arg(long, env = "DEFAULT_INTERVAL", default_value = "10m", value_name = "DURATION", value_parser = at_least_a_minute)]
    resync: Duration,
    /// Keep per-node maps in status while a rollout selects at most this many nodes
    #[arg(long, env = "SHOAL_STATUS_NODE_LIMIT", default_value = "250", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(..=2000))]
    status_node_limit: u32,
}

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Routes")]
struct RouteArgs {
    #[command(flatten)]
    classes: Classes,
    /// The Service in front of the proxies, whose addresses go into statuses
    #[arg(long, env = "SHOAL_PUBLISH_SERVICE", value_name = "NAMESPACE/NAME", value_parser = namespaced_name)]
    publish_service: Option<ObjectId>,
}

/// Which routes are shoal's. The controller and its proxies must agree.
#[derive(clap::Args, Clone, Debug)]
pub struct Classes {
    /// The class of the Ingresses to serve
    #[arg(long, env = "SHOAL_INGRESS_CLASS", default_value = "shoal", value_name = "NAME")]
    ingress_class: String,
    /// The controllerName of the GatewayClasses to serve
    #[arg(long, env = "SHOAL_CONTROLLER_NAME", default_value = "shoal.dev/routes", value_name = "NAME")]
    controller_name: String,
}

impl Classes {
    pub fn settings(&self) -> shoal_routes::Settings {
        let mut settings = shoal_routes::Settings::default();
        settings.ingress_class.clone_from(&self.ingress_class);
        settings.controller_name.clone_from(&self.controller_name);
        settings
    }
}

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Networks")]
struct NetworkArgs {
    /// The node whose pods to look after
    #[arg(long, env = "NODE_NAME", value_name = "NAME")]
    node_name: Option<String>,
    /// The container runtime's socket
    #[arg(long, env = "SHOAL_CRI_SOCKET", default_value = "/run/containerd/containerd.sock", value_name = "PATH")]
    cri_socket: PathBuf,
    /// The Multus daemon's socket
    #[arg(long, env = "SHOAL_MULTUS_SOCKET", default_value = "/run/multus/multus.sock", value_name = "PATH")]
    multus_socket: PathBuf,
}

impl Args {
    pub fn controllers(&self) -> BTreeSet<Controller> {
        self.controllers.iter().copied().collect()
    }

    pub fn addresses(&self) -> BTreeSet<SocketAddr> {
        let default = |port| self.listen.is_none().then(|| SocketAddr::from(([0, 0, 0, 0], port)));
        [self.listen, self.metrics_port.or(default(8080)), self.probe_port.or(default(8081))]
            .into_iter()
            .flatten()
            .collect()
    }

    pub fn runtime(&self) -> Config {
        let mut config = Config::default();
        config.namespace = Some(self.namespace.clone());
        config.identity = self.identity.clone().unwrap_or(config.identity);
        config.shards = self.shards;
        config.lease_duration = self.lease_duration;
        config.watch_timeout = self.watch_timeout;
        config.stall_timeout = self.stall_timeout;
        config.concurrency = self.concurrency;
        config.write_rate = self.write_rate;
        config.join_trace = telemetry::join_trace;
        config
    }

    pub fn rollout(&self) -> Settings {
        let (mut settings, args) = (Settings::default(), self.rollout.clone());
        settings.namespace.clone_from(&self.namespace);
        settings.resync = args.resync;
        settings.agent_image = args.agent_image;
        settings.pause_image = args.pause_image;
        settings.image_pull_secret = args.image_pull_secret.filter(|name| !name.is_empty());
        settings.pull_policy = args.pull_policy;
        settings.copy_dir_root = args.copy_dir_root;
        settings.agent_log_root = args.agent_log_root;
        settings.reapply_on_reboot = args.reapply_on_reboot;
        settings.runtime_required_taint = args.runtime_required_taint;
        settings.stage_timeout = args.stage_timeout;
        settings.backoff_limit = args.backoff_limit.into();
        settings.failed_ttl = args.failed_ttl;
        settings.legacy_metrics = args.legacy_metrics;
        settings.status_node_limit = args.status_node_limit;
        settings
    }

    pub fn routes(&self) -> shoal_routes::Settings {
        let mut settings = self.routes.classes.settings();
        settings.publish_service.clone_from(&self.routes.publish_service);
        settings
    }

    pub fn networks(&self) -> Result<shoal_networks::Settings> {
        let node = self.networks.node_name.as_deref().unwrap_or_default().parse();
        let mut settings = shoal_networks::Settings::new(node.context("the networks controller needs NODE_NAME")?);
        settings.cri_socket.clone_from(&self.networks.cri_socket);
        settings.multus_socket.clone_from(&self.networks.multus_socket);
        Ok(settings)
    }

    /// Refuses a missing node, and the peer's settings whose being ignored would change what runs on hosts.
    pub fn check_environment(&self) -> Result<()> {
        if self.controllers.contains(&Controller::Networks) {
            self.networks()?;
        }
        let set = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        if set("PACKAGE_ARTIFACTS").is_some_and(|value| !["false", "f", "0"].contains(&value.to_lowercase().as_str())) {
            bail!("PACKAGE_ARTIFACTS asks for package artifacts, which shoal does not support; unset it");
        }
        if set("PACKAGE_SERVICE_ACCOUNT").is_some() {
            bail!("PACKAGE_SERVICE_ACCOUNT belongs to package artifacts, which shoal does not support; unset it");
        }
        Ok(())
    }
}

pub fn warn_of_unused() {
    for (name, why) in UNUSED.into_iter().filter(|(name, _)| std::env::var_os(name).is_some()) {
        warn!("{name} does nothing: {why}");
    }
}
