//! What a node is doing or waiting for, in words for people.

use std::fmt;

use k8s_openapi::jiff::Timestamp;

use super::{drain::Blocker, record::Failed};
use crate::api::state::Stage;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Wait {
    /// The rollout as a whole cannot go on.
    Rollout(String),
    Paused,
    Disabled,
    Halted,
    Earlier(String),
    Budget,
    Ignored,
    Taint(String),
    Unreadable(&'static str),
    Dependency {
        package: String,
        needs: String,
    },
    Limit(String),
    Cordon,
    ProtectedPods(Vec<String>),
    Drain {
        pods: Vec<String>,
        since: Option<Timestamp>,
    },
    DrainBlocked {
        blockers: Vec<Blocker>,
        since: Option<Timestamp>,
    },
    DrainTimeout {
        since: Timestamp,
    },
    ConfigMap(String),
    OtherPods(Vec<String>),
    Running {
        package: String,
        stage: Stage,
        since: Option<Timestamp>,
    },
    Failed {
        package: String,
        stage: Stage,
        failure: Failed,
        spent: bool,
        since: Option<Timestamp>,
    },
    Rejected(String),
}

impl Wait {
    /// When it began, where the Node records that.
    pub fn since(&self) -> Option<Timestamp> {
        match self {
            Self::Drain { since, .. }
            | Self::DrainBlocked { since, .. }
            | Self::Running { since, .. }
            | Self::Failed { since, .. } => *since,
            Self::DrainTimeout { since } => Some(*since),
            _ => None,
        }
    }

    /// Without the details that differ from node to node, so that nodes can be grouped by it.
    pub fn group(&self) -> String {
        match self {
            Self::Rollout(_) => "the rollout is blocked".into(),
            Self::Paused => "paused".into(),
            Self::Disabled => "disabled".into(),
            Self::Halted => "halted after failed batches".into(),
            Self::Earlier(rollout) => format!("waiting for earlier rollout {rollout}"),
            Self::Budget => "waiting for the budget".into(),
            Self::Ignored => "has the ignore label".into(),
            Self::Taint(key) => format!("taint {key} is not tolerated"),
            Self::Unreadable(why) => (*why).into(),
            Self::Dependency { package, needs } => format!("{package} needs {needs}, which is being uninstalled"),
            Self::Limit(limit) => format!("waiting for DisruptionLimit {limit}"),
            Self::Cordon => "cordoning".into(),
            Self::ProtectedPods(_) => "waiting for pods that match podNonInterruptLabels".into(),
            Self::Drain { .. } => "draining".into(),
            Self::DrainBlocked { blockers, .. } => {
                format!("drain blocked: {}", blockers.first().map_or("unknown", |blocker| blocker.reason.as_str()))
            }
            Self::DrainTimeout { .. } => "drain timed out".into(),
            Self::ConfigMap(name) => format!("waiting for ConfigMap {name}"),
            Self::OtherPods(_) => "waiting for other package pods to end".into(),
            Self::Running { package, stage, .. } => format!("running {package} {stage}"),
            Self::Failed { package, stage, spent: false, .. } => format!("{package} {stage} is failing"),
            Self::Failed { package, stage, spent: true, .. } => format!("{package} {stage} is out of attempts"),
            Self::Rejected(_) => "the API server refuses its pod".into(),
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.group())?;
        match self {
            Self::Rollout(why) | Self::Rejected(why) => write!(f, ": {why}"),
            Self::ProtectedPods(pods) | Self::OtherPods(pods) | Self::Drain { pods, .. } if !pods.is_empty() => {
                write!(f, ": {}", pods.join(", "))
            }
            Self::DrainBlocked { blockers, .. } => blockers.iter().try_for_each(|blocker| {
                write!(f, "; pod {}/{}", blocker.namespace, blocker.name)?;
                blocker.detail.iter().try_for_each(|detail| write!(f, " ({detail})"))
            }),
            Self::Failed { failure: Failed { container, exit_code, reason, .. }, .. } => {
                match (container.as_str(), exit_code) {
                    ("", _) => write!(f, ": {reason}"),
                    (_, Some(code)) => write!(f, ": container {container} exited with code {code} ({reason})"),
                    (_, None) => write!(f, ": container {container}: {reason}"),
                }
            }
            _ => Ok(()),
        }
    }
}
