//! Everything about a rollout that needs all nodes. The shard of the rollout's name does it.

pub mod admission;
pub mod basis;
mod conditions;
mod configs;
mod gauges;
mod headcount;
mod ownership;
mod status;
pub mod totals;
mod upkeep;

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use shoal_runtime::{Gauge, Item, Steps, Trace, View, Write};

use self::{
    admission::Round,
    configs::Configs,
    headcount::{Headcount, Mismatch},
    totals::Totals,
};
use crate::{
    api::{
        own::{
            ledger::Ledger,
            report::{self, Flag},
            sealed::Sealed,
        },
        peer::{kind::Kind, state::Status, status::RolloutStatus, validate::Problem},
    },
    changes::events::Note,
    observe::{
        context::Context,
        inputs::{Inputs, coordinated, coordinator_key},
        rollout::RolloutView,
    },
    syntax::time::remaining,
};

const STATUS_INTERVAL: Duration = Duration::from_secs(1);
/// A status with per-node maps costs the API server as much as dozens of other writes.
const STATUS_INTERVAL_A_NODE: Duration = Duration::from_millis(25);
const CONFIG_RETRY: Duration = Duration::from_secs(5);

/// What a coordinator notes between passes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Notes {
    mismatch: Option<Mismatch>,
    status_written: Timestamp,
    config_failure: Option<(Timestamp, String)>,
    /// Served again while new reports are on their way, so that series do not flicker.
    gauges: Vec<Gauge>,
}

/// What one pass has found out, for status and metrics to show.
struct Findings<'a> {
    /// As it will be once this pass has written it.
    ledger: &'a Ledger,
    totals: Option<&'a Totals<'a>>,
    problem: Option<Problem>,
    configs: Configs,
    config_failure: Option<String>,
}

/// The rollouts that this shard coordinates, and those that have left something behind.
pub(crate) fn names<'a>(view: &View<'a>, inputs: &'a Inputs) -> BTreeSet<&'a str> {
    let objects = inputs.objects.iter().flat_map(|kind| view.owned(kind)).map(|one| one.key());
    let stored =
        view.owned(&inputs.ledgers).map(|one| one.key()).chain(view.owned(&inputs.reports).map(|one| one.key()));
    objects
        .chain(stored)
        .chain(view.owned(&inputs.package_configs).map(|one| one.key()))
        .filter_map(coordinated)
        .collect()
}

/// The sum of all shards' reports, if each describes the rollout as it is now.
pub(crate) fn totals<'a>(cx: &Context<'a>, rollout: &RolloutView<'_>) -> Option<Totals<'a>> {
    let basis = crate::coordinator::basis::of(rollout, cx.view);
    let reports = cx.view.ring().count().shards().map(|shard| {
        let stored = cx.view.get(&cx.inputs.reports, &cx.id(&report::name(rollout.name, shard))).found()?;
        stored.value().content.as_ref().filter(|report| report.basis == basis && report.shard == shard.0)
    });
    reports.collect::<Option<_>>().filter(|_| !rollout.is_invalid()).map(Totals::new)
}

pub(crate) fn plan(cx: &Context<'_>, name: &str, notes: &mut Notes, steps: &mut Steps) {
    let finalized =
        |rollout: &&RolloutView<'_>| rollout.intent.deleted.is_some() && !ownership::has_finalizer(&rollout.object);
    let Some(rollout) = cx.rollout(name).filter(|rollout| !finalized(rollout)) else {
        steps.extend(ownership::retire(cx, name, false));
        return ownership::sweep(cx, name, steps);
    };
    steps.extend(ownership::claim(rollout));
    let (key, shards) = (coordinator_key(name), usize::from(cx.view.ring().count().get()));
    let totals = totals(cx, rollout);
    let mut headcount = Headcount::new(cx, &key, totals.as_ref().map(|totals| totals.nodes), &mut notes.mismatch);
    let mut ledger = rollout.ledger().cloned().unwrap_or_else(|| upkeep::seed(rollout, shards));
    if ledger.issued.len() != shards {
        // After a reshard, any shard may have any earlier ticket.
        ledger.issued = vec![ledger.last_ticket; shards];
    }
    ledger.recounts += u64::from(headcount.recount);

    let mut configs = configs::plan(cx, rollout, &mut ledger, totals.as_ref(), &mut headcount);
    let configs_settled = configs.writes.is_empty();
    let config_failure = write_configs(cx, &key, std::mem::take(&mut configs.writes), notes, steps);
    let order_reset = upkeep::fold_resets(rollout, &mut ledger);
    let removal = upkeep::check_packages(rollout, &mut ledger, totals.as_ref(), &mut headcount);
    if let Some(totals) = &totals {
        let preference = ledger.preference.clone();
        upkeep::follow_totals(rollout, &mut ledger, totals, cx.settings);
        // Reports made under another preference have put nodes in other compartments.
        if crate::gates::rollout::are_open(rollout) && !order_reset && ledger.preference == preference {
            admit(cx, rollout, &mut ledger, totals, &mut headcount, steps);
        }
        let nothing_owed = configs_settled && configs.held.is_empty() && rollout.unchecked_removals().next().is_none();
        upkeep::conclude(rollout, &mut ledger, totals.all_complete() && nothing_owed, &mut headcount);
        let clean = !totals.flags.contains_key(&Flag::Uncleaned) && totals.all.active == 0;
        if rollout.deleting && clean && removal.is_none() && headcount.agrees() {
            steps.push(ownership::let_go(rollout.object));
            return;
        }
        let handed_over =
            rollout.object.status.is_some() && configs_settled && !totals.flags.contains_key(&Flag::Adopting);
        steps.extend(ownership::retire(cx, name, rollout.kind == Kind::NodeWright && handed_over));
    }
    write_ledger(cx, rollout, &ledger, steps);

    let problem = rollout.intent.problem.clone().or(removal).or(rollout.policy.clone().err());
    let findings = Findings { ledger: &ledger, totals: totals.as_ref(), problem, configs, config_failure };
    if let Some(status) = status::mirror(cx, rollout, &findings) {
        notes.gauges = gauges::all(cx.settings, rollout, &findings, Status::parse(&status.status));
        write_status(cx, rollout, status, notes, steps);
    }
    notes.gauges.iter().for_each(|gauge| _ = steps.gauge(gauge.clone()));
    let surplus = |report: &Item<'_, Sealed<report::Report>>| {
        report.name().rsplit('.').next().and_then(|n| n.parse().ok()).is_none_or(|n: usize| n >= shards)
    };
    steps.extend(cx.view.under(&cx.inputs.reports, &key).filter(surplus).map(|report| report.delete()));
    headcount.ask(cx, notes.mismatch, steps);
}

