//! The `pause` annotation stops a rollout, and the rollouts after it.

use crate::{
    api::own::wait::{Wait, WaitReason},
    observe::rollout::RolloutView,
};

pub(super) fn gate(rollout: &RolloutView<'_>) -> Option<Wait> {
    rollout.intent.paused.then(|| WaitReason::Paused.into())
}
