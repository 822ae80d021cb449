//! The ledger's bookkeeping: seeding it, folding in resets, and checking edits against all nodes.

use super::{headcount::Headcount, totals::Totals};
use crate::{
    api::{
        own::ledger::{Accepted, Batch, Ledger, Size},
        peer::{
            policy::Strategy,
            state::entry_key,
            status::BatchState,
            validate::{Problem, Reason},
        },
    },
    observe::rollout::RolloutView,
    settings::Settings,
};

/// Up to this many nodes, every stage raises Events.
const SMALL: u32 = 25;

/// A ledger that goes on from what status says, which is all that a lost one or the peer leaves.
pub(super) fn seed(rollout: &RolloutView<'_>, shards: usize) -> Ledger {
    let status = rollout.status;
    let states = status.compartment_statuses.iter().filter_map(|(name, one)| Some((name, one.batch_state?)));
    // The old CLI's reset leaves the counters set, which batch 1 cannot otherwise have.
    let batch = |state: BatchState| Batch {
        state: if state.current_batch > 1 { state } else { BatchState::fresh() },
        ..Batch::default()
    };
    let mut ledger = Ledger {
        owner: rollout.intent.uid.clone(),
        issued: vec![0; shards],
        next_order: status.node_order_offset.unwrap_or(0) + status.node_priority.len() as u64,
        compartments: states.map(|(name, state)| (name.clone(), batch(state))).collect(),
        size: Size::Unknown,
        ..Ledger::default()
    };
    accept(rollout, &mut ledger);
    ledger
}

fn resets_itself(rollout: &RolloutView<'_>) -> bool {
    let own =
        rollout.spec.deployment_policy_options.map(|options| options.reset_batch_state_on_completion.unwrap_or(true));
    let policy = rollout.policy.as_ref().ok().copied().flatten();
    own.or(policy.map(|policy| policy.reset_batch_state_on_completion.unwrap_or(true))).unwrap_or(false)
}

fn reset(ledger: &mut Ledger, compartment: Option<&str>) {
    for (name, batch) in ledger.compartments.iter_mut().filter(|(name, _)| compartment.is_none_or(|one| one == *name)) {
        *batch = Batch { state: BatchState::fresh(), ..Batch::default() };
        ledger.mirrored.remove(&format!("batch/{name}"));
    }
}

fn accept(rollout: &RolloutView<'_>, ledger: &mut Ledger) {
    if rollout.intent.problem.is_some() {
        return;
    }
    let packages = &rollout.spec.packages;
    let changed =
        ledger.packages.iter().any(|(name, old)| packages.get(name).is_some_and(|new| new.version != old.version));
    if changed && resets_itself(rollout) {
        reset(ledger, None);
    }
    let accepted = packages
        .iter()
        .map(|(name, one)| (name.clone(), Accepted { version: one.version.clone(), guarded: one.uninstall.enabled }));
    ledger.packages = accepted.collect();
}

/// Takes in the resets that were written into status. Returns whether the node order was reset;
/// no ticket may be issued until status has stopped saying so, or two nodes would get 0.
pub(super) fn fold_resets(rollout: &RolloutView<'_>, ledger: &mut Ledger) -> bool {
    for (name, shown) in &rollout.status.compartment_statuses {
        let Some((shown, own)) = shown.batch_state.zip(ledger.compartments.get(name)) else { continue };
        let mark = format!("batch/{name}");
        if shown.current_batch > 1 && own.state.current_batch > 1 {
            ledger.mirrored.insert(mark);
        } else if shown.current_batch <= 1 && ledger.mirrored.contains(&mark) {
            reset(ledger, Some(name));
        }
    }
    let order_reset = rollout.status.node_order_offset == Some(0);
    if order_reset {
        ledger.next_order = 0;
    }
    order_reset
}

/// Accepts the spec's packages, unless that would drop an uninstall that some node still needs.
pub(super) fn check_packages(
    rollout: &RolloutView<'_>,
    ledger: &mut Ledger,
    totals: Option<&Totals<'_>>,
    headcount: &mut Headcount,
) -> Option<Problem> {
    for (name, version) in rollout.unchecked_removals() {
        let nodes = totals?.entries(&entry_key(name, version));
        if nodes > 0 {
            let message = format!(
                "spec.packages.{name}: {nodes} node(s) still have {version}, which had uninstall.enabled; \
                 restore it, set uninstall.apply, and remove or lower it once that has finished"
            );
            return Some(Problem::new(Reason::UninstallRequired, message));
        }
        headcount.agrees().then_some(())?;
    }
    accept(rollout, ledger);
    None
}

/// Follows the fleet: which compartment claims a node, and how much is said about each.
pub(super) fn follow_totals(rollout: &RolloutView<'_>, ledger: &mut Ledger, totals: &Totals<'_>, settings: &Settings) {
    ledger.size = match totals.all.members {
        members if members > settings.status_node_limit => Size::Large,
        members if members > SMALL => Size::Medium,
        _ => Size::Small,
    };
    let Ok(policy) = rollout.policy else { return };
    let mut ranked: Vec<_> = policy.iter().flat_map(|policy| &policy.compartments).collect();
    ranked.sort_by_key(|one| {
        let matched = totals.matches.get(one.name.as_str()).copied().unwrap_or(0);
        (Strategy::rank(one.strategy), one.budget.ceiling(matched), &one.name)
    });
    ledger.preference = ranked.into_iter().map(|one| one.name.clone()).collect();
    let compartments = rollout.compartments();
    ledger.compartments.retain(|name, _| compartments.iter().any(|(known, _)| known == name));
    ledger
        .mirrored
        .retain(|mark| mark.strip_prefix("batch/").is_none_or(|name| ledger.compartments.contains_key(name)));
}

/// Records whether all nodes are complete, which opens the gates of later rollouts.
pub(super) fn conclude(rollout: &RolloutView<'_>, ledger: &mut Ledger, complete: bool, headcount: &mut Headcount) {
    let generation = Some(rollout.intent.generation);
    if !complete {
        ledger.complete = None;
    } else if ledger.complete != generation && headcount.agrees() {
        ledger.complete = generation;
        if resets_itself(rollout) {
            reset(ledger, None);
        }
    }
}
