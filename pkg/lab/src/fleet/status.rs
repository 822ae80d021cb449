//! The statuses that the simulated kubelet reports for pods.

use k8s_openapi::api::core::v1::{
    ContainerState, ContainerStateRunning, ContainerStateTerminated, ContainerStateWaiting, ContainerStatus,
    PodCondition, PodStatus,
};
use serde_json::Value;

use super::pods::init_containers;
use crate::api::text;

/// How far a package pod's stage is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    Running,
    /// It has failed, and will be restarted.
    BackingOff,
    /// It has failed, and will not be.
    Failed,
    Succeeded,
}

pub(super) fn of_workload() -> PodStatus {
    let ready = PodCondition { type_: "Ready".into(), status: "True".into(), ..PodCondition::default() };
    PodStatus { phase: Some("Running".into()), conditions: Some(vec![ready]), ..PodStatus::default() }
}

/// One init container does the stage's work. Those before it are done, and those after it wait.
pub(super) fn of_stage(pod: &Value, progress: Progress, restarts: i32) -> PodStatus {
    let containers = init_containers(pod);
    // A stage's first container only copies the package. An interrupt has no such one.
    let worker = if containers.len() > 1 { 1 } else { 0 };

    let statuses = containers.iter().enumerate().map(|(index, container)| {
        let status = if index < worker {
            in_progress(Progress::Succeeded, restarts)
        } else if index == worker || progress == Progress::Succeeded {
            in_progress(progress, restarts)
        } else {
            ContainerStatus { state: Some(waiting("PodInitializing")), ..ContainerStatus::default() }
        };
        ContainerStatus { name: text(&container["name"]).into(), image: text(&container["image"]).into(), ..status }
    });
    let phase = match progress {
        Progress::Running | Progress::BackingOff => "Pending",
        Progress::Failed => "Failed",
        // Its pause container runs on.
        Progress::Succeeded => "Running",
    };
    PodStatus { phase: Some(phase.into()), init_container_statuses: Some(statuses.collect()), ..PodStatus::default() }
}

fn in_progress(progress: Progress, restarts: i32) -> ContainerStatus {
    let state = match progress {
        Progress::Running => ContainerState { running: Some(ContainerStateRunning::default()), ..Default::default() },
        Progress::BackingOff => waiting("CrashLoopBackOff"),
        Progress::Failed => failed(),
        Progress::Succeeded => terminated(0, "Completed", None),
    };
    ContainerStatus {
        state: Some(state),
        last_state: (progress == Progress::BackingOff).then(failed),
        ready: progress == Progress::Succeeded,
        restart_count: restarts,
        ..ContainerStatus::default()
    }
}

fn waiting(reason: &str) -> ContainerState {
    let waiting = ContainerStateWaiting { reason: Some(reason.into()), message: None };
    ContainerState { waiting: Some(waiting), ..ContainerState::default() }
}

fn failed() -> ContainerState {
    terminated(7, "Error", Some("the step failed, as scripted"))
}

fn terminated(exit_code: i32, reason: &str, message: Option<&str>) -> ContainerState {
    let terminated = ContainerStateTerminated {
        exit_code,
        reason: Some(reason.into()),
        message: message.map(Into::into),
        ..ContainerStateTerminated::default()
    };
    ContainerState { terminated: Some(terminated), ..ContainerState::default() }
}
