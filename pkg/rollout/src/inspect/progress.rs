//! How far each rollout has got, from its status and the shards' reports. No Node is read.

use k8s_openapi::jiff::Timestamp;
use kube::{Client, api::ListParams};
use serde::Serialize;
use serde_json::Value;

use super::{Error, Target, name_of, snapshot::list};
use crate::{
    api::{
        decode::RawObject,
        own::{
            ledger::OWNER_LABEL,
            report::{self, Report},
            sealed::Sealed,
        },
        peer::{kind::Kind, state::Status, status::Condition},
    },
    coordinator::totals::Totals,
    observe::rollout_object::{RolloutObject, SUPERSEDED},
};

/// Conditions that are true of a healthy rollout too.
const ROUTINE: [&str; 3] = ["Ready", "ApplyPackage", "NodeDetailOmitted"];

/// One rollout's progress.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Progress {
    /// Its name.
    pub name: String,
    /// Its kind.
    pub kind: Kind,
    /// Its status, or `pending` while that describes an earlier spec.
    pub status: String,
    /// Every selected node has finished the present spec.
    pub finished: bool,
    /// Why it will not go on until someone acts: it has halted, or its spec is refused.
    pub stopped: Option<String>,
    /// Selected nodes.
    pub nodes: u32,
    /// Of those, the complete ones.
    pub complete: u32,
    /// Nodes that count against the budget.
    pub at_work: u32,
    /// Nodes that are failing.
    pub erroring: u32,
    /// Its compartments. Without a policy there is one, `__default__`.
    pub compartments: Vec<Compartment>,
    /// Unfinished nodes by what they wait for, the largest group first.
    pub unfinished: Vec<Group>,
    /// Its conditions that need attention.
    pub notices: Vec<Notice>,
}

/// One compartment of a [`Progress`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Compartment {
    /// Its name.
    pub name: String,
    /// Its nodes.
    pub nodes: u32,
    /// Of those, the complete ones.
    pub complete: u32,
    /// The most that may be at work at once.
    pub budget: u32,
    /// The number of its present batch.
    pub batch: Option<u32>,
    /// Too many of its batches have failed.
    pub halted: bool,
}

/// Nodes that have something in common.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// What that is.
    pub reason: String,
    /// How many they are.
    pub count: u32,
    /// Up to ten of them.
    pub nodes: Vec<String>,
}

/// Something about a rollout that needs attention.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Notice {
    /// The type of its condition, or a word like one.
    pub kind: String,
    /// What is the matter.
    pub message: String,
    /// Since when.
    pub since: Option<Timestamp>,
}

impl Notice {
    pub(super) fn new(kind: &str, message: impl Into<String>) -> Self {
        Self { kind: kind.into(), message: message.into(), since: None }
    }

    /// Nothing runs until some object is edited.
    pub(super) fn blocks(&self) -> bool {
        ["SpecRejected", "DependencyGraphInvalid", "DeploymentPolicyNotFound", "Superseded"]
            .contains(&self.kind.as_str())
    }
}

/// The progress of one rollout, or of all in the order in which they work on a node.
/// `namespace` is shoal's.
pub async fn progress(client: &Client, namespace: &str, target: Option<&Target>) -> Result<Vec<Progress>, Error> {
    let (mut objects, mut params) = (Vec::new(), ListParams::default());
    if let Some(target) = target {
        let (kind, object) = target.find(client).await?;
        params = params.labels(&format!("{OWNER_LABEL}={}", crate::inspect::text(&object["metadata"]["uid"])));
        objects.push((kind, object));
    } else {
        for kind in Kind::ALL.into_iter().rev() {
            let mut listed = list(client, &kind.resource(), None, ListParams::default()).await?;
            listed.retain(|one| objects.iter().all(|(_, newer)| name_of(newer) != name_of(one)));
            objects.extend(listed.into_iter().map(|object| (kind, object)));
        }
    }
    objects.sort_by_key(|(_, one)| (one["spec"]["priority"].as_i64().unwrap_or(200), name_of(one).to_owned()));
    let reports = open(list(client, &report::resource(), Some(namespace), params).await?);
    Ok(objects.into_iter().filter_map(|(kind, object)| Progress::new(kind, object, &reports)).collect())
}

