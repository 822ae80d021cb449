//! Deletes every stage pod that no run claims, and keeps the others in order.

use serde_json::json;
use shoal_runtime::{Item, Write};

use crate::{
    api::own::report::Flag,
    changes::{draft::Draft, node_state::NodeState},
    observe::{situation::Situation, stage_pod::StagePod},
    runner::requests,
};

pub(crate) fn tidy(situation: &Situation<'_>, state: &NodeState, draft: &mut Draft<'_>) -> Vec<Flag> {
    let mut flags = Vec::new();
    for pod in situation.pods.iter().filter(|pod| !pod.terminating) {
        let Some(run) = pod.run_in(&state.record) else {
            if !runs_through_pause(situation, pod) {
                draft.writes.push(requests::delete(pod));
            }
            continue;
        };
        // Every pass binds an unbound pod or deletes it, so that none waits for a late bind.
        if !pod.bound && !is_being_bound(pod, draft) {
            draft.writes.push(requests::delete(pod));
        } else if pod.is_job {
            // The peer's Jobs are only ever deleted.
        } else if let Some(stop) = run.spent.as_ref().and_then(|_| requests::stop(pod)) {
            draft.writes.push(stop);
        } else if let Some(adoption) = take_from_former_owner(situation, pod) {
            flags.push(Flag::Adopting);
            draft.writes.push(adoption);
        }
    }
    flags
}

fn runs_through_pause(situation: &Situation<'_>, pod: &StagePod) -> bool {
    situation.is_frozen_by_pause() && !situation.rollout.dialect().pause_stops_pods && pod.bound && pod.is_live()
}

/// Whether this pass binds the pod, or is reading what it needs to decide that.
fn is_being_bound(pod: &Item<'_, StagePod>, draft: &Draft<'_>) -> bool {
    !draft.asks.is_empty() || draft.writes.iter().any(|write| requests::is_binding_of(write, pod))
}

/// A pod would otherwise go with the Skyhook that this NodeWright supersedes.
fn take_from_former_owner(situation: &Situation<'_>, pod: &Item<'_, StagePod>) -> Option<Write> {
    let rollout = situation.rollout;
    let has_other_owner = pod.owner.as_ref().is_some_and(|uid| *uid != rollout.intent.uid);
    if !has_other_owner || rollout.intent.deleted.is_some() {
        return None;
    }
    let owners = rollout.owned_meta(situation.cx.settings, pod.name()).owner_references;
    Some(pod.patch(json!({"metadata": {"ownerReferences": owners}})))
}
