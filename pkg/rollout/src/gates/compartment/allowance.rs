//! A gate's answer.

use crate::api::own::wait::WaitReason;

/// How many more nodes may start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Allowance {
    Any,
    /// At least one.
    UpTo(u32),
    Closed(WaitReason),
}

impl Allowance {
    /// The places that are left, or `reason` if there are none.
    pub fn of(places: u32, reason: WaitReason) -> Self {
        if places > 0 { Self::UpTo(places) } else { Self::Closed(reason) }
    }

    /// What both allow.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (closed @ Self::Closed(_), _) | (_, closed @ Self::Closed(_)) => closed,
            (Self::UpTo(one), Self::UpTo(other)) => Self::UpTo(one.min(other)),
            (Self::Any, either) | (either, Self::Any) => either,
        }
    }

    /// How many of so many nodes may start.
    pub fn cap(&self, nodes: u32) -> u32 {
        match self {
            Self::Any => nodes,
            Self::UpTo(most) => nodes.min(*most),
            Self::Closed(_) => 0,
        }
    }
}
