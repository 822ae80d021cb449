//! Finding the installation that a command is about, and the settings that its replicas have.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, anyhow, bail, ensure};
use clap::builder::BoolishValueParser;
use k8s_openapi::api::{apps::v1::StatefulSet, coordination::v1::Lease, core::v1::Container};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, ObjectList},
};
use serde::Serialize;
use shoal_rollout::{RuntimeTaint, Settings, parse_duration};

use crate::{
    connect::Connection,
    values,
    variables::{
        AGENT_LOG_ROOT, BACKOFF_LIMIT, COPY_DIR_ROOT, FAILED_TTL, HEALTH_FLAP, HEALTH_WATCH, IMAGE_PULL_SECRET,
        PULL_POLICY, REAPPLY_ON_REBOOT, RUNTIME_REQUIRED_TAINT, STAGE_PRIORITY_CLASS, STAGE_TIMEOUT,
    },
};

/// Which installation a command is about.
#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Cluster")]
pub struct InstallationArgs {
    #[arg(long, short, env = "NAMESPACE", value_parser = values::namespace, help = namespace_help())]
    namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
    /// Give up on a request to the API server after this long
    #[arg(long, env = "SHOAL_REQUEST_TIMEOUT", default_value = "30s", value_name = "DURATION")]
    #[arg(value_parser = values::above_zero)]
    request_timeout: Duration,
}

fn namespace_help() -> String {
    let default = Settings::default().namespace;
    format!("The namespace that shoal runs in [default: where its Leases are, or else {default}]")
}

pub struct Installation {
    pub client: Client,
    pub namespace: String,
}

/// How a person can tell an installation from others, and name it to another command.
#[derive(Clone, Serialize)]
pub struct Identity {
    server: String,
    flags: Vec<String>,
}

impl InstallationArgs {
    pub async fn identity(&self) -> Result<Identity> {
        let url = self.connection.config().await?.cluster_url;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let mut flags = self.connection.flags()?;
        flags.extend(self.namespace.iter().map(|namespace| format!("--namespace={namespace}")));
        Ok(Identity { server: format!("{}{port}", url.host().unwrap_or_default()), flags })
    }

    pub async fn connect(&self) -> Result<Installation> {
        let client = self.client().await?;
        let namespace = match &self.namespace {
            Some(namespace) => namespace.clone(),
            None => find_namespace(&client).await?,
        };
        Ok(Installation { client, namespace })
    }

    /// It has had one answer, so that a server that gives none costs one wait and one message.
    async fn client(&self) -> Result<Client> {
        let patience = self.request_timeout;
        let mut config = self.connection.config().await?;
        let server = config.cluster_url.clone();
        // Even a watch is answered every so often, so silence is a fault. kube's default is to wait for ever.
        config.read_timeout = Some(patience);
        // Or the time that a connection has lain idle would count.
        config.reset_reader_on_write = true;
        let client = Client::try_from(config)?;

        match tokio::time::timeout(patience, client.apiserver_version()).await {
            Ok(Ok(_) | Err(kube::Error::Api(_))) => Ok(client),
            Ok(Err(error)) => bail!("cannot reach the API server at {server}: {}", shoal_runtime::describe(&error)),
            Err(_) => bail!(
                "the API server at {server} did not answer in {patience:?}; \
                 check the kubeconfig and the network, or raise --request-timeout"
            ),
        }
    }
}

async fn find_namespace(client: &Client) -> Result<String> {
    let listed = Api::<Lease>::all(client.clone()).list(&ListParams::default().labels("shoal.dev/role=ring")).await;
    let rings = unless_forbidden(listed, "shoal's Leases")?;

    // Other programs that use the runtime have rings too.
    let own_rings = rings.iter().filter(|ring| ring.name_any().starts_with("shoal-"));
    let namespaces: BTreeSet<_> = own_rings.filter_map(|ring| ring.namespace()).collect();
    let mut namespaces = Vec::from_iter(namespaces);
    ensure!(namespaces.len() < 2, "shoal has run in {}; choose one with --namespace", namespaces.join(" and "));
    Ok(namespaces.pop().unwrap_or_else(|| Settings::default().namespace))
}

/// The replicas' settings that change what a node does.
#[derive(clap::Args, Debug, Default)]
#[command(next_help_heading = "The replicas' settings [default: as in their StatefulSet]")]
pub struct AssumedSettings {
    /// They run everything again on a node that has rebooted
    #[arg(long, env = REAPPLY_ON_REBOOT, value_name = "BOOL", value_parser = BoolishValueParser::new())]
    reapply_on_reboot: Option<bool>,
    /// Their taint for runtimeRequired
    #[arg(long, env = RUNTIME_REQUIRED_TAINT, value_name = "TAINT")]
    runtime_required_taint: Option<RuntimeTaint>,
    /// Their time limit for one attempt at a stage
    #[arg(long, env = STAGE_TIMEOUT, value_name = "DURATION", value_parser = parse_duration)]
    stage_timeout: Option<Duration>,
    /// How long after its last attempt they start a stage over
    #[arg(long, env = FAILED_TTL, value_name = "DURATION", value_parser = values::at_least_a_minute)]
    failed_ttl: Option<Duration>,
}