fn admit(
    cx: &Context<'_>,
    rollout: &RolloutView<'_>,
    ledger: &mut Ledger,
    totals: &Totals<'_>,
    headcount: &mut Headcount,
    steps: &mut Steps,
) {
    let compartments = &rollout.compartments();
    let mut next = ledger.clone();
    admission::admit(
        &mut next,
        &Round { ring: cx.view.ring(), ledger_uid: rollout.ledger_uid(), compartments, totals, now: cx.now },
    );
    if next.last_ticket > ledger.last_ticket && !headcount.allows_admission() {
        return;
    }
    for ticket in &next.tickets {
        if ticket.number > ledger.last_ticket {
            steps.trace(Trace::root(format!("admit to {}", rollout.name), &ticket.node, &ticket.traceparent));
        }
        remaining(ticket.at, admission::PENDING_PATIENCE, cx.now).into_iter().for_each(|left| _ = steps.again_in(left));
    }
    *ledger = next;
}

/// A ConfigMap that cannot be written must not keep status from saying so. Returns that failure.
fn write_configs(
    cx: &Context<'_>,
    key: &str,
    writes: Vec<Write>,
    notes: &mut Notes,
    steps: &mut Steps,
) -> Option<String> {
    let failures = cx.view.failures(key).iter().filter_map(|failure| Some((failure, failure.write.as_deref()?)));
    let mut failures = failures.filter(|(failure, write)| {
        let lost_race = failure.code == Some(409) && write.verb() != shoal_runtime::Verb::Create;
        write.resource().kind == "ConfigMap" && matches!(failure.code, Some(400..=428)) && !lost_race
    });
    let failure = failures.find(|(_, failed)| {
        writes.iter().any(|write| (write.object(), write.verb()) == (failed.object(), failed.verb()))
    });
    let failure = failure.map(|(failure, write)| (failure.at, format!("cannot {write}: {}", failure.redacted())));
    notes.config_failure = failure.or(notes.config_failure.take()).filter(|_| !writes.is_empty());
    if !writes.is_empty() {
        let backing_off = notes.config_failure.as_ref().and_then(|(at, _)| remaining(*at, CONFIG_RETRY, cx.now));
        steps.again_in(backing_off.unwrap_or(STATUS_INTERVAL));
        steps.extend(writes.into_iter().filter(|_| backing_off.is_none()).map(Write::optional));
    }
    notes.config_failure.as_ref().map(|(_, message)| message.clone())
}

fn write_ledger(cx: &Context<'_>, rollout: &RolloutView<'_>, ledger: &Ledger, steps: &mut Steps) {
    if let Some(item) = rollout.ledger_item() {
        steps.extend((rollout.ledger() != Some(ledger)).then(|| item.set("spec", Sealed::spec(ledger))));
        return;
    }
    // One of another object, or edited by hand, is void. Its successor has a new UID, and so no tickets.
    steps.extend(cx.view.get(&cx.inputs.ledgers, &cx.id(rollout.name)).found().map(|void| void.delete()));
    let object = json!({"metadata": rollout.tied_metadata(cx.settings, rollout.name), "spec": Sealed::spec(ledger)});
    steps.push(Write::create(&cx.inputs.ledgers, object));
}

fn write_status(
    cx: &Context<'_>,
    rollout: &RolloutView<'_>,
    status: RolloutStatus,
    notes: &mut Notes,
    steps: &mut Steps,
) {
    let old = rollout.object.value().status.clone().unwrap_or_default();
    if old == status {
        return;
    }
    let interval = STATUS_INTERVAL.max(STATUS_INTERVAL_A_NODE * status.node_status.len().min(200) as u32);
    if let Some(left) = remaining(notes.status_written, interval, cx.now).filter(|_| !status::is_urgent(&old, &status))
    {
        steps.again_in(left);
        return;
    }
    notes.status_written = cx.now;
    steps.push(rollout.object.set("status", &status));
    let changed = format!("{} is {}", rollout.name, status.status);
    let new = |kind| status.condition(kind).filter(|_| old.condition(kind).is_none());
    let warnings = ["Stopped", "DeletionBlocked", "SpecRejected", "DependencyGraphInvalid", "ImageTagIgnored"];
    let warnings = warnings.into_iter().filter_map(|kind| Some(Note::warning(kind, "Reconcile", &new(kind)?.message)));
    let notes = (old.status != status.status).then(|| Note::normal("State", &changed)).into_iter().chain(warnings);
    notes.for_each(|note| _ = steps.tell(note.about(rollout.object, rollout)));
}
