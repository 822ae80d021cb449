//! What a node's pods have done: adopting the peer's, recording results, and deleting the stale.

use std::time::Duration;

use serde_json::json;
use shoal_runtime::{Item, Write};

use super::visit::Visit;
use crate::{
    api::{
        own::{
            ledger::Size,
            record::{Failed, InterruptId, Run, Spent},
            report::Flag,
        },
        peer::{
            spec::{Interrupt, InterruptKind, Package},
            state::{Stage, State, entry_key},
        },
    },
    changes::events::Note,
    observe::stage_pod::{Progress, StagePod},
    rules::lifecycle::{self, Goal},
    runner::pod,
    syntax::time::{remaining, seconds_up, whole_seconds},
};

/// After this long without a container starting, a Skyhook's package is `erroring`.
const STUCK_IS_ERROR: Duration = Duration::from_secs(60);
const STUCK_IS_REPORTED: Duration = Duration::from_secs(120);
/// A reboot kills its own container, so this many restarts are no sign of trouble.
const REBOOT_RESTARTS: u32 = 3;

fn backoff(attempts: u32) -> Duration {
    Duration::from_secs(10 << attempts.saturating_sub(1).min(5))
}

pub(super) fn delete(work: &Item<'_, StagePod>) -> Write {
    match (work.is_job, work.is_live()) {
        (true, _) => work.delete().foreground(),
        (false, true) => work.delete(),
        // Nothing in it can touch the host any more, so the next stage need not wait for the kubelet.
        (false, false) => work.delete().grace_period(0),
    }
}

