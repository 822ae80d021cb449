//! May any node of this rollout start, or go on?

mod disable;
mod format;
mod pause;
mod removal;
mod spec;
mod successor;

use crate::{api::own::wait::Wait, observe::rollout::RolloutView};

type Gate = fn(&RolloutView<'_>) -> Option<Wait>;

/// The first that is closed gives the reason.
const GATES: &[Gate] = &[pause::gate, disable::gate, format::gate, spec::gate, removal::gate, successor::gate];

/// Why the rollout's nodes must wait, if they must.
pub(crate) fn closed(rollout: &RolloutView<'_>) -> Option<Wait> {
    GATES.iter().find_map(|gate| gate(rollout))
}

pub(crate) fn are_open(rollout: &RolloutView<'_>) -> bool {
    closed(rollout).is_none()
}
