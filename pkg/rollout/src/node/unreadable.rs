//! A turn on a node whose state cannot be read. That state is neither acted on nor overwritten.

use super::{
    apply::{cordon, pods, ticket},
    facts::ticket::Wish,
    leftovers, show,
    summary::{Claim, Summary},
};
use crate::{
    api::{
        own::{report::Flag, wait::WaitReason},
        peer::state::{Status, Unreadable},
    },
    changes::{
        draft::Draft,
        node_state::{DrainState, NodeState},
    },
    handover::prefix::Refusal,
    observe::situation::Situation,
    runner::requests,
};

/// Only the ticket moves, unless the rollout is through with the node.
pub(super) fn entries<'a>(
    situation: &Situation<'a>,
    mut summary: Summary<'a>,
    refusal: Refusal,
    draft: &mut Draft<'a>,
) -> Summary<'a> {
    let rollout = situation.rollout;
    let mut state = NodeState { record: situation.stored.cloned().unwrap_or_default(), ..NodeState::default() };
    let may_owe_uninstall = rollout.spec.packages.values().any(|package| package.uninstall.enabled);
    let is_through_with_node = !situation.selected || (rollout.deleting && !may_owe_uninstall);
    if is_through_with_node {
        state.record.packages.clear();
        summary.flags.extend(pods::tidy(situation, &state, draft));
        cordon::release(situation, &mut state, draft);
        DrainState::default().write(&mut draft.edit, &rollout.keys);
        summary.done = !situation.has_live_pod();
    } else {
        draft.writes.extend(requests::delete_unbound(situation));
    }
    ticket::settle(situation, &mut state, Wish::GiveBack, draft);

    let (flag, reason) = match refusal {
        Refusal::Unreadable(Unreadable::Malformed) => (Flag::Malformed, WaitReason::MalformedState),
        Refusal::Unreadable(Unreadable::Preflight) => (Flag::Refused, WaitReason::PreflightState),
        Refusal::Conflict => (Flag::Refused, WaitReason::ConflictingStates),
    };
    summary.flags.push(flag);
    summary.wait = Some(reason.into());
    summary.status = Status::Blocked;
    summary.claim = show::status::claim(situation, &state, draft);
    if !leftovers::clean_up(situation, &state, &mut summary, draft) {
        show::keys::store_record(situation, state.record, &summary, draft);
    }
    summary
}

/// The record may hold a ticket and slots, so the node counts as having them, and nothing moves.
pub(super) fn newer_record<'a>(situation: &Situation<'a>, draft: &mut Draft<'a>) -> Summary<'a> {
    draft.writes.extend(requests::delete_unbound(situation));
    let mut flags = vec![Flag::Refused];
    if situation.rollout.deleting {
        flags.push(Flag::Uncleaned);
    }
    Summary {
        selected: situation.selected,
        status: Status::Blocked,
        active: true,
        wait: Some(WaitReason::NewerRecord.into()),
        flags,
        claim: Some(Claim { id: "newer-record".into(), wanted: false, disrupted: situation.node.unschedulable }),
        ..Summary::default()
    }
}