pub(super) fn open(reports: Vec<Value>) -> Vec<Sealed<Report>> {
    reports.into_iter().filter_map(|one| serde_json::from_value(one).ok()).map(Sealed::open).collect()
}

impl Progress {
    pub(super) fn new(kind: Kind, object: Value, reports: &[Sealed<Report>]) -> Option<Self> {
        let name = name_of(&object).to_owned();
        let RolloutObject { intent, status, .. } =
            RolloutObject::new(kind, serde_json::from_value::<RawObject>(object).ok()?);
        let status = status.unwrap_or_default();
        let own = reports.iter().filter(|one| one.owner == intent.uid).filter_map(|one| one.content.as_ref());
        // After a reshard, reports of the old count linger for a moment. Shard 0 exists under both.
        let shards = own.clone().min_by_key(|one| one.shard).map(|one| one.basis.shards);
        let totals = Totals::new(
            own.filter(|one| one.basis.generation == intent.generation && Some(one.basis.shards) == shards).collect(),
        );

        let current = |condition: &&Condition| condition.observed_generation == intent.generation;
        let raised = status.conditions.iter().filter(current).filter(|one| one.status == "True");
        let raised = raised.filter(|one| !ROUTINE.contains(&one.kind.as_str()) && !one.kind.contains('/'));
        let notice =
            |one: &Condition| Notice { since: Some(one.last_transition_time), ..Notice::new(&one.kind, &one.message) };
        let mut notices: Vec<_> = raised.map(notice).collect();
        if intent.superseded {
            notices = vec![Notice::new(
                "Superseded",
                format!("It does nothing until its {SUPERSEDED} annotation is removed"),
            )];
        }
        // A policy may be applied a moment after its rollout.
        let is_fresh =
            |one: &Notice| one.since.is_some_and(|since| Timestamp::now().duration_since(since).as_secs() < 15);
        let stops = |one: &&Notice| {
            one.kind == "Stopped" || one.blocks() && !(one.kind == "DeploymentPolicyNotFound" && is_fresh(one))
        };
        let stopped = notices.iter().find(stops).map(|one| one.message.clone());
        let silent = shards.map_or(1, |shards| usize::from(shards).saturating_sub(totals.reports.len()));
        if silent > 0 && intent.problem.is_none() && !intent.superseded {
            let who = shards.map_or("No shard has".into(), |shards| format!("{silent} of {shards} shards have not"));
            let message =
                format!("{who} reported on this spec, so nodes may be missing. If that lasts, see `shoal shards`");
            notices.push(Notice::new("ReportsMissing", message));
        }
        notices.extend(
            intent.deleted.map(|at| Notice { since: Some(at), ..Notice::new("Deleting", "It is being deleted") }),
        );

        let compartments = status.compartment_statuses.iter().map(|(name, one)| Compartment {
            name: name.clone(),
            nodes: one.matched,
            complete: one.completed,
            budget: one.ceiling,
            batch: one.batch_state.map(|state| state.current_batch),
            halted: one.batch_state.is_some_and(|state| state.should_stop),
        });
        let groups = totals.reasons.iter().map(|(reason, tally)| Group {
            reason: reason.sentence(),
            count: tally.count,
            nodes: tally.names.clone(),
        });
        let mut unfinished: Vec<_> = groups.collect();
        unfinished.sort_by_key(|group| std::cmp::Reverse(group.count));
        let ready = status.condition("Ready").filter(current);
        Some(Self {
            name,
            kind,
            status: if ready.is_some() { status.status.clone() } else { "pending".into() },
            finished: ready.is_some_and(|ready| ready.status == "True")
                && intent.deleted.is_none()
                && !intent.superseded,
            stopped,
            nodes: totals.all.members,
            complete: totals.all.complete,
            at_work: totals.all.active,
            erroring: totals.with_status(Status::Erroring),
            compartments: compartments.collect(),
            unfinished,
            notices,
        })
    }
}
