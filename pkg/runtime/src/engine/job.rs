//! The unit of work that a pass gives turns to.

use std::fmt;

use tokio::time::Instant;

use super::{coalescer::Coalescer, shard::InputObject};
use crate::world::{plan::Steps, trigger::Trigger};

/// What a job is for. It fails and backs off on its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum JobId {
    /// A subject of the world's plan.
    Subject(String),
    /// The runtime's own correction of an object's shard label.
    Chore(InputObject),
}

impl JobId {
    pub fn subject(&self) -> Option<&str> {
        match self {
            Self::Subject(subject) => Some(subject),
            Self::Chore(_) => None,
        }
    }

    /// Has it planned again at `at`.
    pub fn wake_at(&self, coalescer: &mut Coalescer, at: Instant) {
        match self {
            Self::Subject(subject) => coalescer.subject_at(subject, at),
            Self::Chore(_) => coalescer.chores_at(at),
        }
    }

    /// Has it planned again soon.
    pub fn enqueue(&self, coalescer: &mut Coalescer, now: Instant) {
        match self {
            Self::Subject(subject) => coalescer.enqueue(subject, now),
            Self::Chore(_) => coalescer.chores_at(now),
        }
    }

    /// Has it planned again once there is time, since the pass for `trigger` had none.
    pub fn missed_turn(&self, coalescer: &mut Coalescer, trigger: &Trigger, now: Instant) {
        match self {
            Self::Subject(subject) => coalescer.missed_turn(subject, trigger, now),
            Self::Chore(_) => coalescer.chores_at(now),
        }
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Subject(subject) => f.write_str(subject),
            Self::Chore(object) => write!(f, "label {} {}", object.input, object.id),
        }
    }
}

pub(super) struct Job {
    pub id: JobId,
    pub steps: Steps,
}
