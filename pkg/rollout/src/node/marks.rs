//! A node's status in a rollout, and the keys and conditions that show it.

use super::{Draft, Site, Summary, stamp, visit::Visit, wait::Wait};
use crate::{
    api::{
        own::{ledger::Size, report::Flag},
        peer::{
            kind::Kind,
            state::{Entries, Stage, State, Status, entry_key},
        },
    },
    changes::{events::Note, node_edit::NodeCondition},
};

impl Visit<'_, '_> {
    /// Settles the summary: what the node waits for, its status, and its part in its batch.
    pub fn conclude(&mut self, obstacle: Option<Wait>, wants: bool) {
        let (rollout, open) = (self.rollout, self.record.open_ticket().cloned());
        let ledger = rollout.ledger();
        let limits = rollout.dialect().limits_attempts;
        let current =
            rollout.spec.packages.iter().filter_map(|(name, one)| self.entries.get(&entry_key(name, &one.version)));
        let failing = current.filter(|entry| entry.state == State::Erroring).map(|entry| {
            let record = self.record.packages.get(&entry.name);
            let run = self.record.run(&entry.name);
            let rebooting =
                run.and_then(|run| self.work_of(&entry.name, run)).is_some_and(|w| self.is_rebooting(&entry.name, &w));
            let spent = run.is_some_and(|run| run.spent.is_some());
            let failure = record.and_then(|record| record.failure.clone()).unwrap_or_default();
            let wait = Wait::Failed {
                package: entry.name.clone(),
                stage: entry.stage,
                failure,
                spent,
                since: run.and_then(|run| run.since),
            };
            // A stage with attempts left, or a reboot, has not failed its batch yet.
            (wait, spent || !limits || run.is_none(), rebooting)
        });
        let failing = failing.max_by_key(|(_, for_good, _)| *for_good);
        let timed_out = self.drain_timed_out().filter(|_| open.is_some());
        let erroring = timed_out.is_some() || failing.as_ref().is_some_and(|(_, for_good, _)| *for_good);
        let rebooting = timed_out.is_none() && failing.as_ref().is_some_and(|(.., rebooting)| *rebooting);

        let all_complete = ledger.is_some_and(|ledger| ledger.complete.is_some());
        let blocked = matches!(obstacle, Some(Wait::Ignored | Wait::Taint(_) | Wait::Dependency { .. }));
        let status = match () {
            () if rollout.intent.paused => Status::Paused,
            () if rollout.intent.disabled && !(all_complete && self.summary.done) => Status::Disabled,
            () if self.summary.done => Status::Complete,
            () if blocked => Status::Blocked,
            () if obstacle.is_some() => Status::Waiting,
            () if erroring => Status::Erroring,
            () if open.as_ref().is_some_and(|held| held.started) => Status::InProgress,
            () if rollout.policy.is_err() => Status::Unknown,
            () => Status::Waiting,
        };

        self.summary.blockers = self.blockers();
        let (blockers, since) = (self.summary.blockers.clone(), self.drain_start());
        let halted = || {
            let batch =
                ledger.and_then(|ledger| ledger.compartments.get(rollout.compartment_of(&self.site.node.labels)));
            open.is_none() && batch.is_some_and(|batch| batch.state.should_stop)
        };
        let stuck = self.record.runs().find(|(_, run)| run.stuck.is_some()).and_then(|(package, run)| {
            let failure = self.record.packages[package].failure.clone()?;
            Some(Wait::Failed { package: package.clone(), stage: run.stage, failure, spent: false, since: run.stuck })
        });
        let running = self.record.runs().next();
        let running = running.map(|(package, run)| Wait::Running {
            package: package.clone(),
            stage: run.stage,
            since: run.since,
        });
        let problem = rollout.intent.problem.as_ref().or(rollout.policy.as_ref().err());
        let wait = [
            rollout.intent.paused.then_some(Wait::Paused),
            rollout.intent.disabled.then_some(Wait::Disabled),
            problem.map(|problem| Wait::Rollout(problem.message.clone())),
            rollout
                .unchecked_removals()
                .next()
                .map(|(name, _)| Wait::Rollout(format!("{name} must be uninstalled first"))),
            obstacle.clone(),
            timed_out.map(|since| Wait::DrainTimeout { since }),
            failing.map(|(wait, ..)| wait).or(stuck),
            (!self.record.rejected.is_empty()).then(|| Wait::Rejected(self.record.rejected.clone())),
            (!blockers.is_empty()).then_some(Wait::DrainBlocked { blockers, since }),
            self.summary.wait.take(),
            running,
            halted().then_some(Wait::Halted),
            Some(if open.is_some() { Wait::Drain { pods: Vec::new(), since } } else { Wait::Budget }),
        ];
        let summary = &mut self.summary;
        summary.wait = wait.into_iter().flatten().next().filter(|_| !summary.done);
        summary.flags.extend(matches!(summary.wait, Some(Wait::ProtectedPods(_))).then_some(Flag::NonInterruptPods));
        summary.flags.extend((!self.record.rejected.is_empty()).then_some(Flag::PodRejected));
        summary.status = status;
        summary.working = summary.active && (summary.done || obstacle.is_none() && (!erroring || rebooting));
        let unchanged =
            self.record.ticket.as_ref() == self.site.node.records.get(rollout.name).and_then(|r| r.ticket.as_ref());
        summary.eligible = wants && !summary.active && open.is_none() && unchanged;

        // A new node that is about to be admitted is spared a write that says `waiting`.
        let is_new = summary.entries.is_none() && !self.site.node.annotations.contains_key(&rollout.keys.status);
        let prompt = crate::gates::rollout::are_open(rollout) && ledger.is_some_and(|ledger| !ledger.queueing);
        summary.deferred = is_new && prompt && summary.eligible;
    }

