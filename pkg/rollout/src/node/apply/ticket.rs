//! Takes, keeps or closes the node's ticket.

use crate::{
    changes::{draft::Draft, node_state::NodeState},
    node::facts::ticket::{self, Wish},
    observe::situation::Situation,
};

pub(crate) fn settle(situation: &Situation<'_>, state: &mut NodeState, wish: Wish, draft: &Draft<'_>) {
    state.record.ticket = ticket::next(situation, state, wish, draft);
    if state.record.open_ticket().is_none() && situation.rollout.ledger().is_some() {
        // No run outlives its ticket.
        for package in state.record.packages.values_mut() {
            package.run = None;
        }
        state.record.rejected = None;
        state.record.drain_error = None;
    }
}
