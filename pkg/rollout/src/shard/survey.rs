//! Sums a shard's nodes up into one report a rollout, and decides when it is worth a write.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use shoal_runtime::{Item, ObjectId, Plan, Write};

use crate::{
    api::{
        own::{
            ledger::Size,
            report::{self, Candidate, Census, Detail, Flag, Report},
            sealed::Sealed,
        },
        peer::state::{Entries, Status, entry_key},
    },
    node::Summary,
    observe::{context::Context, node::ObservedNode, rollout::RolloutView},
    rules::ticket,
    syntax::time::remaining,
};

/// How many candidates all shards together offer for one round of admission.
const CANDIDATES: usize = 512;
/// How many admitted nodes all shards together name.
const NAMED: usize = 1024;

pub(crate) struct Survey<'a> {
    rollout: &'a RolloutView<'a>,
    report: Report,
}

impl<'a> Survey<'a> {
    pub fn new(cx: &Context<'_>, rollout: &'a RolloutView<'a>) -> Self {
        let (shard, basis) = (cx.view.shard(), crate::coordinator::basis::of(rollout, cx.view));
        let seen = rollout.ledger().map_or(0, |ledger| ledger.issued_to(shard));
        let nodes = cx.view.undecodable(&cx.inputs.nodes).count() as u32;
        Self {
            rollout,
            report: Report { rollout: rollout.name.into(), shard: shard.0, basis, seen, nodes, ..Report::default() },
        }
    }

    pub fn add(&mut self, cx: &Context<'_>, node: Item<'_, ObservedNode>, summary: &Summary<'_>) {
        let (rollout, report) = (self.rollout, &mut self.report);
        report.nodes += 1;
        let name = || node.name().to_owned();
        if summary.flags.contains(&Flag::Uncleaned) && !summary.selected {
            report.flags.entry(Flag::Uncleaned).or_default().add(name);
        }
        if !summary.selected && !summary.active {
            return;
        }
        let record = node.records.get(rollout.name);
        let census = entry(&mut report.compartments, rollout.compartment_of(&node.labels));
        census.active += u32::from(summary.active);
        census.working += u32::from(summary.working || summary.finishing);
        let held = record.and_then(|record| record.open_ticket());
        if let Some(held) = held.filter(|_| report.admitted.len() < share(cx, NAMED)) {
            report.admitted.insert(name(), held.since);
        }
        if !summary.selected {
            return;
        }

        let status =
            if summary.finishing && summary.status == Status::Complete { Status::InProgress } else { summary.status };
        census.members += 1;
        census.complete += u32::from(summary.done && !summary.finishing);
        census.erroring += u32::from(status == Status::Erroring && !summary.working);
        census.in_progress += u32::from(status == Status::InProgress);
        if summary.eligible {
            census.eligible += 1;
            let admitted_before = record.is_none_or(|record| record.ticket.is_none())
                && rollout.status.node_priority.contains_key(node.name());
            let rank = if status == Status::Erroring { 2 } else { u8::from(!admitted_before) };
            census.candidates.push(Candidate { rank, created: node.created, node: name(), uid: node.uid().into() });
        }
        rollout.matching(&node.labels).for_each(|compartment| *entry(&mut report.matches, compartment) += 1);
        report.statuses.entry(status).or_default().add(name);
        summary.wait.iter().for_each(|wait| {
            report.reasons.entry(crate::api::own::wait::WaitCode::of(&wait.reason)).or_default().add(name)
        });
        let mut flags = summary.flags.clone();
        flags.sort();
        flags.dedup();
        flags.into_iter().for_each(|flag| report.flags.entry(flag).or_default().add(name));
        for blocker in &summary.blockers {
            let tally = report.flags.entry(Flag::from(blocker.reason)).or_default();
            tally.add(|| format!("{}/{} on {}", blocker.namespace, blocker.name, node.name()));
        }

        for (key, one) in summary.entries.into_iter().flatten() {
            let count = entry(&mut report.packages, key);
            count.add(one.stage, one.state, 1);
            count.restarts = count.restarts.saturating_add(one.restarts);
        }
        for package in &summary.settled {
            entry(&mut report.packages, &entry_key(package, &rollout.spec.packages[*package].version)).settled += 1;
        }
        for (package, run) in
            record.into_iter().flat_map(|record| record.runs()).filter(|(_, run)| !run.stage.is_interrupt())
        {
            if let Some(since) =
                run.since.filter(|since| report.latest.as_ref().is_none_or(|(latest, _)| since > latest))
            {
                report.latest =
                    Some((since, format!("{package}:{} {} on node {}", run.version, run.stage, node.name())));
            }
        }
        if rollout.size() != Size::Large && report.detail.len() <= cx.settings.status_node_limit as usize {
            report
                .detail
                .insert(name(), Detail::new(status, &node.boot_id, summary.entries.unwrap_or(&Entries::new())));
        }
    }