    /// Puts the visit's outcome into the node's write.
    pub fn store(&mut self, stored: Option<&Entries>, wiped: bool) {
        let (keys, node) = (&self.rollout.keys, self.site.node.value());
        if self.rollout.deleting && self.summary.done {
            // The record is about to go. This stage is finished for a later rollout of this name too.
            let waived: Vec<_> =
                self.entries.iter().filter(|(_, entry)| self.is_waived(entry)).map(|(key, _)| key.clone()).collect();
            self.entries
                .iter_mut()
                .filter(|(key, _)| waived.contains(key))
                .for_each(|(_, entry)| entry.stage = Stage::PostInterrupt);
        }
        if wiped && self.entries.is_empty() {
            self.draft.edit.annotate(&keys.state, None);
        } else if stored.map_or(!self.entries.is_empty(), |stored| *stored != self.entries) {
            self.draft.edit.annotate(&keys.state, serde_json::to_string(&self.entries).ok().as_deref());
        }
        if self.clean_up(!self.entries.is_empty()) {
            return;
        }
        let before = node.records.get(self.rollout.name);
        let unrecorded = self.record.packages.iter().any(|(name, package)| {
            package.config.is_some() && before.and_then(|record| record.packages.get(name)?.config.as_ref()).is_none()
        });
        self.summary.flags.extend((unrecorded && !self.summary.active).then_some(Flag::Adopting));
        self.store_record();
        if self.summary.selected && !self.summary.deferred {
            self.mark();
        }
        self.ensure_node_config();
    }

