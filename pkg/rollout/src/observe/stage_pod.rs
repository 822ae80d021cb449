//! The projection of a stage pod, of a pod that pulls images, or of a Job that the peer left behind.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{batch::v1::JobStatus, core::v1::PodStatus},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
    jiff::Timestamp,
};
use serde::{Deserialize, Serialize};

pub(crate) use super::pod_progress::{ENDED_BY_SHUTDOWN, Progress, REFUSED_IN_SHUTDOWN};
use super::{
    pod_progress::{self, Expected, JobMarks, Reading},
    pull_progress::{self, PullProgress},
};
use crate::api::{
    encode::is_default,
    own::{
        pull::PULL_LABEL,
        record::{Record, Run},
    },
    peer::{
        kind::{either, has_package_labels},
        state::Stage,
    },
};

/// On a pod: the node that it is for, since it is created unbound.
pub(crate) const NODE_ANNOTATION: &str = "shoal.dev/node";
/// On a pod: the run that it belongs to.
pub(crate) const RUN_ANNOTATION: &str = "shoal.dev/run";
/// Where a stage pod mounts the host's root. It is the agent's second argument.
pub(crate) const HOST_ROOT: &str = "/root";
pub(crate) const INTERRUPT_CONTAINER: &str = "interrupt";
/// A reboot kills its own container, so this many restarts are no sign of trouble.
pub(crate) const REBOOT_RESTARTS: u32 = 3;

/// As much of a pod, or of a Job's template, as is decoded.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Pod {
    metadata: ObjectMeta,
    spec: Option<PodSpec>,
    status: Option<PodStatus>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodSpec {
    node_name: Option<String>,
    restart_policy: Option<String>,
    active_deadline_seconds: Option<i64>,
    init_containers: Option<Vec<Container>>,
}

#[derive(Deserialize)]
struct Container {
    args: Option<Vec<String>>,
    env: Option<Vec<Variable>>,
}

