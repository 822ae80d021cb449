//! What the coordinator decides in one turn. Nothing is written here.

use shoal_runtime::Write;

use super::{
    admission::{self, Round},
    configs::{self, Configs, Editions},
    course::{
        self, Plotted,
        checker::Checker,
        revisions::{self, Proof},
    },
    evidence::Evidence,
    groups,
    headcount::{NeedsHeadcount, Reading},
    intake::Intake,
    totals::Totals,
    upkeep::{self, Removals},
};
use crate::{
    api::{
        own::{ledger::Ledger, report::Flag},
        peer::{kind::Kind, validate::Problem},
    },
    gates,
    handover::cli_resets,
    observe::{context::Context, rollout::RolloutView},
};

pub(super) struct Decision {
    /// As it is to be stored.
    pub ledger: Ledger,
    pub configs: Configs,
    pub plotted: Plotted,
    pub revision_writes: Vec<Write>,
    /// Why the spec cannot be carried out.
    pub problem: Option<Problem>,
    /// The rollout is being deleted and every node is clean, so its finalizer can go.
    pub lets_go: bool,
    /// It is a NodeWright that needs nothing more of a Skyhook of its name.
    pub supersedes_skyhook: bool,
    /// Something more would be decided if a headcount confirmed the reports.
    pub needs_headcount: bool,
}

pub(super) fn decide(
    cx: &Context<'_>,
    rollout: &RolloutView<'_>,
    evidence: &Evidence<'_>,
    editions: &Editions,
    checker: &Checker,
) -> Decision {
    let mut ledger = upkeep::working_copy(rollout, cx.shard_count());
    if evidence.headcount.reading == Reading::Differs {
        ledger.recounts += 1;
    }
    let configs = configs::plan(cx, rollout, evidence, editions, &mut ledger);
    cli_resets::fold_in_batches(rollout.status, &mut ledger);
    cli_resets::fold_in_order(rollout.status, &mut ledger);

    let removals = upkeep::check_removals(rollout, evidence);
    if removals == Removals::Safe {
        upkeep::accept_packages(rollout, &mut ledger);
    }
    let plotted = course::plot(cx, rollout, evidence.totals.as_ref(), checker, &mut ledger);
    if !plotted.lets_complete {
        ledger.complete = None;
    }

    let mut needs_headcount = configs.needs_headcount || removals == Removals::NeedHeadcount;

    if let Some(totals) = &evidence.totals {
        upkeep::follow_fleet(rollout, &mut ledger, totals, cx.settings);
        groups::follow(rollout, totals, &mut ledger);
        let intake = plotted.intake.as_ref().filter(|_| configs.are_out());
        match admit(cx, rollout, evidence, totals, intake, &ledger) {
            Ok(Some(admitted)) => ledger = admitted,
            Ok(None) => {}
            Err(NeedsHeadcount) => needs_headcount = true,
        }

        if !plotted.lets_complete || stays_complete(rollout, totals) {
            // In the second case, the shards let go of those nodes once they see the ledger.
        } else if !is_finished(rollout, totals, &configs) {
            ledger.complete = None;
        } else if ledger.complete != Some(rollout.intent.generation) && evidence.understood().is_some() {
            match evidence.headcount.confirm() {
                Ok(()) => upkeep::complete(rollout, &mut ledger),
                Err(NeedsHeadcount) => needs_headcount = true,
            }
        }
    }

    let proof = prove(rollout, evidence, &mut ledger);
    let revision_writes = revisions::writes(cx, rollout, &ledger, proof);

    let refusal = removals.refusal();
    let may_go = rollout.deleting && refusal.is_none() && evidence.understood().is_some_and(are_nodes_clean);
    let lets_go = may_go && evidence.headcount.confirm().is_ok();
    needs_headcount |= may_go && !lets_go;

    let supersedes_skyhook = evidence.understood().is_some_and(|totals| has_taken_over(rollout, totals, &configs));
    let problem = rollout
        .intent
        .problem
        .clone()
        .or(refusal)
        .or_else(|| rollout.policy.clone().err())
        .or_else(|| rollout.rollout_policy_problem().cloned());
    Decision { ledger, configs, plotted, revision_writes, problem, lets_go, supersedes_skyhook, needs_headcount }
}

/// The ledger after a round of admission, or `None` if there can be no round now.
fn admit(
    cx: &Context<'_>,
    rollout: &RolloutView<'_>,
    evidence: &Evidence<'_>,
    totals: &Totals<'_>,
    intake: Option<&Intake>,
    ledger: &Ledger,
) -> Result<Option<Ledger>, NeedsHeadcount> {
    // Reports made under another preference have put nodes in other compartments.
    let same_preference = rollout.ledger().is_some_and(|stored| stored.preference == ledger.preference);
    if !same_preference || !gates::rollout::are_open(rollout) || cli_resets::resets_order(rollout.status) {
        return Ok(None);
    }
    if intake.is_none() && (rollout.rollout_policy().is_some() || ledger.course.is_some()) {
        return Ok(None);
    }

    let round = Round {
        ring: cx.view.ring(),
        ledger_uid: rollout.ledger_uid(),
        compartments: &rollout.compartments(),
        totals,
        coverage: evidence.headcount.coverage(),
        now: cx.now,
        size: cx.settings.round_size,
        intake,
    };
    admission::admit(ledger, &round)
}

/// A revision that is complete on at least one node becomes the good one, and its waves are over for good.
fn prove(rollout: &RolloutView<'_>, evidence: &Evidence<'_>, ledger: &mut Ledger) -> Proof {
    let has_nodes = evidence.totals.as_ref().is_some_and(|totals| totals.all.members > 0);
    let is_complete = has_nodes && ledger.complete == Some(rollout.intent.generation);
    match &mut ledger.course {
        Some(course) if is_complete || course.proven => {
            course.proven = true;
            Proof::Given
        }
        None if is_complete => Proof::Given,
        Some(_) | None => Proof::Lacking,
    }
}

/// A node that falls ill just as the rollout completes does not reopen it.
fn stays_complete(rollout: &RolloutView<'_>, totals: &Totals<'_>) -> bool {
    let ill = totals.unhealthy.count;
    rollout.is_complete() && ill > 0 && totals.all.complete.saturating_add(ill) == totals.all.members
}

/// Every node is complete, and no edit is still to reach them.
fn is_finished(rollout: &RolloutView<'_>, totals: &Totals<'_>, configs: &Configs) -> bool {
    totals.all_complete() && configs.are_out() && rollout.unchecked_removals().next().is_none()
}

fn are_nodes_clean(totals: &Totals<'_>) -> bool {
    totals.all.active == 0 && !totals.flags.contains_key(&Flag::Uncleaned)
}

/// A NodeWright has a status of its own, owns the ConfigMaps, and has recorded what it adopted on nodes.
fn has_taken_over(rollout: &RolloutView<'_>, totals: &Totals<'_>, configs: &Configs) -> bool {
    rollout.kind == Kind::NodeWright
        && rollout.object.status.is_some()
        && configs.writes.is_empty()
        && !totals.flags.contains_key(&Flag::Adopting)
}
