//! What a node is doing or waiting for, in words for people.

use std::fmt;

use k8s_openapi::jiff::Timestamp;

use super::drain::Blocker;
use crate::api::{own::record::Failed, peer::state::Stage};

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

    pub fn group(&self) -> String {
        self.reason().to_string()
    }

    pub fn reason(&self) -> crate::api::own::wait::WaitReason {
        use crate::api::own::wait::WaitReason as R;
        match self.clone() {
            Self::Rollout(_) => R::RolloutBlocked,
            Self::Paused => R::Paused,
            Self::Disabled => R::Disabled,
            Self::Halted => R::Halted,
            Self::Earlier(rollout) => R::EarlierRollout { rollout },
            Self::Budget => R::Budget,
            Self::Ignored => R::Ignored,
            Self::Taint(key) => R::Taint { key },
            Self::Unreadable(why) => [R::MalformedState, R::ConflictingStates, R::PreflightState]
                .into_iter()
                .find(|one| one.to_string() == why)
                .unwrap_or(R::UndecodablePod),
            Self::Dependency { package, needs } => R::Dependency { package, needs },
            Self::Limit(limit) => R::DisruptionLimit { limit },
            Self::Cordon => R::Cordoning,
            Self::ProtectedPods(_) => R::ProtectedPods,
            Self::Drain { .. } => R::Draining,
            Self::DrainBlocked { blockers, .. } => {
                blockers.first().map_or(R::Draining, |one| R::DrainBlocked { cause: one.reason })
            }
            Self::DrainTimeout { .. } => R::DrainTimedOut,
            Self::ConfigMap(name) => R::ConfigMap { name },
            Self::OtherPods(_) => R::OtherPods,
            Self::Running { package, stage, .. } => R::Running { package, stage },
            Self::Failed { package, stage, spent: false, .. } => R::Failing { package, stage },
            Self::Failed { package, stage, spent: true, .. } => R::OutOfAttempts { package, stage },
            Self::Rejected(_) => R::PodRejected,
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