#[derive(Deserialize)]
struct Variable {
    name: String,
    value: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Job {
    metadata: ObjectMeta,
    spec: Option<JobSpec>,
    status: Option<JobStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JobSpec {
    suspend: Option<bool>,
    template: Pod,
}

/// The `package` annotation. The order of the fields is the peer's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Purpose {
    pub name: String,
    pub version: String,
    pub skyhook: String,
    pub stage: Stage,
    #[serde(default)]
    pub image: String,
    #[serde(default, rename = "containerSHA", skip_serializing_if = "is_default")]
    pub container_sha: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub invalid: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct StagePod {
    pub name: String,
    pub uid: String,
    pub rollout: String,
    pub purpose: Option<Purpose>,
    /// The ID of its run. The peer's pods have none.
    pub run: Option<String>,
    pub is_job: bool,
    pub bound: bool,
    pub terminating: bool,
    pub created: Timestamp,
    /// The UID of its controller.
    pub owner: Option<String>,
    pub deadline: Option<i64>,
    pub progress: Progress,
    pub restarts: u32,
    /// How its agent was started, for adopting it.
    pub agent: AgentCall,
    /// Set on a pod that only pulls images, which is no stage pod.
    pub pull: Option<Box<PullProgress>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct AgentCall {
    /// The package's directory on the host.
    pub dir: Option<String>,
    /// An interrupt's description, in base64.
    pub payload: Option<String>,
    /// Literal values only; the API server adds defaults to references.
    pub env: BTreeMap<String, String>,
}

impl StagePod {
    pub fn of(pod: &serde_json::Value) -> Self {
        Pod::deserialize(pod).unwrap_or_default().into()
    }

    /// The node that a stage pod or a pull is for; `None` for any other pod. A Job stands for its own pods.
    pub fn pod_key(pod: &Pod) -> Option<String> {
        let meta = &pod.metadata;
        let is_of_job = meta.owner_references.iter().flatten().any(|owner| owner.kind == "Job");
        let is_ours = has_package_labels(&meta.labels) || pulls_for(meta).is_some();
        if !is_ours || is_of_job {
            return None;
        }
        let bound_to = pod.spec.as_ref().and_then(PodSpec::node);
        bound_to.or_else(|| meta.annotations.as_ref()?.get(NODE_ANNOTATION)).cloned()
    }

    pub fn job_key(job: &Job) -> Option<String> {
        let template = &job.spec.as_ref()?.template;
        either(&job.metadata.labels, "name").or_else(|| either(&template.metadata.labels, "name"))?;
        template.spec.as_ref()?.node_name.clone()
    }

    /// It is doing something on the host, or still may.
    pub fn is_live(&self) -> bool {
        matches!(self.progress, Progress::Starting | Progress::Running | Progress::Stuck(_) | Progress::Failing(_))
    }

    /// It is on its node, and nothing has gone wrong.
    pub fn is_healthy(&self) -> bool {
        self.bound && !self.terminating && matches!(self.progress, Progress::Starting | Progress::Running)
    }

    /// It is doing the reboot of `run`, so a failed container is to be expected.
    pub fn is_rebooting(&self, run: &Run) -> bool {
        run.is_reboot() && self.bound && self.is_live() && !self.terminating && self.restarts < REBOOT_RESTARTS
    }

    pub fn is_for(&self, package: &str) -> bool {
        self.purpose.as_ref().is_some_and(|purpose| purpose.name == package)
    }

    pub fn is_interrupt(&self) -> bool {
        self.purpose.as_ref().is_some_and(|purpose| purpose.stage.is_interrupt())
    }

    /// Whether it is the pod of this run's present attempt.
    pub fn belongs_to(&self, package: &str, run: &Run) -> bool {
        let Some(purpose) = self.purpose.as_ref().filter(|purpose| !purpose.invalid) else { return false };
        let does_the_stage = purpose.name == package && purpose.version == run.version && purpose.stage == run.stage;
        let has_the_id = self.run.as_ref() == Some(&run.id) || self.uid == run.id;
        does_the_stage && has_the_id
    }

    /// The run that claims it. A pod that none claims is stale.
    pub fn run_in<'r>(&self, record: &'r Record) -> Option<&'r Run> {
        let package = &self.purpose.as_ref()?.name;
        record.run(package).filter(|run| self.belongs_to(package, run))
    }

    /// Without its progress. `template` is a Job's pod template.
    fn new(meta: &ObjectMeta, template: Option<&ObjectMeta>, spec: &PodSpec) -> Self {
        let rollout = either(&meta.labels, "name").or_else(|| either(&template?.labels, "name"));
        let purpose = either(&meta.annotations, "package").or_else(|| either(&template?.annotations, "package"));
        Self {
            name: meta.name.clone().unwrap_or_default(),
            uid: meta.uid.clone().unwrap_or_default(),
            rollout: rollout.cloned().unwrap_or_default(),
            purpose: purpose.and_then(|text| serde_json::from_str(text).ok()),
            run: meta.annotations.as_ref().and_then(|all| all.get(RUN_ANNOTATION)).cloned(),
            is_job: template.is_some(),
            bound: spec.node().is_some(),
            terminating: meta.deletion_timestamp.is_some(),
            created: meta.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default(),
            owner: meta.owner_references.iter().flatten().next().map(|owner| owner.uid.clone()),
            deadline: spec.active_deadline_seconds,
            agent: spec.init_containers.iter().flatten().find_map(Container::agent_call).unwrap_or_default(),
            ..Self::default()
        }
    }
}

/// The first init container of a stage that is no interrupt. It copies the package to the host.
pub(crate) fn copy_container(package: &str) -> String {
    format!("{package}-init")
}

/// The last init container of a stage that is no interrupt.
pub(crate) fn check_container(package: &str, stage: Stage) -> String {
    format!("{package}-{stage}check")
}

fn pulls_for(meta: &ObjectMeta) -> Option<&String> {
    meta.labels.as_ref()?.get(PULL_LABEL)
}

impl PodSpec {
    fn node(&self) -> Option<&String> {
        self.node_name.as_ref().filter(|name| !name.is_empty())
    }
}

impl Container {
    fn agent_call(&self) -> Option<AgentCall> {
        let [_mode, root, rest @ ..] = self.args.as_deref()? else { return None };
        let env = self.env.iter().flatten().map(|one| (one.name.clone(), one.value.clone().unwrap_or_default()));
        (root == HOST_ROOT).then(|| AgentCall {
            dir: rest.first().cloned(),
            payload: rest.get(1).cloned(),
            env: env.collect(),
        })
    }
}

impl From<Pod> for StagePod {
    fn from(pod: Pod) -> Self {
        let spec = pod.spec.unwrap_or_default();
        let stage_pod = Self::new(&pod.metadata, None, &spec);
        if let Some(rollout) = pulls_for(&pod.metadata) {
            let pull = pull_progress::of_pod(&pod.status.unwrap_or_default());
            return Self { rollout: rollout.clone(), pull: Some(pull.into()), ..stage_pod };
        }
        // By name, since an admission webhook may have added init containers of its own.
        let last_container = &match &stage_pod.purpose {
            Some(purpose) if !purpose.stage.is_interrupt() => check_container(&purpose.name, purpose.stage),
            Some(_) | None => INTERRUPT_CONTAINER.into(),
        };
        let expected = Expected { last_container, restartable: spec.restart_policy.as_deref() != Some("Never") };
        let Reading { progress, restarts } = pod_progress::of_pod(&pod.status.unwrap_or_default(), &expected);
        Self { progress, restarts, ..stage_pod }
    }
}

impl From<Job> for StagePod {
    fn from(job: Job) -> Self {
        let spec = job.spec.unwrap_or_default();
        let marks = JobMarks {
            suspended: spec.suspend == Some(true),
            recorded: either(&job.metadata.annotations, "state-recorded").is_some_and(|value| value == "true"),
        };
        let Reading { progress, restarts } = pod_progress::of_job(&job.status.unwrap_or_default(), &marks);
        let stage_pod =
            Self::new(&job.metadata, Some(&spec.template.metadata), &spec.template.spec.unwrap_or_default());
        Self { progress, restarts, ..stage_pod }
    }
}
