//! What one node waits for, as its shard's planner sees it.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::{
    api::{
        batch::v1::Job,
        core::v1::{Node, Pod},
    },
    jiff::Timestamp,
};
use kube::{
    Client,
    api::{ApiResource, ListParams},
};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use shoal_runtime::{Item, ObjectId, Plan, Sim, World};

use super::{Error, name_of, object_name, progress::open, snapshot, text};
use crate::{
    api::{
        own::report::{self, Report},
        peer::kind::Kind,
    },
    node::{self, Summary, drain, wait::Wait},
    observe::{context::Context, inputs::Inputs, node::ObservedNode, rollout::RolloutView},
    settings::Settings,
};

/// How one node stands.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// Its name.
    pub node: String,
    /// It is unschedulable, by whoever's doing.
    pub cordoned: bool,
    /// The rollouts that select it or are still at work on it, in their order.
    pub rollouts: Vec<Standing>,
}

/// How a node stands in one rollout.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Standing {
    /// The rollout's name.
    pub name: String,
    /// The rollout's kind.
    pub kind: Kind,
    /// The node's status in it.
    pub status: String,
    /// What the node is doing or waiting for; `None` once it is complete.
    pub waits_for: Option<String>,
    /// Since when.
    pub since: Option<Timestamp>,
    /// The nodes that hold the budget, or the slots of the limit, that it waits for.
    pub held_by: Vec<String>,
    /// This rollout has cordoned it.
    pub cordoned: bool,
    /// By `<package>:<version>`, the stage and its state.
    pub packages: BTreeMap<String, String>,
    /// The last failure of each package that is failing.
    pub failures: Vec<Failure>,
    /// The trace of its latest admission.
    pub trace_id: Option<String>,
}

/// A package's last failure. It outlives the pod.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Failure {
    /// The package.
    pub package: String,
    /// The container; empty if the pod failed as a whole.
    pub container: String,
    /// Its exit code, if it ran.
    pub exit_code: Option<i32>,
    /// The kubelet's reason.
    pub reason: String,
    /// The end of its output.
    pub output: String,
}

/// What the planner's own inputs do not hold.
struct Surroundings {
    /// The Node's conditions, with their times.
    conditions: Value,
    reports: Vec<Report>,
    /// The labels of other nodes, if compartments make them matter.
    labels: BTreeMap<String, BTreeMap<String, String>>,
}

/// Explains one node. `settings` should be those that the replicas run with.
pub async fn explain(client: &Client, settings: &Settings, node: &str) -> Result<Explanation, Error> {
    let (node, namespace) = (object_name(node).map_err(Error::Refused)?, Some(settings.namespace.as_str()));
    let (nodes, pods, jobs) =
        (ApiResource::erase::<Node>(&()), ApiResource::erase::<Pod>(&()), ApiResource::erase::<Job>(&()));
    let (all, reports) = (ListParams::default, report::resource());
    let (own, pods, jobs, reports, shared) = futures::try_join!(
        snapshot::list(client, &nodes, None, all().fields(&format!("metadata.name={node}"))),
        snapshot::list(client, &pods, None, all().fields(&format!("spec.nodeName={node}"))),
        snapshot::list(client, &jobs, namespace, all()),
        snapshot::list(client, &reports, namespace, all()),
        snapshot::shared(client, &settings.namespace),
    )?;
    let conditions =
        own.first().ok_or_else(|| Error::NotFound(format!("node named {node}")))?["status"]["conditions"].clone();
    let mut labels = BTreeMap::new();
    if shared.iter().any(|one| one["spec"]["compartments"].is_array()) {
        let others = snapshot::list(client, &nodes, None, all()).await?;
        let of = |one: &Value| serde_json::from_value(one["metadata"]["labels"].clone()).unwrap_or_default();
        labels.extend(others.iter().map(|one| (name_of(one).to_owned(), of(one))));
    }
    let reports = open(reports).into_iter().filter_map(|one| one.content).collect();
    let objects = [own, pods, jobs, shared].concat();
    look(settings, node, objects, Surroundings { conditions, reports, labels })
        .ok_or_else(|| Error::Refused(format!("node {node} cannot be decoded")))
}

