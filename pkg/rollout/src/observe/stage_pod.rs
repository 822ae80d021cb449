//! The projection of a package pod, or of a Job that the peer left behind.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        batch::v1::JobStatus,
        core::v1::{ContainerStatus, PodStatus},
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
    jiff::Timestamp,
};
use serde::{Deserialize, Serialize};

use crate::api::{
    encode::is_default,
    own::record::Failed,
    peer::{kind::either, state::Stage},
};

/// On a pod: the node that it is for, since it is created unbound.
pub(crate) const NODE_ANNOTATION: &str = "shoal.dev/node";
/// On a pod: the run that it belongs to.
pub(crate) const RUN_ANNOTATION: &str = "shoal.dev/run";
/// How much of a failed container's output is kept on the Node.
const OUTPUT_BYTES: usize = 512;
const PULL_FAILURES: [&str; 5] =
    ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError"];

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

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    /// No container has started, or the next is about to.
    Starting,
    Running,
    /// A container cannot be started.
    Stuck(Failed),
    /// A container failed, and the kubelet will restart it.
    Failing(Failed),
    /// It failed, and nothing will restart it.
    Dead(Failed),
    /// It was evicted or rejected, through no fault of the package.
    Lost(Failed),
    Succeeded,
    /// A Job that is suspended, or whose result the peer has recorded.
    Void,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StagePod {
    pub rollout: String,
    pub purpose: Option<Purpose>,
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
    pub launch: Launch,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Launch {
    pub args: Vec<String>,
    /// Literal values only; the API server adds defaults to references.
    pub env: BTreeMap<String, String>,
}

impl StagePod {
    pub fn of(pod: &serde_json::Value) -> Self {
        Pod::deserialize(pod).unwrap_or_default().into()
    }

    pub fn pod_key(pod: &Pod) -> Option<String> {
        let meta = &pod.metadata;
        either(&meta.labels, "name").and(either(&meta.labels, "package"))?;
        if meta.owner_references.iter().flatten().any(|owner| owner.kind == "Job") {
            return None;
        }
        let bound = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref()).filter(|name| !name.is_empty());
        bound.or_else(|| meta.annotations.as_ref()?.get(NODE_ANNOTATION)).cloned()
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

    pub fn is_for(&self, package: &str) -> bool {
        self.purpose.as_ref().is_some_and(|purpose| purpose.name == package)
    }

    pub fn is_interrupt(&self) -> bool {
        self.purpose.as_ref().is_some_and(|purpose| purpose.stage.is_interrupt())
    }

    fn new(meta: &ObjectMeta, template: Option<&ObjectMeta>, spec: &PodSpec) -> Self {
        let find = |of: fn(&ObjectMeta) -> &Option<BTreeMap<String, String>>, suffix| {
            either(of(meta), suffix).or_else(|| either(of(template?), suffix))
        };
        let agent = spec
            .init_containers
            .iter()
            .flatten()
            .find(|one| one.args.iter().flatten().nth(1).is_some_and(|a| a == "/root"));
        let env = agent.into_iter().flat_map(|agent| agent.env.iter().flatten());
        Self {
            rollout: find(|meta| &meta.labels, "name").cloned().unwrap_or_default(),
            purpose: find(|meta| &meta.annotations, "package").and_then(|text| serde_json::from_str(text).ok()),
            run: meta.annotations.as_ref().and_then(|all| all.get(RUN_ANNOTATION)).cloned(),
            is_job: template.is_some(),
            bound: spec.node_name.as_ref().is_some_and(|name| !name.is_empty()),
            terminating: meta.deletion_timestamp.is_some(),
            created: meta.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default(),
            owner: meta.owner_references.iter().flatten().next().map(|owner| owner.uid.clone()),
            deadline: spec.active_deadline_seconds,
            progress: Progress::Starting,
            restarts: 0,
            launch: Launch {
                args: agent.and_then(|agent| agent.args.clone()).unwrap_or_default(),
                env: env.map(|var| (var.name.clone(), var.value.clone().unwrap_or_default())).collect(),
            },
        }
    }
}

impl From<Pod> for StagePod {
    fn from(pod: Pod) -> Self {
        let spec = pod.spec.unwrap_or_default();
        let work = Self::new(&pod.metadata, None, &spec);
        // By name, since an admission webhook may have added init containers of its own.
        let last = match &work.purpose {
            Some(purpose) if !purpose.stage.is_interrupt() => format!("{}-{}check", purpose.name, purpose.stage),
            Some(_) | None => "interrupt".into(),
        };
        let restartable = spec.restart_policy.as_deref() != Some("Never");
        let (progress, restarts) = progress(&pod.status.unwrap_or_default(), &last, restartable);
        Self { progress, restarts, ..work }
    }
}

fn progress(status: &PodStatus, last: &str, restartable: bool) -> (Progress, u32) {
    let containers = status.init_container_statuses.as_deref().unwrap_or_default();
    let restarts = |container: &ContainerStatus| container.restart_count.max(0).unsigned_abs();
    let exit_code = |container: &ContainerStatus| Some(container.state.as_ref()?.terminated.as_ref()?.exit_code);
    let waiting = |container: &ContainerStatus| container.state.as_ref()?.waiting.clone();
    let waits_in =
        |container, reasons: &[&str]| waiting(container).and_then(|w| w.reason).is_some_and(|r| reasons.contains(&&*r));
    let failed = containers
        .iter()
        .find(|one| exit_code(one).is_some_and(|code| code != 0) || waits_in(one, &["CrashLoopBackOff"]));
    let ended = status.phase.as_deref() == Some("Failed");
    let disrupted =
        status.conditions.iter().flatten().any(|one| one.type_ == "DisruptionTarget" && one.status == "True");

    if let Some(done) = containers.iter().find(|one| one.name == last && exit_code(one) == Some(0) && failed.is_none())
    {
        return (Progress::Succeeded, restarts(done));
    }
    let whole_pod = || Failed {
        reason: status.reason.clone().unwrap_or_else(|| "Failed".into()),
        output: tail(status.message.as_deref()),
        ..Failed::default()
    };
    let progress = match (failed, status.reason.as_deref()) {
        (_, Some("DeadlineExceeded")) if ended => Progress::Dead(whole_pod()),
        (_, reason) if ended && (disrupted || reason == Some("Evicted")) => Progress::Lost(whole_pod()),
        (Some(container), _) if ended || !restartable => Progress::Dead(failure(container)),
        (Some(container), _) => Progress::Failing(failure(container)),
        (None, _) if ended => Progress::Lost(whole_pod()),
        (None, _) => match containers.iter().find(|one| waits_in(one, &PULL_FAILURES)) {
            Some(container) => {
                let waiting = waiting(container).unwrap_or_default();
                let (reason, output) = (waiting.reason.unwrap_or_default(), tail(waiting.message.as_deref()));
                Progress::Stuck(Failed { container: container.name.clone(), exit_code: None, reason, output })
            }
            None if containers.iter().any(|one| one.state.as_ref().is_some_and(|s| s.running.is_some())) => {
                Progress::Running
            }
            None => Progress::Starting,
        },
    };
    (progress, failed.map_or(0, restarts))
}

fn failure(container: &ContainerStatus) -> Failed {
    let ended =
        [&container.state, &container.last_state].into_iter().find_map(|state| state.as_ref()?.terminated.as_ref());
    Failed {
        container: container.name.clone(),
        exit_code: ended.map(|ended| ended.exit_code),
        reason: ended.and_then(|ended| ended.reason.clone()).unwrap_or_else(|| "Error".into()),
        output: tail(ended.and_then(|ended| ended.message.as_deref())),
    }
}

fn tail(text: Option<&str>) -> String {
    let text = text.unwrap_or_default().trim_end();
    text[text.ceil_char_boundary(text.len().saturating_sub(OUTPUT_BYTES))..].into()
}

impl From<Job> for StagePod {
    fn from(job: Job) -> Self {
        let (spec, status) = (job.spec.unwrap_or_default(), job.status.unwrap_or_default());
        let template = spec.template.metadata;
        let work = Self::new(&job.metadata, Some(&template), &spec.template.spec.unwrap_or_default());
        let ended =
            |kind: &str| status.conditions.iter().flatten().find(|one| one.type_ == kind && one.status == "True");
        let recorded = either(&job.metadata.annotations, "state-recorded").is_some_and(|value| value == "true");
        let progress = match (ended("Complete"), ended("Failed")) {
            (Some(_), _) | (_, Some(_)) if recorded => Progress::Void,
            (Some(_), _) => Progress::Succeeded,
            (None, Some(failed)) => Progress::Dead(Failed {
                reason: failed.reason.clone().unwrap_or_else(|| "Failed".into()),
                output: tail(failed.message.as_deref()),
                ..Failed::default()
            }),
            (None, None) if spec.suspend == Some(true) => Progress::Void,
            (None, None) => Progress::Running,
        };
        Self { progress, restarts: status.failed.unwrap_or(0).max(0).unsigned_abs(), ..work }
    }
}
