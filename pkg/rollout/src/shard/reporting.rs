//! Decides when a shard's report is worth a write.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::jiff::Timestamp;
use shoal_runtime::{Item, Plan, Write};

use super::{absence::Absences, survey::Survey};
use crate::{
    api::own::{
        groups::GroupCensus,
        ledger::Size,
        report::{self, Census, Report},
        sealed::Sealed,
    },
    node::Summary,
    observe::{context::Context, rollout::RolloutView},
    syntax::time::remaining,
};

#[derive(Clone, Default)]
pub(super) struct Reporter {
    /// By rollout, when this replica last wrote the report.
    written: BTreeMap<String, Timestamp>,
}

impl Reporter {
    pub fn plan<'a>(&mut self, cx: &'a Context<'a>, surveys: Vec<Survey<'a>>, absences: &Absences, plan: &mut Plan) {
        self.written.retain(|name, _| cx.rollout(name).is_some());
        for survey in surveys {
            let rollout = survey.rollout;
            let Some(ledger) = rollout.ledger() else { continue };
            // A report without a node that is only mislabelled would free its place under the budget.
            let misses_no_node = counted_nodes(cx, rollout).all(|node| absences.is_known(cx, node));
            if misses_no_node && !rollout.is_invalid() {
                self.write_if_due(cx, rollout, &survey.finish(ledger), plan);
            }
        }
    }

    /// Changes that hold nothing up are written only now and then.
    fn write_if_due(&mut self, cx: &Context<'_>, rollout: &RolloutView<'_>, report: &Report, plan: &mut Plan) {
        let stored = cx.report(rollout.name, cx.view.shard());
        if stored.is_some_and(|stored| stored.newer.is_some()) {
            return;
        }
        let old = stored.and_then(|stored| stored.value().content.as_ref());
        if old == Some(report) {
            return;
        }

        let can_wait = old.is_some_and(|old| !is_urgent(old, report));
        let written = self.written.get(rollout.name).filter(|_| can_wait);
        if let Some(left) = written.and_then(|written| remaining(*written, interval(rollout.size()), cx.now)) {
            return plan.again_in(left);
        }

        self.written.insert(rollout.name.into(), cx.now);
        plan.subject(&format!("report/{}", rollout.name)).urgent().push(write(cx, rollout, stored, report));
    }
}

/// This shard's nodes that the stored report or the ledger counts against the budget.
pub(super) fn counted_nodes<'a>(
    cx: &'a Context<'a>,
    rollout: &RolloutView<'a>,
) -> impl Iterator<Item = &'a str> + use<'a> {
    let report = cx.report(rollout.name, cx.view.shard()).and_then(|stored| stored.value().content.as_ref());
    let admitted = report.into_iter().flat_map(|report| report.admitted.keys());
    let ticketed = rollout.ledger().into_iter().flat_map(|ledger| &ledger.tickets).map(|ticket| &ticket.node);
    admitted.chain(ticketed).map(String::as_str).filter(|node| cx.view.owns(node))
}

/// How long the news of a node can wait for a whole pass. `summaries` are in the order of `cx.rollouts`.
pub(super) fn patience(cx: &Context<'_>, summaries: &[Summary<'_>]) -> Duration {
    // Whole passes also take and free the slots of limits.
    if summaries.iter().any(|summary| summary.is_in_ledger) || cx.view.iter(&cx.inputs.limits).next().is_some() {
        return Duration::ZERO;
    }
    let at_work = cx.rollouts.iter().zip(summaries).filter(|(_, summary)| summary.active);
    let patience_of = |(rollout, summary): (&RolloutView<'_>, &Summary<'_>)| {
        if summary.is_routine() { interval(rollout.size()) } else { Duration::ZERO }
    };
    at_work.map(patience_of).min().unwrap_or_default()
}

fn interval(size: Size) -> Duration {
    match size {
        Size::Small | Size::Unknown => Duration::from_millis(500),
        Size::Medium => Duration::from_secs(3),
        Size::Large => Duration::from_secs(5),
    }
}

fn write(
    cx: &Context<'_>,
    rollout: &RolloutView<'_>,
    stored: Option<Item<'_, Sealed<Report>>>,
    report: &Report,
) -> Write {
    match stored {
        Some(stored) if stored.owner == rollout.intent.uid => stored.set("spec", Sealed::spec(report)),
        Some(of_another_object) => of_another_object.delete(),
        None => {
            let metadata = rollout.tied_meta(cx.settings, &report::name(rollout.name, cx.view.shard()));
            Write::create(&cx.inputs.reports, Sealed::object(metadata, report))
        }
    }
}

/// Whether the coordinator may be waiting for this change, or would conclude wrongly without it.
fn is_urgent(old: &Report, new: &Report) -> bool {
    if old.basis != new.basis {
        return true;
    }
    // While tickets are being taken, the report that says so is moments away.
    if !new.pending.is_empty() {
        return false;
    }

    let accounts_for_tickets = old.seen != new.seen || !old.pending.is_empty();
    // At a sliding pace each slot that comes free is waited for, and so is each turn of a wave.
    let active = |report: &Report| report.compartments.values().map(|census| census.active).sum::<u32>();
    let moves_waves = old.waves != new.waves || (new.waves.is_some() && active(new) < active(old));
    accounts_for_tickets
        || moves_waves
        || old.groups.as_ref().map(GroupCensus::outline) != new.groups.as_ref().map(GroupCensus::outline)
        || old.nodes != new.nodes
        || old.unhealthy.count != new.unhealthy.count
        || old.flags.keys().ne(new.flags.keys())
        || old.compartments.values().map(Outline::of).ne(new.compartments.values().map(Outline::of))
}

/// What the coordinator's decisions turn on in a census.
#[derive(PartialEq)]
struct Outline {
    members: u32,
    any_active: bool,
    any_eligible: bool,
    any_uncounted: bool,
    any_placed: bool,
    all_complete: bool,
    /// `None` while some node keeps the batch open.
    ended: Option<Ended>,
}

#[derive(PartialEq)]
struct Ended {
    complete: u32,
    erroring: u32,
}

impl Outline {
    fn of(census: &Census) -> Self {
        Self {
            members: census.members,
            any_active: census.active > 0,
            any_eligible: census.eligible > 0,
            any_uncounted: census.uncounted > 0,
            any_placed: !census.placed.is_empty(),
            all_complete: census.complete == census.members,
            ended: (census.working == 0).then_some(Ended { complete: census.complete, erroring: census.erroring }),
        }
    }
}