impl<'a> Visit<'a, '_> {
    pub fn work_of(&self, package: &str, run: &Run) -> Option<Item<'a, StagePod>> {
        self.works.iter().copied().find(|work| {
            let fits = work.purpose.as_ref().is_some_and(|one| {
                (one.name.as_str(), &one.version, one.stage, one.invalid) == (package, &run.version, run.stage, false)
            });
            fits && (work.run.as_ref() == Some(&run.id) || work.uid() == run.id)
        })
    }

    pub fn is_recorded(&self, work: &Item<'_, StagePod>) -> bool {
        self.record.runs().any(|(package, run)| self.work_of(package, run).is_some_and(|own| own.uid() == work.uid()))
    }

    pub fn is_rebooting(&self, package: &str, work: &StagePod) -> bool {
        let reboots = self
            .record
            .run(package)
            .and_then(|run| run.carries.as_ref())
            .is_some_and(|(one, _)| one.kind == InterruptKind::Reboot);
        reboots && work.bound && work.is_live() && !work.terminating && work.restarts < REBOOT_RESTARTS
    }

    /// A run's ID is the Node's version: the write that records it is conditional on that, so
    /// no two runs of a package can share one.
    pub fn new_run(&self, name: &str, package: &Package, stage: Stage) -> Run {
        let (settings, limits) = (self.cx.settings, self.rollout.dialect().limits_attempts);
        let timeout = package.stage_timeout.map(|timeout| timeout.0).or(limits.then_some(settings.stage_timeout));
        Run {
            id: self.site.node.version().to_string(),
            version: package.version.clone(),
            stage,
            spec: pod::spec_digest(package),
            config: self.revision(name).map(Into::into),
            since: Some(whole_seconds(self.cx.now)),
            timeout: timeout.map_or(0, seconds_up),
            retries: limits.then_some(settings.backoff_limit),
            failures: 0,
            losses: 0,
            not_before: None,
            stuck: None,
            spent: None,
            carries: None,
        }
    }

    fn revision(&self, package: &str) -> Option<&'a str> {
        Some(self.rollout.configs.get(package)?.live?.value().revision())
    }

    /// Takes over what the peer, or a lost record, left. Once a node is admitted, only pods that
    /// shoal recorded beforehand count.
    pub fn adopt(&mut self) {
        if self.record.open_ticket().is_some_and(|held| held.ledger == self.rollout.ledger_uid()) {
            return;
        }
        for entry in self.entries.values().filter(|entry| self.rollout.spec.packages.contains_key(&entry.name)) {
            let record = self.record.packages.entry(entry.name.clone()).or_default();
            if record.dir.is_empty() && record.undo.is_none() {
                // The peer's last pod is gone, so the present generation is the best guess.
                record.dir = pod::dir(self.cx.settings, self.rollout, &entry.name, &entry.version);
                let done = matches!(
                    (entry.stage, entry.state),
                    (Stage::Interrupt, State::Complete) | (Stage::PostInterrupt, _)
                );
                let open = entry.stage.is_interrupt() && !done;
                record.interrupt = (done || open).then(|| InterruptId {
                    base: pod::id_base(self.rollout),
                    open,
                    ..InterruptId::default()
                });
            }
        }
        for work in self.works.clone() {
            let Some(purpose) = work.purpose.as_ref().filter(|one| !one.invalid && work.bound && !work.terminating)
            else {
                continue;
            };
            let entry = self.entries.get(&entry_key(&purpose.name, &purpose.version));
            let open = entry.is_some_and(|entry| entry.stage == purpose.stage && entry.state != State::Complete);
            let taken = self.record.run(&purpose.name).is_some_and(|run| self.work_of(&purpose.name, run).is_some());
            // A pod of shoal's own that the record does not name is a stale one.
            let disowned =
                work.run.is_some() && self.site.node.records.get(self.rollout.name).is_some_and(|r| r.ticket.is_some());
            let Some(package) = self.rollout.spec.packages.get(&purpose.name) else { continue };
            if !open || taken || disowned || work.progress == Progress::Void {
                continue;
            }
            let mut run = Run {
                id: work.uid().into(),
                version: purpose.version.clone(),
                since: Some(work.created),
                ..self.new_run(&purpose.name, package, purpose.stage)
            };
            let same_env = package
                .env
                .iter()
                .all(|one| work.launch.env.get(&one.name) == Some(&one.value.clone().unwrap_or_default()));
            let same_image =
                (purpose.image.as_str(), purpose.container_sha.as_str()) == (package.repository(), package.digest());
            if !(purpose.stage.is_interrupt() || work.is_job || same_env && same_image) {
                continue;
            }
            let owed = self
                .owed(&purpose.name, package)
                .unwrap_or(Interrupt { kind: InterruptKind::Noop, services: Vec::new() });
            let record = self.record.package(&purpose.name);
            record.dir = work.launch.args.get(2).unwrap_or(&record.dir).clone();
            if purpose.stage.is_interrupt() {
                run.carries = Some((owed, Vec::new()));
                let id = work.launch.env.get("SKYHOOK_RESOURCE_ID").and_then(|id| id.split('_').next());
                record.interrupt = id
                    .map(|base| InterruptId { base: base.into(), open: true, ..InterruptId::default() })
                    .or(record.interrupt.take());
            }
            record.run = Some(run);
        }
    }

    pub fn collect_results(&mut self) {
        let runs: Vec<_> = self.record.runs().map(|(package, run)| (package.clone(), run.clone())).collect();
        for (package, run) in runs {
            let run = self.follow(&package, run);
            self.record.package(&package).run = run;
        }
        for (package, record) in &mut self.record.packages {
            let stages = || self.entries.values().filter(|entry| entry.name == *package);
            if !stages().any(|entry| entry.stage.is_interrupt() && entry.state != State::Complete) {
                record.interrupt.iter_mut().for_each(|id| id.open = false);
            }
            if record.run.is_none() && !stages().any(|entry| entry.state == State::Erroring) {
                record.failure = None;
            }
        }
    }

    /// Applies what a run's pod has done. Returns the run, unless it is over.
    fn follow(&mut self, package: &str, mut run: Run) -> Option<Run> {
        let key = entry_key(package, &run.version);
        let entry = self.entries.get(&key).filter(|entry| entry.stage == run.stage);
        let state =
            entry.map(|entry| entry.state).filter(|state| !matches!(state, State::Complete | State::Skipped))?;
        let work = self.work_of(package, &run);
        if self.is_stale(package, &run, work, state) {
            return None;
        }
        if let Some(spent) = run.spent {
            let ttl = remaining(spent.at, self.cx.settings.failed_ttl, self.cx.now)?;
            self.draft.again_in(ttl);
            let asked_to_retry = state != State::Erroring || spent.kept && work.is_none_or(|work| work.terminating);
            return (!asked_to_retry).then_some(run);
        }
        let Some(work) = work.filter(|work| !work.terminating) else { return Some(run) };
        let pausing = self.rollout.intent.paused && self.rollout.dialect().pause_stops_pods;
        match &work.progress {
            Progress::Succeeded => {
                self.succeed(package, &key, &run, work.restarts);
                return None;
            }
            Progress::Void => return None,
            _ if pausing && work.is_live() => {
                return Some(Run { id: self.fresh_id(), since: None, stuck: None, ..run });
            }
            Progress::Dead(failure) if work.is_job => {
                run.failures = work.restarts.max(run.retries.unwrap_or(0));
                self.fail(package, &key, &mut run, failure.clone());
                run.spent = Some(Spent { at: whole_seconds(self.cx.now), kept: false });
                run.id = self.fresh_id();
            }
            Progress::Dead(failure) => self.fail(package, &key, &mut run, failure.clone()),
            Progress::Lost(failure) => {
                run.losses += 1;
                let pause = Duration::from_secs(1 << run.losses.min(8));
                self.replace(&mut run, pause);
                self.stuck(package, &key, &mut run, failure);
            }
            Progress::Failing(failure) => {
                self.mark_erroring(package, &key, work.restarts, failure.clone());
                let reboot = run.carries.as_ref().is_some_and(|(one, _)| one.kind == InterruptKind::Reboot);
                if !reboot && run.retries.is_some_and(|retries| work.restarts >= retries) {
                    self.spend(package, &mut run);
                }
            }
            Progress::Stuck(failure) => self.stuck(package, &key, &mut run, failure),
            Progress::Running => run.stuck = None,
            Progress::Starting => {}
        }
        if work.is_live() && !work.is_job && work.bound && run.spent.is_none() && run.timeout > 0 {
            let start = if run.stage.is_interrupt() { run.since.unwrap_or(work.created) } else { work.created };
            // The API server's times are cut to whole seconds, so allow for the part cut off.
            match remaining(start, Duration::from_secs(u64::from(run.timeout) + 1), self.cx.now) {
                Some(left) => self.draft.again_in(left),
                None => {
                    let reason = format!("stageTimeout of {} s exceeded", run.timeout);
                    let known = self.record.packages.get(package).and_then(|one| one.failure.clone());
                    let failure = Failed { reason, ..known.filter(|_| run.stuck.is_some()).unwrap_or_default() };
                    run.failures = if run.stage.is_interrupt() {
                        run.failures.max(run.retries.unwrap_or(0))
                    } else {
                        run.failures
                    };
                    self.fail(package, &key, &mut run, failure);
                }
            }
        }
        Some(run)
    }

    /// A stale pod is deleted, and its result never recorded.
    fn is_stale(&self, name: &str, run: &Run, work: Option<Item<'_, StagePod>>, state: State) -> bool {
        let sound =
            work.is_some_and(|w| w.is_healthy() || w.progress == Progress::Succeeded || self.is_rebooting(name, &w));
        let protected = sound && (run.stage.is_interrupt() || work.is_some_and(|work| work.is_job));
        if protected || self.rollout.intent.paused && self.summary.selected && !self.rollout.deleting {
            return false;
        }
        match self.package(name).filter(|package| package.version == run.version) {
            None => !(sound && run.stage.is_uninstall() && self.summary.selected),
            Some(package) => {
                let corrected = state == State::Erroring && run.config.as_deref() != self.revision(name);
                self.rollout.goal(package) == Goal::Leave || run.spec != pod::spec_digest(package) || corrected
            }
        }
    }

    fn succeed(&mut self, package: &str, key: &str, run: &Run, restarts: u32) {
        self.entries.get_mut(key).into_iter().for_each(|entry| entry.restarts = restarts.max(run.failures));
        let has_interrupt = self.rollout.spec.packages.get(package).is_some_and(|one| one.interrupt.is_some());
        lifecycle::succeed(&mut self.entries, key, has_interrupt);
        if let (Stage::UninstallInterrupt, Some((_, others))) = (run.stage, &run.carries) {
            let carried =
                self.entries.values().filter(|entry| entry.stage == run.stage && others.contains(&entry.name));
            let carried: Vec<_> = carried.map(|entry| entry.name.clone()).collect();
            self.entries.retain(|_, entry| !carried.contains(&entry.name));
        }
        self.record.package(package).failure = None;
        if self.rollout.size() == Size::Small {
            let message = format!("{}: {package} {} finished {}", self.rollout.name, run.version, run.stage);
            self.tell(false, &Note::normal("Apply", &message));
        }
    }

    fn mark_erroring(&mut self, package: &str, key: &str, restarts: u32, failure: Failed) {
        if let Some(entry) = self.entries.get_mut(key) {
            (entry.state, entry.restarts) = (State::Erroring, restarts.max(entry.restarts));
        }
        self.record.package(package).failure = Some(failure);
    }

    /// One attempt has failed for good. The next gets a new pod.
    fn fail(&mut self, package: &str, key: &str, run: &mut Run, failure: Failed) {
        run.failures += 1;
        self.mark_erroring(package, key, run.failures, failure);
        if run.retries.is_some_and(|retries| run.failures > retries) {
            self.spend(package, run);
        } else {
            self.replace(run, backoff(run.failures));
            run.since = run.since.filter(|_| !run.stage.is_interrupt() || run.retries.is_some());
        }
    }

    fn spend(&mut self, package: &str, run: &mut Run) {
        run.spent = Some(Spent { at: whole_seconds(self.cx.now), kept: true });
        let message =
            format!("{}: {package} {} is out of attempts on node {}", self.rollout.name, run.stage, self.node_name());
        let note = match run.stage.is_interrupt() {
            true => Note::warning("Interrupt", "RestartLimitExceeded", &message),
            false => Note::warning("Apply", "AttemptsExhausted", &message),
        };
        [false, true].into_iter().for_each(|about_rollout| self.tell(about_rollout, &note));
    }

    fn fresh_id(&self) -> String {
        self.site.node.version().to_string()
    }

    fn replace(&self, run: &mut Run, after: Duration) {
        run.id = self.fresh_id();
        run.not_before = self.cx.now.checked_add(after).ok();
    }

    /// No container can start, or pods keep being lost.
    fn stuck(&mut self, package: &str, key: &str, run: &mut Run, failure: &Failed) {
        let (since, now) = (*run.stuck.get_or_insert(whole_seconds(self.cx.now)), self.cx.now);
        let known = &mut self.record.package(package).failure;
        let reported = known.as_ref().is_some_and(|known| known.reason == "ImagePullFailed");
        // The kubelet swaps between two reasons, which is not worth a write each time.
        known.get_or_insert_with(|| failure.clone());
        match remaining(since, STUCK_IS_ERROR, now) {
            Some(left) => self.draft.again_in(left),
            None if self.rollout.dialect().pull_failure_is_error => {
                self.entries.get_mut(key).into_iter().for_each(|entry| entry.state = State::Erroring);
            }
            None => {}
        }
        match remaining(since, STUCK_IS_REPORTED, now) {
            _ if !failure.reason.contains("Image") => {}
            Some(left) => self.draft.again_in(left),
            None => {
                self.summary.flags.push(Flag::ImagePullFailed);
                if !reported {
                    self.record.package(package).failure =
                        Some(Failed { reason: "ImagePullFailed".into(), ..failure.clone() });
                    let message = format!(
                        "node {} cannot pull the image of {}: {}",
                        self.node_name(),
                        failure.container,
                        failure.output
                    );
                    self.tell(true, &Note::warning("Apply", "ImagePullFailed", &message));
                }
            }
        }
    }

    /// Deletes every pod that no run claims, and keeps the others in order.
    pub fn delete_stale_pods(&mut self) {
        let rollout = self.rollout;
        let hands_off =
            rollout.intent.paused && !rollout.dialect().pause_stops_pods && self.summary.selected && !rollout.deleting;
        for work in self.works.clone().into_iter().filter(|work| !work.terminating) {
            let own =
                self.record.runs().find(|(name, run)| self.work_of(name, run).is_some_and(|w| w.uid() == work.uid()));
            let write = match own.map(|(_, run)| run) {
                None if hands_off && work.bound && work.is_live() => continue,
                None => delete(&work),
                // Every pass binds an unbound pod or deletes it, so that none waits for a late bind.
                Some(_) if !work.bound && !self.draft.binds(&work) => delete(&work),
                Some(_) if work.is_job => continue,
                Some(run) if run.spent.is_some() && work.is_live() && work.deadline != Some(1) => {
                    work.patch(json!({"spec": {"activeDeadlineSeconds": 1}}))
                }
                Some(_)
                    if rollout.intent.deleted.is_none()
                        && work.owner.as_ref().is_some_and(|uid| *uid != rollout.intent.uid) =>
                {
                    // It would go with the Skyhook that this NodeWright supersedes.
                    self.summary.flags.push(Flag::Adopting);
                    let owners = &rollout.owned_metadata(self.cx.settings, "")["ownerReferences"];
                    work.patch(json!({"metadata": {"ownerReferences": owners}}))
                }
                Some(_) => continue,
            };
            self.draft.writes.push(write);
        }
    }
}