    fn mark(&mut self) {
        let (rollout, status, done) = (self.rollout, self.summary.status, self.summary.done);
        let (keys, name, edit) = (&rollout.keys, rollout.name, &mut self.draft.edit);
        let shown = edit.annotation(&keys.status).map(Status::parse);
        edit.annotate(&keys.status, Some(status.as_str()));
        edit.label(&keys.status, Some(status.as_str()));
        if edit.annotation(&keys.version).is_none() {
            edit.annotate(&keys.version, Some(rollout.dialect().version_stamp));
        }
        // The peer will not update a condition whose message differs from its own.
        let message = format!("{} {name} Ready", rollout.kind);
        let reason = if done { "Complete" } else { "Incomplete" };
        edit.condition(&keys.not_ready, Some(NodeCondition { holds: !done, reason, message }));
        let holds = self.entries.values().any(|entry| matches!(entry.state, State::Erroring | State::Unknown));
        let reason = if holds { "Package(s) Erroring or Unknown" } else { "Not Erroring" };
        let message = format!("Package Erroring or Unknown for {name}");
        edit.condition(&keys.erroring, Some(NodeCondition { holds, reason, message }));

        // A node counts as complete only once it shows it and has been uncordoned.
        let stored_open = self.site.node.records.get(name).is_some_and(crate::api::own::record::Record::is_at_work);
        let was_incomplete =
            edit.changes_condition(&keys.not_ready) && self.site.node.conditions.contains_key(&keys.not_ready);
        self.summary.finishing = done && (stored_open || was_incomplete || self.draft.released_cordon);
        if shown != Some(status) && status == Status::Complete && rollout.size() == Size::Small {
            self.tell(false, &Note::normal("State", &format!("{name} is complete on node {}", self.node_name())));
        }
        if shown != Some(status) && matches!(self.summary.wait, Some(Wait::DrainTimeout { .. })) {
            let message = format!("{name}: node {} was not drained within drainConfig.timeout", self.node_name());
            [false, true]
                .into_iter()
                .for_each(|on_rollout| self.tell(on_rollout, &Note::warning("Drain", "DrainTimeout", &message)));
        }
    }

    /// Removes a deleted rollout's keys once its work on the node is over. Returns whether it did.
    pub fn clean_up(&mut self, keep_state: bool) -> bool {
        let over = self.summary.done && !self.record.is_at_work();
        if self.rollout.deleting && (!over || !self.works.is_empty()) {
            self.summary.flags.push(Flag::Uncleaned);
        }
        if !self.rollout.deleting || !over {
            return false;
        }
        let (keys, edit) = (&self.rollout.keys, &mut self.draft.edit);
        let before = edit.changes();
        edit.record(self.rollout.name, None);
        if self.summary.selected {
            // A later rollout of this name inherits what is still installed.
            let kept = |key: &&String| keep_state && [&keys.state, &keys.version].contains(key);
            keys.annotations().into_iter().filter(|key| !kept(key)).for_each(|key| edit.annotate(key, None));
            edit.label(&keys.status, None);
            [&keys.not_ready, &keys.erroring].into_iter().for_each(|kind| edit.condition(kind, None));
        }
        let stored = self.site.node.records.contains_key(self.rollout.name);
        self.summary.flags.extend((stored || edit.changes() != before).then_some(Flag::Uncleaned));
        true
    }
}

/// Keeps the label that sums up all NodeWrights on a node, and notes when they first were complete.
pub(super) fn summarize(site: &Site<'_>, summaries: &[Summary<'_>], draft: &mut Draft<'_>) {
    let all = site.cx.rollouts.iter().zip(summaries);
    let counted: Vec<_> = all
        .filter(|(one, summary)| one.dialect().summarizes_nodes && summary.selected && !one.intent.disabled)
        .filter(|(one, summary)| !(one.is_invalid() || one.deleting && summary.done))
        .collect();
    let (kind, edit) = (Kind::NodeWright, &mut draft.edit);
    let label = kind.key("status");
    let unwritten = !site.node.labels.contains_key(&label) && counted.iter().all(|(_, summary)| summary.deferred);
    if unwritten || counted.iter().any(|(one, _)| one.ledger().is_none()) {
        return;
    }
    let any = |status: &Status| counted.iter().any(|(_, summary)| summary.status == *status);
    let worst =
        [Status::Erroring, Status::Blocked, Status::InProgress, Status::Paused, Status::Waiting, Status::Unknown]
            .into_iter()
            .find(any);
    let status = (!counted.is_empty()).then_some(worst.unwrap_or(Status::Complete));
    edit.label(&label, status.map(Status::as_str));
    if status == Some(Status::Complete) && edit.annotation(&kind.key("bootstrappedAt")).is_none() {
        edit.label(&kind.key("bootstrapped"), Some("true"));
        edit.annotate(&kind.key("bootstrappedAt"), Some(&stamp(site.cx.now)));
    }
}