/// Runs the node's planner, and throws its writes away.
fn look(settings: &Settings, name: &str, objects: Vec<Value>, around: Surroundings) -> Option<Explanation> {
    let (mut world, found) = (World::new("explain"), Arc::new(Mutex::new(None)));
    let inputs = Inputs::declare(&mut world, settings);
    let shared = Arc::new((inputs, settings.clone(), name.to_owned(), around, found.clone()));
    world.plan(move |view, plan| {
        let (inputs, settings, name, around, found) = &*shared;
        let cx = Context::new(view, inputs, settings);
        let Some(node) = view.get(&inputs.nodes, &ObjectId::cluster(name)).found() else { return };
        let reads = drain::live_reads(&cx, name);
        if reads.iter().any(|query| view.answer(name, query).is_none()) {
            return reads.into_iter().for_each(|query| _ = plan.subject(name).ask(query));
        }
        let summaries = node::plan(&cx, node, &mut BTreeMap::new(), &mut Plan::default());
        let concerned = cx.rollouts.iter().zip(&summaries).filter(|(_, summary)| summary.selected || summary.active);
        let rollouts = concerned.map(|(rollout, summary)| standing(&cx, rollout, node, summary, around)).collect();
        *found.lock() = Some(Explanation { node: name.clone(), cordoned: node.unschedulable, rollouts });
    });
    let mut sim = objects.into_iter().fold(Sim::new(world), Sim::with);
    // One pass asks, and the next has the answers.
    (0..2).for_each(|_| _ = sim.step(shoal_runtime::ShardId(0)));
    found.lock().take()
}

fn standing(
    cx: &Context<'_>,
    rollout: &RolloutView<'_>,
    node: Item<'_, ObservedNode>,
    summary: &Summary<'_>,
    around: &Surroundings,
) -> Standing {
    let record = node.records.get(rollout.name).cloned().unwrap_or_default();
    let entries = summary.entries.into_iter().flat_map(|all| all.values());
    let packages = entries.map(|one| (format!("{}:{}", one.name, one.version), format!("{} {}", one.stage, one.state)));
    let failures = record.packages.iter().filter_map(|(package, one)| {
        let failed = one.failure.clone()?;
        let (container, exit_code, reason, output) = (failed.container, failed.exit_code, failed.reason, failed.output);
        Some(Failure { package: package.clone(), container, exit_code, reason, output })
    });
    let unfinished_since = || {
        let mut conditions = around.conditions.as_array()?.iter();
        let own = conditions.find(|one| one["type"] == *rollout.keys.not_ready && one["status"] == "True")?;
        text(&own["lastTransitionTime"]).parse().ok()
    };
    let since = |wait: &Wait| {
        let condition = |kind: &str| rollout.status.condition(kind).map(|one| one.last_transition_time);
        let own = match wait {
            Wait::Halted => condition("Stopped"),
            Wait::Paused | Wait::Disabled | Wait::Rollout(_) => condition(&rollout.kind.key("Transition")),
            Wait::Taint(key) => {
                node.taints.iter().find(|one| one.key == *key).and_then(|one| Some(one.time_added.as_ref()?.0))
            }
            other => other.since(),
        };
        own.or(record.open_ticket().map(|held| held.since)).or_else(unfinished_since).or_else(|| condition("Ready"))
    };
    Standing {
        name: rollout.name.into(),
        kind: rollout.kind,
        status: summary.status.to_string(),
        waits_for: summary.wait.as_ref().map(ToString::to_string),
        since: summary.wait.as_ref().and_then(since),
        held_by: summary.wait.as_ref().map(|wait| holders(cx, rollout, node, wait, around)).unwrap_or_default(),
        cordoned: record.cordon,
        packages: packages.collect(),
        failures: failures.collect(),
        trace_id: record.ticket.as_ref().and_then(|held| held.traceparent.split('-').nth(1)).map(Into::into),
    }
}

fn holders(
    cx: &Context<'_>,
    rollout: &RolloutView<'_>,
    node: Item<'_, ObservedNode>,
    wait: &Wait,
    around: &Surroundings,
) -> Vec<String> {
    let mut names: Vec<&String> = match wait {
        Wait::Budget | Wait::Halted => {
            let reports = around.reports.iter().filter(|report| report.basis.ledger == rollout.ledger_uid());
            let ticketed = rollout.ledger().into_iter().flat_map(|ledger| &ledger.tickets).map(|ticket| &ticket.node);
            let own = rollout.compartment_of(&node.labels);
            let shares =
                |other: &&String| around.labels.get(*other).is_none_or(|labels| rollout.compartment_of(labels) == own);
            reports.flat_map(|report| report.admitted.keys()).chain(ticketed).filter(shares).collect()
        }
        Wait::Limit(name) => {
            let Some(limit) = cx.view.get(&cx.inputs.limits, &ObjectId::cluster(name)).found() else {
                return Vec::new();
            };
            let domain =
                limit.spec.topology_key.as_ref().and_then(|key| node.labels.get(key)).cloned().unwrap_or_default();
            limit.value().status.holders.iter().filter(|one| one.domain == domain).map(|one| &one.node).collect()
        }
        _ => Vec::new(),
    };
    names.sort();
    names.dedup();
    names.into_iter().filter(|name| *name != node.name()).cloned().collect()
}
