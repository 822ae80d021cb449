//! The flags of `shoal run`.

use std::{collections::BTreeSet, net::SocketAddr, num::NonZeroU32, time::Duration};

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use shoal_rollout::parse_duration;
use shoal_runtime::{Config, ShardCount};

use super::{controller::Controller, networks::NetworkArgs, rollout::RolloutArgs, routes::RouteArgs};
use crate::{
    connect::Connection,
    telemetry,
    values::{address, duration_text, namespace, on_all_interfaces},
};

const METRICS_PORT: u16 = 8080;
const PROBE_PORT: u16 = 8081;

#[derive(clap::Args, Clone, Debug)]
pub struct Args {
    /// The controllers to run, separated by commas
    #[arg(long, env = "SHOAL_CONTROLLERS", value_delimiter = ',', default_value = "rollout")]
    controllers: Vec<Controller>,
    /// Where Leases, ledgers, package pods and their ConfigMaps go
    #[arg(long, short, env = "NAMESPACE", value_parser = namespace)]
    #[arg(default_value_t = shoal_rollout::Settings::default().namespace)]
    pub namespace: String,
    /// This replica's name in Leases and logs [default: the host's name]
    #[arg(long, env = "SHOAL_IDENTITY", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    identity: Option<String>,
    /// The shard count of a new ring; `shoal reshard` changes that of an existing one
    #[arg(long, env = "SHOAL_SHARDS", value_name = "N")]
    #[arg(default_value_t = Config::default().shards)]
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
    #[arg(long, env = "SHOAL_LEASE_DURATION", value_name = "DURATION", value_parser = parse_duration)]
    #[arg(default_value = duration_text(Config::default().lease_duration))]
    lease_duration: Duration,
    /// Reopen a watch that has delivered nothing for this long
    #[arg(long, env = "SHOAL_WATCH_TIMEOUT", value_name = "DURATION", value_parser = parse_duration)]
    #[arg(default_value = duration_text(Config::default().watch_timeout))]
    watch_timeout: Duration,
    /// Let a shard go that has work, and has made no progress for this long
    #[arg(long, env = "SHOAL_STALL_TIMEOUT", value_name = "DURATION", value_parser = parse_duration)]
    #[arg(default_value = duration_text(Config::default().stall_timeout))]
    stall_timeout: Duration,
    /// How many objects to write for at once, per controller
    #[arg(long, env = "SHOAL_CONCURRENCY", value_name = "N")]
    #[arg(default_value_t = Config::default().concurrency)]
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

impl Args {
    pub fn controllers(&self) -> BTreeSet<Controller> {
        self.controllers.iter().copied().collect()
    }

    /// `--listen` takes the place of both default ports, but not of one that is given.
    pub fn addresses(&self) -> BTreeSet<SocketAddr> {
        let metrics = self.metrics_port.or(self.listen).unwrap_or(on_all_interfaces(METRICS_PORT));
        let probes = self.probe_port.or(self.listen).unwrap_or(on_all_interfaces(PROBE_PORT));

        let mut addresses = BTreeSet::from([metrics, probes]);
        if let Some(listen) = self.listen {
            addresses.insert(listen);
        }
        addresses
    }

    pub fn runtime(&self) -> Config {
        let mut config = Config::default();
        if let Some(identity) = &self.identity {
            config.identity.clone_from(identity);
        }
        config.namespace = Some(self.namespace.clone());
        config.shards = self.shards;
        config.lease_duration = self.lease_duration;
        config.watch_timeout = self.watch_timeout;
        config.stall_timeout = self.stall_timeout;
        config.concurrency = self.concurrency;
        config.write_rate = self.write_rate;
        config.join_trace = telemetry::join_trace;
        config
    }

    pub fn rollout(&self) -> shoal_rollout::Settings {
        self.rollout.clone().settings(&self.namespace)
    }

    pub fn routes(&self) -> shoal_routes::Settings {
        self.routes.settings()
    }

    pub fn networks(&self) -> Result<shoal_networks::Settings> {
        self.networks.settings()
    }

    /// Refuses a flag that is missing for one of the controllers.
    pub fn check(&self) -> Result<()> {
        if self.controllers.contains(&Controller::Networks) {
            self.networks()?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, Command, FromArgMatches};

    use super::*;

    /// Reads these flags and no variables.
    fn parse(flags: &[&str]) -> Args {
        let command = Args::augment_args(Command::new("run")).no_binary_name(true).mut_args(|arg| arg.env(None));
        Args::from_arg_matches(&command.get_matches_from(flags)).unwrap()
    }

    #[test]
    fn no_flags_give_the_libraries_defaults() {
        let args = parse(&["--node-name=here"]);
        assert_eq!(format!("{:?}", args.rollout()), format!("{:?}", shoal_rollout::Settings::default()));
        assert_eq!(format!("{:?}", args.routes()), format!("{:?}", shoal_routes::Settings::default()));

        let networks = shoal_networks::Settings::new("here".parse().unwrap());
        assert_eq!(format!("{:?}", args.networks().unwrap()), format!("{networks:?}"));

        let runtime = args.runtime();
        let mut expected = Config::default();
        expected.namespace = Some(shoal_rollout::Settings::default().namespace);
        expected.join_trace = runtime.join_trace;
        assert_eq!(format!("{runtime:?}"), format!("{expected:?}"));
    }

    #[test]
    fn listen_replaces_only_the_default_ports() {
        let ports = |flags| parse(flags).addresses().iter().map(SocketAddr::port).collect::<Vec<_>>();
        assert_eq!(ports(&[]), [8080, 8081]);
        assert_eq!(ports(&["--metrics-port=1"]), [1, 8081]);
        assert_eq!(ports(&["--listen=1"]), [1]);
        assert_eq!(ports(&["--listen=1", "--metrics-port=2", "--probe-port=3"]), [1, 2, 3]);
    }
}
