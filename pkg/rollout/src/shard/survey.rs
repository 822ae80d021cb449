//! Sums a shard's nodes up into one report for a rollout.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use shoal_runtime::{Item, ObjectId};

use super::{group_survey, outlook_survey::OutlookSurvey, wave_survey};
use crate::{
    api::{
        own::{
            groups::GroupCount,
            ledger::{Ledger, Size, Ticket},
            record::Record,
            report::{BatchCensus, Candidate, Detail, Flag, LatestStage, Placed, Rank, Report, Tally},
            visit::Ailment,
            wait::{WaitCode, WaitReason},
            wave_census::WaveCensus,
        },
        peer::state::{Entries, Status, entry_key},
    },
    coordinator::basis,
    node::Summary,
    observe::{context::Context, node::ObservedNode, rollout::RolloutView},
    rules::{groups, load::Load, ticket},
    syntax::time::whole_seconds,
};

/// How many admitted nodes all shards together name.
const NAMED: usize = 1024;
const SMALLEST_SHARE: usize = 8;

pub(super) struct Survey<'a> {
    cx: &'a Context<'a>,
    pub rollout: &'a RolloutView<'a>,
    report: Report,
    /// Making a code is slow, so that is done once for each reason, at the end.
    reasons: BTreeMap<WaitReason, Tally>,
    waiting_since: BTreeMap<WaitReason, Timestamp>,
    groups: BTreeMap<String, GroupCount>,
    outlook: OutlookSurvey,
}

/// One node, as it stands in the surveyed rollout.
struct Surveyed<'n> {
    node: Item<'n, ObservedNode>,
    summary: &'n Summary<'n>,
    record: Option<&'n Record>,
    compartment: &'n str,
    /// The present second, if the node is postponed. A wait that it would begin has a new date in each pass.
    unwritten_from: Option<Timestamp>,
}

impl Surveyed<'_> {
    fn name(&self) -> String {
        self.node.name().to_owned()
    }

    /// A node is complete only once it shows that.
    fn is_complete(&self) -> bool {
        self.summary.done && !self.summary.done_is_unwritten
    }

    fn status(&self) -> Status {
        match self.summary.status {
            Status::Complete if self.summary.done_is_unwritten => Status::InProgress,
            status => status,
        }
    }

    /// It is failing, and that has ended its part in its batch.
    fn has_failed(&self) -> bool {
        self.summary.status == Status::Erroring && !self.summary.working
    }

    /// When its wait began, or else when it was admitted.
    fn waiting_since(&self) -> Option<Timestamp> {
        let began = self.summary.wait.as_ref()?.since;
        began
            .filter(|began| self.unwritten_from.is_none_or(|now| *began < now))
            .or_else(|| Some(self.record?.open_ticket()?.since))
    }

    fn wait_reason(&self) -> Option<&WaitReason> {
        self.summary.wait.as_ref().map(|wait| &wait.reason)
    }
}

impl<'a> Survey<'a> {
    pub fn new(cx: &'a Context<'a>, rollout: &'a RolloutView<'a>) -> Self {
        let shard = cx.view.shard();
        let report = Report {
            rollout: rollout.name.into(),
            shard: shard.0,
            basis: basis::of(rollout, cx),
            seen: rollout.ledger().map_or(0, |ledger| ledger.issued_to(shard)),
            nodes: cx.view.undecodable(&cx.inputs.nodes).count() as u32,
            waves: rollout.rollout_policy().map(|_| WaveCensus::default()),
            ..Report::default()
        };
        Self {
            cx,
            rollout,
            report,
            reasons: BTreeMap::new(),
            waiting_since: BTreeMap::new(),
            groups: BTreeMap::new(),
            outlook: OutlookSurvey::default(),
        }
    }

