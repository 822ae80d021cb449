//! Nothing is done while the ledger or a package's ConfigMap is in the format of a later release.

use crate::{
    api::own::wait::{Particulars, Wait, WaitReason},
    observe::rollout::RolloutView,
};

pub(super) fn gate(rollout: &RolloutView<'_>) -> Option<Wait> {
    let newer = rollout.newer.as_ref()?;
    Some(WaitReason::NewerFormat.with(Particulars::Message(newer.to_string())))
}
