//! Plans one node: each rollout's turn in order, then what depends on all of them.

use std::collections::BTreeMap;

use shoal_runtime::{Item, Plan};

use super::{
    apply::{cordon, new_pods},
    facts::drain::Polling,
    leftovers, pull, runtime_taint, scale_down, show,
    summary::Summary,
    turn,
};
use crate::{
    api::peer::{
        spec::Sequencing,
        state::{Stage, Status, entry_key},
    },
    changes::draft::Draft,
    observe::{
        context::Context,
        node::ObservedNode,
        situation::{NodeAndPods, Situation},
        stage_pod::Progress,
    },
    runner::requests,
};

/// Returns the node's summary for each of `cx.rollouts`. `polling` is by node.
pub(crate) fn plan<'a>(
    cx: &'a Context<'a>,
    node: Item<'a, ObservedNode>,
    polling: &mut BTreeMap<String, Polling>,
    plan: &mut Plan,
) -> Vec<Summary<'a>> {
    let found = NodeAndPods::new(cx, node);
    let mut draft = Draft::new(&found);
    let mut own_polling = polling.remove(node.name()).unwrap_or_default();
    runtime_taint::add_to_new_node(&found, &mut draft);

    let mut summaries = Vec::with_capacity(cx.rollouts.len());
    let mut earlier_rollout = None;
    for rollout in &cx.rollouts {
        let situation = Situation::new(&found, rollout);
        let summary = take_turn(&situation, earlier_rollout, &mut own_polling, &mut draft);
        if earlier_rollout.is_none() && holds_later_rollouts(&situation, &summary) {
            earlier_rollout = Some(rollout.name);
        }
        summaries.push(Summary { is_in_ledger: !situation.tickets.is_empty(), ..summary });
    }

    leftovers::sweep(&found, &mut draft);
    runtime_taint::remove_when_complete(&found, &summaries, &mut draft);
    show::overall::label(&found, &summaries, &mut draft);
    cordon::lift_if_unheld(&mut draft);
    pull::sweep(&found, &mut draft);
    if draft.is_due {
        draft.edit.add_due_taint();
    } else {
        draft.edit.remove_due_taint();
    }
    scale_down::guard(&found, &summaries, &mut draft);
    own_polling.loads.retain(|rollout, _| cx.rollout(rollout).is_some());
    if own_polling.matters_after(cx.now) {
        polling.insert(node.name().into(), own_polling);
    }

    if found.is_postponed() {
        plan.subject(node.name()).postpone();
    } else {
        new_pods::create(&found, &mut draft);
        draft.submit(&found, plan);
    }
    summaries
}

/// Without a ledger, or a spec that can be trusted on this node, a rollout looks and does not touch.
fn take_turn<'a>(
    situation: &Situation<'a>,
    earlier_rollout: Option<&'a str>,
    polling: &mut Polling,
    draft: &mut Draft<'a>,
) -> Summary<'a> {
    let lacks_uninstall = has_dropped_package(situation);
    let may_touch = situation.rollout.ledger().is_some() && !situation.rollout.is_invalid() && !lacks_uninstall;
    if may_touch {
        return turn::take(situation, earlier_rollout, polling, draft);
    }
    let summary = turn::take(situation, earlier_rollout, polling, &mut draft.clone());
    draft.writes.extend(requests::delete_unbound(situation));
    if lacks_uninstall { Summary { done: false, eligible: false, status: Status::Blocked, ..summary } } else { summary }
}

/// Whether the spec has dropped or lowered a package that must first be uninstalled here.
fn has_dropped_package(situation: &Situation<'_>) -> bool {
    situation.rollout.unchecked_removals().any(|(name, version)| {
        let entries = situation.node.states.get(&situation.rollout.keys.state).and_then(|state| state.as_ref().ok());
        let is_installed = entries.is_some_and(|entries| entries.contains_key(&entry_key(name, version)));
        is_installed && !has_just_uninstalled(situation, name)
    })
}

/// The result of an uninstall's last pod makes the removal valid, so it must still be recorded.
fn has_just_uninstalled(situation: &Situation<'_>, package: &str) -> bool {
    let is_last_stage = match situation.stored.and_then(|record| record.run(package)).map(|run| run.stage) {
        Some(Stage::UninstallInterrupt) => true,
        // On a cordoned node an interrupt may follow.
        Some(Stage::Uninstall) => !situation.node.unschedulable,
        Some(Stage::Apply | Stage::Upgrade | Stage::Config | Stage::Interrupt | Stage::PostInterrupt) | None => false,
    };
    is_last_stage && situation.pods.iter().any(|pod| pod.is_for(package) && pod.progress == Progress::Succeeded)
}

fn holds_later_rollouts(situation: &Situation<'_>, summary: &Summary<'_>) -> bool {
    let rollout = situation.rollout;
    let is_unfinished_here = if rollout.is_invalid() {
        // An invalid spec cannot say what is left to do, so what the node last showed counts.
        show::keys::shown_status(&situation.node, rollout).is_some_and(|status| status != Status::Complete)
    } else {
        summary.selected && !summary.done
    };
    let is_unfinished_anywhere = rollout.spec.sequencing == Sequencing::All && !rollout.is_complete();
    rollout.holds_back() && (is_unfinished_here || is_unfinished_anywhere)
}