    pub fn add(&mut self, node: Item<'_, ObservedNode>, summary: &Summary<'_>) {
        self.report.nodes += 1;
        if !summary.selected && summary.flags.contains(&Flag::Uncleaned) {
            self.report.flags.entry(Flag::Uncleaned).or_default().add(|| node.name().into());
        }
        if summary.skipped {
            self.report.skipped.add(|| node.name().into());
        }
        if let Some(census) = self.report.waves.as_mut().filter(|_| summary.selected || summary.skipped) {
            wave_survey::add(census, self.rollout, node, summary);
        }
        if summary.passed_over {
            // It may owe interrupts for config edits, which it must record before the next goes out.
            if summary.flags.contains(&Flag::Adopting) {
                self.report.flags.entry(Flag::Adopting).or_default().add(|| node.name().into());
            }
            let state = if node.down_since.is_some() { "NotReady" } else { "cordoned" };
            return self.report.passed_over.add(|| format!("{} ({state})", node.name()));
        }
        if !summary.selected && !summary.active {
            return;
        }

        let record = node.value().records.get(self.rollout.name);
        let compartment = self.rollout.compartment_of(&node.labels);
        let unwritten_from = self.cx.view.is_queued(node.name()).then(|| whole_seconds(self.cx.now));
        let one = Surveyed { node, summary, record, compartment, unwritten_from };
        self.count_against_budget(&one);
        self.count_in_group(&one);
        if summary.selected {
            self.count_member(&one);
            self.tally(&one);
            self.count_packages(&one);
            self.note_latest_stage(&one);
            self.add_detail(&one);
            self.outlook.add(self.cx, self.rollout, &node, summary);
        }
    }

    fn count_against_budget(&mut self, one: &Surveyed<'_>) {
        let census = entry(&mut self.report.compartments, one.compartment);
        census.active += u32::from(one.summary.active);
        census.ill += u32::from(one.summary.is_only_ill && self.report.waves.is_some());
        census.working += u32::from(one.summary.working || one.summary.done_is_unwritten);

        if let Some(held) = one.record.and_then(Record::open_ticket)
            && self.report.admitted.len() < self.share_of(NAMED)
        {
            self.report.admitted.insert(one.name(), held.since);
        }
    }

    fn count_in_group(&mut self, one: &Surveyed<'_>) {
        if let Some(rule) = self.rollout.rollout_policy().and_then(|policy| policy.groups.as_ref())
            && self.cx.goes_with_its_group(self.rollout, &one.node)
            && let Some(count) = group_survey::count(self.rollout, &one.node, one.summary)
        {
            entry(&mut self.groups, rule.group_of(&one.node.labels)).add(&count);
        }
    }

    fn count_member(&mut self, one: &Surveyed<'_>) {
        let candidate = one.summary.eligible.then(|| self.candidate(one));
        let placed =
            one.summary.placed.then(|| Placed { candidate: self.candidate(one), is_ill: one.summary.is_only_ill });
        let outcome = self.outcome_in_batch(one);

        let census = entry(&mut self.report.compartments, one.compartment);
        census.members += 1;
        census.uncounted += u32::from(one.summary.load == Load::Uncounted);
        census.complete += u32::from(one.is_complete());
        census.erroring += u32::from(one.has_failed());
        census.in_progress += u32::from(one.status() == Status::InProgress);
        if let Some(candidate) = candidate {
            census.eligible += 1;
            census.exempt += u32::from(candidate.precedence.is_exempt());
            census.candidates.push(candidate);
        }
        if let Some(placed) = placed {
            census.placed.push(placed);
        }
        if let Some(outcome) = outcome {
            census.add_to_batch(outcome);
        }

        for compartment in self.rollout.matching(&one.node.labels) {
            *entry(&mut self.report.matches, compartment) += 1;
        }
    }