impl Installation {
    /// Each is taken from the flags, or else the replicas' StatefulSet, or else the defaults.
    pub async fn settings(&self, assumed: AssumedSettings) -> Result<Settings> {
        let variables = self.replica().await?.and_then(|container| container.env).unwrap_or_default();
        let value_of = |name: &str| variables.iter().find(|variable| variable.name == name)?.value.as_deref();

        let mut settings = Settings::default();
        settings.namespace.clone_from(&self.namespace);
        if let Some(reapplies) = assumed.reapply_on_reboot.or_else(|| value_of(REAPPLY_ON_REBOOT).map(is_true)) {
            settings.reapply_on_reboot = reapplies;
        }
        if let Some(taint) = assumed.runtime_required_taint {
            settings.runtime_required_taint = Some(taint);
        } else if let Some(text) = value_of(RUNTIME_REQUIRED_TAINT) {
            let taint = text.parse().map_err(|error| anyhow!("{RUNTIME_REQUIRED_TAINT}: {error}"))?;
            settings.runtime_required_taint = Some(taint);
        }
        copy_limits(&mut settings, value_of);
        settings.stage_timeout = assumed.stage_timeout.unwrap_or(settings.stage_timeout);
        settings.failed_ttl = assumed.failed_ttl.unwrap_or(settings.failed_ttl);
        copy_pod_settings(&mut settings, |name| value_of(name).filter(|value| !value.is_empty()));
        Ok(settings)
    }

    /// The image that the replicas run.
    pub async fn image(&self) -> Result<Option<String>> {
        Ok(self.replica().await?.and_then(|container| container.image))
    }

    async fn replica(&self) -> Result<Option<Container>> {
        let params = ListParams::default().labels("app.kubernetes.io/name=shoal");
        let listed = Api::<StatefulSet>::namespaced(self.client.clone(), &self.namespace).list(&params).await;
        let sets = unless_forbidden(listed, "shoal's StatefulSet")?;

        let pods = sets.into_iter().filter_map(|set| set.spec?.template.spec);
        Ok(pods.flat_map(|pod| pod.containers).next())
    }
}

/// What says when a stage or a node has failed. A value that cannot be read stops the replicas, so none has it.
fn copy_limits<'v>(settings: &mut Settings, value_of: impl Fn(&str) -> Option<&'v str>) {
    for (name, limit) in [
        (STAGE_TIMEOUT, &mut settings.stage_timeout),
        (FAILED_TTL, &mut settings.failed_ttl),
        (HEALTH_WATCH, &mut settings.health_watch),
        (HEALTH_FLAP, &mut settings.health_flap),
    ] {
        if let Some(duration) = value_of(name).and_then(|text| parse_duration(text).ok()) {
            *limit = duration;
        }
    }
    if let Some(retries) = value_of(BACKOFF_LIMIT).and_then(|text| text.parse().ok()) {
        settings.backoff_limit = retries;
    }
}

/// What says where the agent works, and what a pod needs in order to start.
fn copy_pod_settings<'v>(settings: &mut Settings, value_of: impl Fn(&str) -> Option<&'v str>) {
    settings.image_pull_secret = value_of(IMAGE_PULL_SECRET).map(Into::into);
    settings.stage_priority_class = value_of(STAGE_PRIORITY_CLASS).map(Into::into);
    if let Some(policy) = value_of(PULL_POLICY).and_then(|text| text.parse().ok()) {
        settings.pull_policy = policy;
    }
    if let Some(root) = value_of(COPY_DIR_ROOT) {
        settings.copy_dir_root = root.into();
    }
    if let Some(root) = value_of(AGENT_LOG_ROOT) {
        settings.agent_log_root = root.into();
    }
}

/// As a replica's flag reads it.
fn is_true(value: &str) -> bool {
    matches!(value.to_lowercase().as_str(), "y" | "yes" | "t" | "true" | "on" | "1")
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_replicas_limits_replace_the_defaults() {
        let mut settings = Settings::default();
        copy_limits(&mut settings, |name| match name {
            FAILED_TTL => Some("72h"),
            BACKOFF_LIMIT => Some("9"),
            _ => None,
        });
        assert_eq!((settings.failed_ttl, settings.backoff_limit), (Duration::from_hours(72), 9));
        assert_eq!(settings.stage_timeout, Settings::default().stage_timeout);
    }
}
