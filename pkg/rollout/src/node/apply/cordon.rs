//! The cordon. Several rollouts may hold it, and only one that shoal placed is lifted.

use crate::{
    api::peer::{kind::Kind, node_keys::KEPT_CORDON},
    changes::{draft::Draft, node_state::NodeState},
    node::facts::ticket::holds_cordon,
    observe::situation::Situation,
};

pub(super) fn hold(situation: &Situation<'_>, state: &mut NodeState, draft: &mut Draft<'_>) {
    let is_shoals =
        state.record.cordon || draft.released_cordon || draft.edit.has_cordon_holder() || draft.edit.has_kept_cordon();
    // Someone else's cordon is worked under, and left in place.
    if situation.node.unschedulable && !is_shoals {
        return;
    }
    draft.edit.unschedulable = true;
    draft.edit.annotate(&situation.rollout.keys.cordon, Some("true"));
    state.record.cordon = true;
}

pub(crate) fn release(situation: &Situation<'_>, state: &mut NodeState, draft: &mut Draft<'_>) {
    let is_fit_for_work = !situation.has_live_pod() && situation.node.down_since.is_none();
    if is_fit_for_work && holds_cordon(situation, state, draft) {
        state.record.cordon = false;
        draft.edit.drop_cordon_holder(situation.rollout.name);
        draft.released_cordon = true;
    }
}

/// After all turns: lifts the cordon if its last holder has let go, unless it was asked to stay for good.
pub(crate) fn lift_if_unheld(draft: &mut Draft<'_>) {
    let is_kept = draft.edit.has_kept_cordon();
    if draft.released_cordon && !is_kept && !draft.edit.has_cordon_holder() {
        draft.edit.unschedulable = false;
    }
    // Someone has lifted a cordon that was to stay, which ends that request.
    if is_kept && !draft.edit.unschedulable {
        for kind in Kind::ALL {
            draft.edit.annotate(&kind.key(KEPT_CORDON), None);
        }
    }
}