    fn candidate(&self, one: &Surveyed<'_>) -> Candidate {
        let never_had_a_ticket = one.record.is_none_or(|record| record.ticket.is_none());
        let rank = if one.status() == Status::Erroring {
            Rank::FAILED_BEFORE
        } else if never_had_a_ticket && self.rollout.status.node_priority.contains_key(one.node.name()) {
            Rank::ADMITTED_BY_PEER
        } else {
            Rank::ORDINARY
        };
        let precedence = wave_survey::precedence(self.rollout, &one.node);
        Candidate {
            precedence,
            rank,
            evictions: one.summary.load.evictions(),
            created: one.node.created,
            node: one.name(),
            uid: one.node.uid().into(),
        }
    }

    /// How the node has ended, if it has, and if the open batch admitted it.
    fn outcome_in_batch(&self, one: &Surveyed<'_>) -> Option<BatchCensus> {
        let held = one.record?.ticket.as_ref()?;
        let first_ticket = self.rollout.ledger()?.compartments.get(one.compartment)?.batch?.first_ticket?;
        if held.number < first_ticket || held.ledger != self.rollout.ledger_uid() {
            return None;
        }

        // Until its first stage starts, a node may still show a failure from before this ticket.
        let has_tried = || held.started || one.wait_reason() == Some(&WaitReason::DrainTimedOut);
        if one.is_complete() {
            Some(BatchCensus { first_ticket, succeeded: 1, failed: 0 })
        } else if one.has_failed() && has_tried() {
            Some(BatchCensus { first_ticket, succeeded: 0, failed: 1 })
        } else {
            None
        }
    }

    /// Lists the node under its status, its wait and its flags.
    fn tally(&mut self, one: &Surveyed<'_>) {
        let name = || one.name();
        self.report.statuses.entry(one.status()).or_default().add(name);
        if let Some(reason) = one.wait_reason() {
            self.reasons.entry(reason.clone()).or_default().add(name);
            if let Some(since) = one.waiting_since() {
                let earliest = self.waiting_since.entry(reason.clone()).or_insert(since);
                *earliest = since.min(*earliest);
            }
        }

        let name_and_time = || format!("{} (since {})", one.name(), one.node.down_since.unwrap_or_default());
        match one.wait_reason() {
            Some(WaitReason::FellIll) => self.report.unhealthy.add(name_and_time),
            Some(WaitReason::NotBackFromReboot | WaitReason::DownAtWork) => self.report.not_back.add(name_and_time),
            Some(_) | None => {}
        }
        if let Some(ailment) = self.lasting_ailment(one) {
            self.report.unhealthy.add(|| format!("{} ({}, since {})", one.name(), ailment.wait(), ailment.since));
        }

        for flag in BTreeSet::from_iter(&one.summary.flags) {
            self.report.flags.entry(*flag).or_default().add(name);
        }
        for blocker in &one.summary.blockers {
            let pod = || format!("{}/{} on {}", blocker.namespace, blocker.name, one.node.name());
            self.report.flags.entry(Flag::from(blocker.reason)).or_default().add(pod);
        }
    }