    /// Nodes that the stored report or the ledger counts against the budget in this shard.
    pub fn counted(&self, cx: &'a Context<'a>) -> impl Iterator<Item = &'a str> {
        let admitted = stored(cx, self.rollout)
            .into_iter()
            .flat_map(|item| &item.value().content)
            .flat_map(|one| one.admitted.keys());
        let ticketed = self.rollout.ledger().into_iter().flat_map(|ledger| &ledger.tickets).map(|ticket| &ticket.node);
        admitted.chain(ticketed).map(String::as_str).filter(|node| cx.view.owns(node))
    }

    /// Writes the report if it has changed. Changes that hold nothing up are written only now and
    /// then. `written` is when this replica last wrote it.
    pub fn finish(mut self, cx: &Context<'_>, written: &mut Timestamp, plan: &mut Plan) {
        let (rollout, report) = (self.rollout, &mut self.report);
        let Some(ledger) = rollout.ledger() else { return };
        for ticket in ledger.tickets.iter().filter(|ticket| cx.view.owns(&ticket.node)) {
            let node = cx.view.get(&cx.inputs.nodes, &ObjectId::cluster(&ticket.node)).found();
            let record =
                node.filter(|node| node.uid() == ticket.uid).map(|node| node.value().records.get(rollout.name));
            // A node that a deletion has cleaned keeps no record, and has no work to start.
            let cleaned = |record: &Option<_>| rollout.deleting && record.is_none() && !has_entries(node, rollout);
            let recorded = |record: Option<&crate::api::own::record::Record>| {
                ticket::is_recorded(record.and_then(|record| record.ticket.as_ref()), rollout.ledger_uid(), ticket)
            };
            report
                .pending
                .extend(record.filter(|record| !recorded(*record) && !cleaned(record)).map(|_| ticket.number));
        }
        for census in report.compartments.values_mut() {
            census.candidates.sort();
            census.candidates.truncate(share(cx, CANDIDATES));
        }

        let stored = stored(cx, rollout);
        let old = stored.and_then(|item| item.value().content.as_ref());
        if old == Some(report) {
            return;
        }
        let subject = format!("report/{}", rollout.name);
        let patience = match rollout.size() {
            Size::Small | Size::Unknown => Duration::from_millis(500),
            Size::Medium => Duration::from_secs(3),
            Size::Large => Duration::from_secs(5),
        };
        let wait = remaining(*written, patience, cx.now);
        if let Some(left) = wait.filter(|_| old.is_some_and(|old| !is_urgent(old, report))) {
            return plan.again_in(left);
        }
        *written = cx.now;
        let spec = Sealed::spec(report);
        let write = match stored {
            Some(stored) if stored.owner == rollout.intent.uid => stored.set("spec", spec),
            Some(stale) => stale.delete(),
            None => {
                let metadata = rollout.tied_metadata(cx.settings, &report::name(rollout.name, cx.view.shard()));
                Write::create(&cx.inputs.reports, json!({"metadata": metadata, "spec": spec}))
            }
        };
        plan.subject(&subject).urgent().push(write);
    }
}

fn has_entries(node: Option<Item<'_, ObservedNode>>, rollout: &RolloutView<'_>) -> bool {
    let entries = node.and_then(|node| node.value().states.get(&rollout.keys.state)?.as_ref().ok());
    let guarded = |name: &String| rollout.spec.packages.get(name).is_some_and(|package| package.uninstall.enabled);
    entries.is_some_and(|entries| entries.values().any(|entry| guarded(&entry.name)))
}

fn stored<'a>(cx: &Context<'a>, rollout: &RolloutView<'_>) -> Option<Item<'a, Sealed<Report>>> {
    cx.view.get(&cx.inputs.reports, &cx.id(&report::name(rollout.name, cx.view.shard()))).found()
}

fn share(cx: &Context<'_>, of: usize) -> usize {
    (of / usize::from(cx.view.ring().count().get())).max(8)
}

/// `entry` without making the key unless it is new.
fn entry<'m, T: Default>(map: &'m mut std::collections::BTreeMap<String, T>, key: &str) -> &'m mut T {
    if !map.contains_key(key) {
        map.insert(key.into(), T::default());
    }
    map.get_mut(key).expect("it was just inserted")
}

/// Whether the coordinator may be waiting for this change, or would conclude wrongly without it.
fn is_urgent(old: &Report, new: &Report) -> bool {
    let gates = |report: &Report| {
        let census = |one: &Census| {
            (one.members, one.working == 0, one.active == 0, one.eligible == 0, one.complete == one.members)
        };
        let compartments: Vec<_> = report
            .compartments
            .values()
            .map(|one| (census(one), (one.working == 0).then_some((one.erroring, one.complete))))
            .collect();
        (report.basis.clone(), report.nodes, compartments, report.flags.keys().copied().collect::<Vec<_>>())
    };
    let acknowledged = new.pending.is_empty() && (old.seen != new.seen || !old.pending.is_empty());
    // While tickets are being taken, the report that says so is moments away.
    acknowledged || new.pending.is_empty() && gates(old) != gates(new) || old.basis != new.basis
}
