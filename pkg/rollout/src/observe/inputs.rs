//! What the controller watches, and which passes each change calls for.

use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{ConfigMap, Node, Pod},
};
use kube::api::ApiResource;
use shoal_runtime::{Change, Handle, Input, ShardId, Wake, World};

use super::{
    node::{self, ObservedNode},
    node_config_map::NodeConfigMap,
    package_config_map::PackageConfigMap,
    policy::PolicyObject,
    rollout_object::RolloutObject,
    stage_pod::StagePod,
};
use crate::{
    api::{
        decode::RawObject,
        own::{
            ledger::{self, Ledger},
            limit::{self, Limit},
            report::{self, Report},
            sealed::Sealed,
        },
        peer::kind::{Kind, either},
    },
    settings::Settings,
};

/// A node's key is its name, which cannot have a slash.
const COORDINATOR: &str = "rollout/";

/// The key whose shard coordinates a rollout.
pub(crate) fn coordinator_key(rollout: &str) -> String {
    [COORDINATOR, rollout].concat()
}

pub(crate) fn coordinated(key: &str) -> Option<&str> {
    key.strip_prefix(COORDINATOR)
}

/// Every ConfigMap but those of single nodes.
pub(crate) fn package_config_selector() -> String {
    Kind::ALL.map(|kind| format!("!{}", kind.key("skyhook-node-meta"))).join(",")
}

#[derive(Clone)]
pub(crate) struct Inputs {
    /// By [`Kind`].
    pub objects: [Handle<RolloutObject>; 2],
    pub policies: [Handle<PolicyObject>; 2],
    pub ledgers: Handle<Sealed<Ledger>>,
    pub reports: Handle<Sealed<Report>>,
    pub limits: Handle<Limit>,
    pub package_configs: Handle<PackageConfigMap>,
    pub nodes: Handle<ObservedNode>,
    pub pods: Handle<StagePod>,
    pub jobs: Handle<StagePod>,
    pub node_configs: Handle<NodeConfigMap>,
}

impl Inputs {
    pub fn declare(world: &mut World, settings: &Settings) -> Self {
        let namespace = settings.namespace.as_str();
        let by_name = |raw: &RawObject| raw.metadata.name.as_deref().map(coordinator_key);
        let objects = Kind::ALL.map(|kind| {
            let input = Input::broadcast_as(kind.resource())
                .without_managed_fields()
                .key(by_name)
                .project(move |raw| RolloutObject::new(kind, raw));
            world.input(input.wakes(|change, wake| match change.old.zip(change.new) {
                Some((old, new)) if old.intent == new.intent => wake.key(change.key),
                Some(_) | None => wake.all(),
            }))
        });
        let policies = Kind::ALL.map(|kind| {
            world.input(Input::<RawObject>::broadcast_as(kind.policy_resource()).project(PolicyObject::from))
        });

        let ledgers = Input::broadcast_as(ledger::resource()).namespace(namespace).key(by_name);
        let ledgers = world.input(ledgers.project(Sealed::open).wakes(ledger_changed));
        let of_rollout = |raw: &RawObject| Some(coordinator_key(raw.metadata.name.as_deref()?.rsplit_once('.')?.0));
        let reports = Input::broadcast_as(report::resource()).namespace(namespace).key(of_rollout);
        let reports = world.input(reports.project(Sealed::open).wakes(report_changed));
        let limits = world.input(Input::broadcast_as(limit::resource()));

        let of_rollout = |config: &ConfigMap| {
            either(&config.metadata.annotations, "Package.Name")?;
            either(&config.metadata.labels, "name").map(|name| coordinator_key(name))
        };
        let package_configs =
            Input::<ConfigMap>::broadcast().namespace(namespace).labels(package_config_selector()).key(of_rollout);
        let package_configs = world.input(package_configs.project(PackageConfigMap::from));

        let selectors = objects.clone();
        let nodes = world.input(
            Input::<node::Node>::labelled_as(ApiResource::erase::<Node>(&()))
                .without_managed_fields()
                .project(ObservedNode::from)
                .wakes(move |change, wake| {
                    let selects = |object: &RolloutObject| {
                        change.both().any(|node| object.intent.spec.node_selectors.matches(&node.labels))
                    };
                    if change.both().any(ObservedNode::is_touched)
                        || selectors.iter().any(|kind| wake.any(kind, selects))
                    {
                        wake.key(change.key);
                    }
                }),
        );
        let pods = Input::labelled_as(ApiResource::erase::<Pod>(&()))
            .without_managed_fields()
            .namespace(namespace)
            .key(StagePod::pod_key)
            .project(StagePod::from)
            .targeted();
        // The peer's Jobs are only ever deleted, so they get no label.
        let jobs = Input::filtered_as(ApiResource::erase::<Job>(&()))
            .namespace(namespace)
            .key(StagePod::job_key)
            .project(StagePod::from)
            .targeted();
        let node_configs =
            Input::<ConfigMap>::labelled().without_managed_fields().namespace(namespace).key(NodeConfigMap::key);
        let node_configs = world.input(node_configs.project(NodeConfigMap::from).targeted());
        let (pods, jobs) = (world.input(pods), world.input(jobs));
        Self { objects, policies, ledgers, reports, limits, package_configs, nodes, pods, jobs, node_configs }
    }
}

/// New tickets wake their nodes alone; only a change that concerns every node wakes every shard.
fn ledger_changed(change: &Change<'_, Sealed<Ledger>>, wake: &mut Wake<'_>) {
    let [old, new] = [change.old, change.new].map(|ledger| ledger.and_then(|ledger| ledger.content.as_ref()));
    let Some((old, new)) = old.zip(new) else { return wake.all() };
    wake.key(change.key);
    new.tickets.iter().filter(|ticket| ticket.number > old.last_ticket).for_each(|ticket| wake.key(&ticket.node));
    let shared = |one: &Ledger| {
        let stopped: Vec<_> = one.compartments.values().map(|batch| batch.state.should_stop).collect();
        let settings = (one.preference.clone(), one.packages.clone(), one.size, one.issued.len());
        (settings, stopped, one.complete, one.queueing, one.recounts)
    };
    if shared(old) != shared(new) || old == new {
        wake.all();
    }
}

fn report_changed(change: &Change<'_, Sealed<Report>>, wake: &mut Wake<'_>) {
    wake.key(change.key);
    let shard = change.id.name().rsplit_once('.').and_then(|(_, shard)| shard.parse().ok());
    // Its shard looks again too: the report may be gone, or a former owner's late one.
    if let Some(shard) = shard {
        wake.shard(ShardId(shard));
    }
}
