//! Takes, keeps or closes the node's ticket.

use k8s_openapi::jiff::Timestamp;

use crate::{
    api::own::record::Watch,
    changes::{draft::Draft, node_state::NodeState},
    node::facts::ticket::{self, Wish},
    observe::situation::Situation,
    syntax::time::whole_seconds,
};

pub(crate) fn settle(situation: &Situation<'_>, state: &mut NodeState, wish: Wish, draft: &Draft<'_>) {
    let had_started = state.record.open_ticket().is_some_and(|held| held.started);
    state.record.ticket = ticket::next(situation, state, wish, draft);
    if state.record.open_ticket().is_none() && situation.rollout.ledger().is_some() {
        // No run outlives its ticket.
        for package in state.record.packages.values_mut() {
            package.run = None;
        }
        state.record.rejected = None;
        state.record.drain_error = None;
        if had_started {
            state.record.watch = watch(situation);
        }
    }
}

fn watch(situation: &Situation<'_>) -> Option<Watch> {
    let length = Some(situation.cx.settings.health_watch).filter(|length| !length.is_zero())?;
    let until = situation.now().checked_add(length).unwrap_or(Timestamp::MAX);
    Some(Watch { until: whole_seconds(until), ..Watch::default() })
}
