//! A package that can uninstall itself may be dropped or lowered only once no node has it.

use crate::{
    api::own::wait::{Particulars, Wait, WaitReason},
    observe::rollout::RolloutView,
};

pub(super) fn gate(rollout: &RolloutView<'_>) -> Option<Wait> {
    let (package, _) = rollout.unchecked_removals().next()?;
    Some(WaitReason::RolloutBlocked.with(Particulars::Message(format!("{package} must be uninstalled first"))))
}
