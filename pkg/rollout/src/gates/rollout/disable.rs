//! The `disable` annotation stops a rollout, and lets the rollouts after it pass.

use crate::{
    api::own::wait::{Wait, WaitReason},
    observe::rollout::RolloutView,
};

pub(super) fn gate(rollout: &RolloutView<'_>) -> Option<Wait> {
    rollout.intent.disabled.then(|| WaitReason::Disabled.into())
}