    /// What ails a node that has fallen ill or has failed to become healthy, unless that is said already.
    fn lasting_ailment<'n>(&self, one: &Surveyed<'n>) -> Option<&'n Ailment> {
        let record = one.record.filter(|_| self.report.waves.is_some())?;
        let visit = record.visit.as_ref().filter(|visit| visit.is_failing() || record.has_fallen_ill())?;
        visit.ailment.as_ref().filter(|_| one.wait_reason() != Some(&WaitReason::FellIll))
    }

    fn count_packages(&mut self, one: &Surveyed<'_>) {
        for (key, package) in one.summary.entries.into_iter().flatten() {
            let count = entry(&mut self.report.packages, key);
            count.add(package.stage, package.state, 1);
            count.restarts = count.restarts.saturating_add(package.restarts);
        }
        let is_out_of_reach = one.wait_reason().is_some_and(WaitReason::puts_out_of_reach);
        for (name, package) in &self.rollout.spec.packages {
            let key = || entry_key(name, &package.version);
            if one.summary.settled.contains(&name.as_str()) {
                entry(&mut self.report.packages, &key()).settled += 1;
            } else if is_out_of_reach {
                entry(&mut self.report.packages, &key()).out_of_reach += 1;
            }
        }
    }

    fn note_latest_stage(&mut self, one: &Surveyed<'_>) {
        let runs = one.record.into_iter().flat_map(Record::runs);
        for (package, run) in runs.filter(|(_, run)| !run.stage.is_interrupt()) {
            if let Some(since) = run.since
                && self.report.latest.as_ref().is_none_or(|latest| since > latest.since)
            {
                let description = format!("{package}:{} {} on node {}", run.version, run.stage, one.node.name());
                self.report.latest = Some(LatestStage { since, description });
            }
        }
    }

    fn add_detail(&mut self, one: &Surveyed<'_>) {
        let has_room = self.report.detail.len() <= self.cx.settings.status_node_limit as usize;
        if has_room && self.rollout.size() != Size::Large {
            let detail = Detail::new(one.status(), &one.node.boot_id, one.summary.entries.unwrap_or(&Entries::new()));
            self.report.detail.insert(one.name(), detail);
        }
    }

    pub fn finish(mut self, ledger: &Ledger) -> Report {
        let ours = ledger.tickets.iter().filter(|ticket| self.cx.view.owns(&ticket.node));
        self.report.pending = ours.filter(|ticket| self.is_pending(ticket)).map(|ticket| ticket.number).collect();

        let offered = self.share_of(self.cx.settings.round_size.candidates);
        for census in self.report.compartments.values_mut() {
            census.candidates.sort();
            census.candidates.truncate(offered);
            census.placed.sort();
            census.placed.truncate(offered);
        }

        if self.rollout.rollout_policy().is_some_and(|policy| policy.groups.is_some()) {
            self.report.groups = Some(groups::census(self.groups, self.rollout.open_groups()));
        }
        let reasons = self.reasons.into_iter().map(|(reason, tally)| (WaitCode::of(&reason), tally));
        let waiting_since = self.waiting_since.into_iter().map(|(reason, since)| (WaitCode::of(&reason), since));
        Report {
            reasons: reasons.collect(),
            waiting_since: waiting_since.collect(),
            outlook: self.outlook.finish(),
            ..self.report
        }
    }

    /// Whether the ticket's node may yet take it.
    fn is_pending(&self, ticket: &Ticket) -> bool {
        let node = self.cx.view.get(&self.cx.inputs.nodes, &ObjectId::cluster(&ticket.node)).found();
        let Some(node) = node.filter(|node| node.uid() == ticket.uid) else { return false };
        match node.records.get(self.rollout.name) {
            Some(record) => !ticket::is_recorded(record.ticket.as_ref(), self.rollout.ledger_uid(), ticket),
            // A node that a deletion has cleaned keeps no record, and has no work to start.
            None => !self.rollout.deleting || self.has_something_to_uninstall(&node),
        }
    }

    fn has_something_to_uninstall(&self, node: &ObservedNode) -> bool {
        let Some(Ok(entries)) = node.states.get(&self.rollout.keys.state) else { return false };
        let packages = &self.rollout.spec.packages;
        entries.values().any(|entry| packages.get(&entry.name).is_some_and(|package| package.uninstall.enabled))
    }

    /// This shard's part of a number that all shards share.
    fn share_of(&self, whole: usize) -> usize {
        (whole / self.cx.shard_count()).max(SMALLEST_SHARE)
    }
}

/// `entry` without making the key unless it is new.
fn entry<'m, T: Default>(map: &'m mut BTreeMap<String, T>, key: &str) -> &'m mut T {
    if !map.contains_key(key) {
        map.insert(key.into(), T::default());
    }
    map.get_mut(key).expect("it was just inserted")
}
