//! Commands for people who operate shoal.

pub mod control;
pub mod explain;
mod files;
mod output;
pub mod plan;
pub mod shards;
pub mod status;

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, ensure};
use k8s_openapi::api::{apps::v1::StatefulSet, coordination::v1::Lease};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, ObjectList},
};
use shoal_rollout::{RuntimeTaint, Settings};

use crate::connect::Connection;

/// Which installation a command is about.
#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Cluster")]
pub struct Installation {
    /// The namespace that shoal runs in [default: where its Leases are, or else skyhook]
    #[arg(long, short, env = "NAMESPACE", value_parser = crate::run::namespace)]
    namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Installation {
    async fn connect(&self) -> Result<(Client, String)> {
        let mut config = self.connection.config().await?;
        // No command watches, so silence is a fault. kube's default is to wait for ever.
        config.read_timeout = Some(std::time::Duration::from_secs(30));
        let client = Client::try_from(config)?;
        if let Some(namespace) = &self.namespace {
            return Ok((client, namespace.clone()));
        }
        let rings = Api::<Lease>::all(client.clone()).list(&ListParams::default().labels("shoal.dev/role=ring")).await;
        let own =
            unless_forbidden(rings, "shoal's Leases")?.into_iter().filter(|ring| ring.name_any().starts_with("shoal-"));
        let mut namespaces = Vec::from_iter(own.filter_map(|ring| ring.namespace()).collect::<BTreeSet<_>>());
        ensure!(namespaces.len() < 2, "shoal has run in {}; choose one with --namespace", namespaces.join(" and "));
        Ok((client, namespaces.pop().unwrap_or_else(|| Settings::default().namespace)))
    }
}

/// Someone who may not look gets the defaults, and is told so.
fn unless_forbidden<K: Clone>(listed: kube::Result<ObjectList<K>>, what: &str) -> Result<Vec<K>> {
    match listed {
        Ok(list) => Ok(list.items),
        Err(kube::Error::Api(status)) if status.code == 403 => {
            eprintln!("warning: you may not list {what}, so defaults are assumed; see --help");
            Ok(Vec::new())
        }
        Err(error) => Err(anyhow!("cannot list {what}: {}", shoal_runtime::describe(&error))),
    }
}

/// The replicas' settings that change what a node does.
#[derive(clap::Args, Debug)]
#[command(next_help_heading = "The replicas' settings [default: as in their StatefulSet]")]
pub struct Assumed {
    /// They run everything again on a node that has rebooted
    #[arg(long, env = "REAPPLY_ON_REBOOT", value_name = "BOOL", value_parser = clap::builder::BoolishValueParser::new())]
    reapply_on_reboot: Option<bool>,
    /// Their taint for runtimeRequired
    #[arg(long, env = "RUNTIME_REQUIRED_TAINT", value_name = "TAINT")]
    runtime_required_taint: Option<RuntimeTaint>,
}

impl Assumed {
    async fn settings(self, client: &Client, namespace: &str) -> Result<Settings> {
        let params = ListParams::default().labels("app.kubernetes.io/name=shoal");
        let sets = Api::<StatefulSet>::namespaced(client.clone(), namespace).list(&params).await;
        let pods = unless_forbidden(sets, "shoal's StatefulSet")?.into_iter().filter_map(|set| set.spec?.template.spec);
        let env: Vec<_> = pods.flat_map(|pod| pod.containers).flat_map(|one| one.env).flatten().collect();
        let variable = |name: &str| env.iter().find(|one| one.name == name)?.value.as_deref();

        let mut settings = Settings::default();
        settings.namespace = namespace.into();
        let is_on = |value: &str| ["y", "yes", "t", "true", "on", "1"].contains(&value.to_lowercase().as_str());
        settings.reapply_on_reboot = self.reapply_on_reboot.unwrap_or(variable("REAPPLY_ON_REBOOT").is_some_and(is_on));
        let taint = self.runtime_required_taint.map(Ok).or(variable("RUNTIME_REQUIRED_TAINT").map(str::parse));
        settings.runtime_required_taint =
            taint.transpose().map_err(|error| anyhow!("RUNTIME_REQUIRED_TAINT: {error}"))?;
        Ok(settings)
    }
}
