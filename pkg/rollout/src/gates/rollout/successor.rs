//! A deleted Skyhook uninstalls nothing while a NodeWright of its name may still take over.

use crate::{
    api::own::wait::{Wait, WaitReason},
    observe::rollout::RolloutView,
};

pub(super) fn gate(rollout: &RolloutView<'_>) -> Option<Wait> {
    rollout.awaits_successor.map(|_| WaitReason::Successor.into())
}
