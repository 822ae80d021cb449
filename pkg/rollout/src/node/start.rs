//! Starting stages on an admitted node: which packages go next, and when their pods may be bound.

use shoal_runtime::{Item, Verb, Write};

use super::{
    Draft,
    visit::{Task, Visit},
    wait::Wait,
};
use crate::{
    api::{
        own::{ledger::Size, record::InterruptId},
        peer::{
            spec::{Interrupt, InterruptKind},
            state::{Stage, State, entry_key},
        },
    },
    changes::events::Note,
    observe::stage_pod::{Progress, StagePod},
    rules::lifecycle::{self, Goal},
    runner::{
        node_config_map,
        pod::{self, Blueprint},
    },
    syntax::time::whole_seconds,
};

impl Draft<'_> {
    /// Whether this pass binds the pod, or is reading what it needs to decide that.
    pub(super) fn binds(&self, work: &Item<'_, StagePod>) -> bool {
        let binding = |write: &Write| write.verb() == Verb::Post && write.object() == work.id();
        !self.asks.is_empty() || self.writes.iter().any(binding)
    }
}

/// The tasks that may run now, in name order: uninstalls first, dependants before what they
/// depend on; then installs whose dependencies have all finished.
fn runnable<'t, 'a>(tasks: &'t [Task<'a>]) -> Vec<&'t Task<'a>> {
    let leaves = |task: &Task<'_>| task.goal == Goal::Uninstall || task.stage.is_uninstall();
    let needs = |task: &Task<'_>, other: &Task<'_>| task.package.depends_on.contains_key(other.name);
    let free = |task: &&Task<'_>| match leaves(task) {
        true => !task.stage.is_uninstall() || !tasks.iter().any(|other| leaves(other) && needs(other, task)),
        false => !tasks.iter().any(|other| leaves(other) || needs(task, other)),
    };
    tasks.iter().filter(free).collect()
}

impl<'a> Visit<'a, '_> {
    pub fn start(&mut self, tasks: &[Task<'a>]) {
        self.note_rejection();
        // The node is cordoned before its first pod if any package will need it.
        if tasks.iter().any(Task::is_disruptive) && !self.cordon() {
            return;
        }
        let runnable = runnable(tasks);
        let (interrupts, mut stages): (Vec<&Task<'_>>, Vec<_>) =
            runnable.into_iter().partition(|task| task.stage.is_interrupt());
        if self.rollout.spec.serial {
            let at_work = stages.iter().position(|task| self.record.run(task.name).is_some());
            stages = stages.into_iter().skip(at_work.unwrap_or(0)).take(1).collect();
        }
        let carrying = self
            .record
            .runs()
            .find(|(name, run)| run.stage.is_interrupt() && self.work_of(name, run).is_some_and(|w| w.bound));
        if carrying.is_some() {
            return;
        }
        if stages.is_empty() {
            return self.start_interrupt(&interrupts);
        }
        for task in &interrupts {
            self.record.package(task.name).run = None;
        }
        let mut drained = None;
        for task in stages {
            // A run of another version is an uninstall that must finish first.
            if self.record.run(task.name).is_none() && self.may_begin(task, &mut drained) {
                self.begin(task, None);
            }
            self.launch(task, &mut drained);
        }
    }

    /// One interrupt serves all packages that wait for one. The first of the strongest kind carries it.
    fn start_interrupt(&mut self, waiting: &[&Task<'a>]) {
        // An interrupt that the spec no longer asks for still ends its cycle, by doing nothing.
        let noop = Interrupt { kind: InterruptKind::Noop, services: Vec::new() };
        let Some(stage) = waiting.iter().map(|task| task.stage).min() else { return };
        let waiting: Vec<_> = waiting.iter().filter(|task| task.stage == stage).collect();
        let owed = |task: &'_ Task<'a>| task.interrupt.clone().unwrap_or(noop.clone());
        let all: Vec<_> = waiting.iter().map(|task| owed(task)).collect();
        let Some(merged) = Interrupt::merge(&all) else { return };
        // The package whose reboot caused this reapply has the resource ID that the agent will skip.
        let reapplying = |name| {
            self.record.packages.get(name).and_then(|one| one.interrupt.as_ref()).is_some_and(|id| id.reapplying)
        };
        let strongest = waiting.iter().filter(|task| owed(task).kind == merged.kind);
        let Some(carrier) = strongest.min_by_key(|task| !reapplying(task.name)) else { return };
        let others: Vec<_> = waiting.iter().filter(|task| task.name != carrier.name).collect();
        let carries = Some((merged, others.iter().map(|task| task.name.to_owned()).collect()));

        let mut drained = None;
        if self.record.run(carrier.name).is_none_or(|run| run.carries != carries && run.spent.is_none()) {
            if !self.may_begin(carrier, &mut drained) {
                return;
            }
            self.begin(carrier, carries);
            for task in others {
                self.record.package(task.name).run = None;
                let key = entry_key(task.name, &task.package.version);
                let mut entry = lifecycle::begin(task.name, task.package, stage, self.entries.get(&key));
                entry.state = if stage == Stage::Interrupt { State::Skipped } else { State::InProgress };
                self.entries.insert(key, entry);
            }
        }
        self.launch(carrier, &mut drained);
    }

    /// A node that has yet to be drained shows no stage as begun.
    fn may_begin(&mut self, task: &Task<'_>, drained: &mut Option<bool>) -> bool {
        let known = self.record.open_ticket().is_some_and(|held| held.drained);
        self.has_config(task) && (!task.is_disruptive() || known || self.is_drained(drained))
    }

    fn has_config(&mut self, task: &Task<'_>) -> bool {
        let config = &self.rollout.configs[task.name];
        let usable = task.package.config_map.is_empty() || config.live.is_some_and(|live| !live.is_altered());
        if !usable {
            self.summary.wait = Some(Wait::ConfigMap(config.name.clone()));
        }
        usable
    }

    fn is_drained(&mut self, known: &mut Option<bool>) -> bool {
        *known.get_or_insert_with(|| self.drain())
    }

    /// Writes the stage into the entry and the record. Its pod is made only after that write.
    fn begin(&mut self, task: &Task<'a>, carries: Option<(Interrupt, Vec<String>)>) {
        let Task { name, package, stage, .. } = *task;
        let key = entry_key(name, &package.version);
        self.entries.insert(key.clone(), lifecycle::begin(name, package, stage, self.entries.get(&key)));
        let run = crate::api::own::record::Run { carries, ..self.new_run(name, package, stage) };
        let (base, vary) = (pod::id_base(self.rollout), !self.cx.settings.reapply_on_reboot);
        let record = self.record.package(name);
        if stage == Stage::Config {
            record.config = run.config.clone().filter(|_| !package.config_map.is_empty());
        }
        if stage.is_interrupt() && !record.interrupt.as_ref().is_some_and(|id| id.open) {
            // With REAPPLY_ON_REBOOT, the agent's skipping a known ID is what prevents a reboot loop.
            let repeat = record.interrupt.as_ref().filter(|id| vary && id.base == base).map_or(0, |id| id.repeat + 1);
            let kept = record.interrupt.take().filter(|id| id.reapplying && stage == Stage::Interrupt);
            let (reapplying, base) = (kept.is_some(), kept.map_or(base, |id| id.base));
            record.interrupt = Some(InterruptId { base, repeat, open: true, reapplying });
        }
        if !stage.is_interrupt() || record.dir.is_empty() {
            record.dir = pod::dir(self.cx.settings, self.rollout, name, &package.version);
        }
        (record.run, record.undo, record.failure) = (Some(run), None, None);
        self.record.ticket.iter_mut().for_each(|held| held.started = true);

        if self.rollout.size() == Size::Small {
            let message = format!(
                "{}: {name} {} starts {stage} on node {}",
                self.rollout.name,
                package.version,
                self.node_name()
            );
            self.tell(true, &Note::normal(if stage.is_interrupt() { "Interrupt" } else { "Apply" }, &message));
            self.tell(false, &Note::normal("Apply", &message));
        }
    }

    /// Creates the pod of a task's run unbound, and binds it by UID. A create can land late, but
    /// only a shard's present owner gets as far as the bind.
    fn launch(&mut self, task: &Task<'a>, drained: &mut Option<bool>) {
        let Some(run) =
            self.record.run(task.name).filter(|run| run.version == task.package.version && run.spent.is_none())
        else {
            return;
        };
        let (existing, interrupt) = (self.work_of(task.name, run), run.stage.is_interrupt());
        if existing.is_some_and(|work| work.bound || work.terminating) {
            return;
        }
        if let Some(left) =
            run.not_before.filter(|at| *at > self.cx.now).map(|at| at.duration_since(self.cx.now).unsigned_abs())
        {
            return self.draft.again_in(left);
        }
        let in_the_way = self.site.works.iter().filter(|work| {
            let ours = work.rollout == self.rollout.name;
            let excludes = work.is_live()
                && (interrupt || work.is_interrupt() || ours && (work.is_job || self.rollout.spec.serial));
            // The last stage's pod need not be gone once its result is recorded. One of this stage has this pod's name.
            let is_past = work.progress == Progress::Succeeded
                && !work.is_job
                && work.purpose.as_ref().is_some_and(|one| one.stage != run.stage);
            let lingers = ours && (work.is_for(task.name) && !is_past || interrupt && work.is_interrupt());
            Some(work.uid()) != existing.map(|own| own.uid()) && (excludes || lingers)
        });
        let in_the_way: Vec<_> = in_the_way.collect();
        // Pods that this pass is creating for other rollouts count as well.
        let crossing =
            self.draft.launching.iter().any(|(rollout, other)| *rollout != self.rollout.name && (interrupt || *other));
        if crossing || !in_the_way.is_empty() {
            let live = in_the_way.iter().filter(|work| work.is_live()).map(|work| work.name().to_owned());
            self.summary.wait = Some(live.collect::<Vec<_>>()).filter(|pods| !pods.is_empty()).map(Wait::OtherPods);
            return;
        }
        if !self.has_config(task) || task.is_disruptive() && !self.is_drained(drained) {
            return;
        }
        self.draft.launching.push((self.rollout.name, interrupt));
        let binding = pod::binding(self.node_name());
        if let Some(existing) = existing {
            return self.draft.writes.push(existing.post("binding", binding));
        }

        let (settings, rollout, node) = (self.cx.settings, self.rollout, self.site.node);
        let order = self.record.open_ticket().map_or(0, |held| held.order);
        self.needs_node_config |= !interrupt;
        let record = self.record.package(task.name);
        if !interrupt {
            record.dir = pod::dir(settings, rollout, task.name, &task.package.version);
        }
        record.run.iter_mut().for_each(|run| _ = run.since.get_or_insert(whole_seconds(self.cx.now)));
        let Some(run) = record.run.as_ref().filter(|_| !self.site.queued) else { return };
        let blueprint = Blueprint {
            settings,
            rollout,
            node: node.name(),
            order,
            name: task.name,
            package: task.package,
            record,
            run,
        };
        let create = Write::create(&self.cx.inputs.pods, blueprint.render());
        // An interrupt is bound by the next pass, which reads the node and its pods once more.
        let bind = (!interrupt).then(|| create.then_post("binding", binding));
        self.draft.writes.extend([create].into_iter().chain(bind));
    }

    /// Keeps the node's ConfigMap current, ahead of any pod that mounts it.
    pub fn ensure_node_config(&mut self) {
        let for_all = self.rollout.size() <= Size::Medium
            && !self.summary.deferred
            && !self.rollout.intent.paused
            && self.rollout.intent.deleted.is_none();
        if self.summary.selected && !self.site.queued && (for_all || self.needs_node_config) {
            let write =
                node_config_map::ensure(self.cx, self.rollout, self.site.node, &self.draft.edit, self.node_config());
            self.draft.writes.splice(..0, write);
        }
    }

    /// Keeps on the Node why the API server refuses its pod, since only this replica heard it.
    fn note_rejection(&mut self) {
        let mut failures = self.cx.view.failures(self.node_name()).iter();
        let rejected = failures.find(|failure| {
            let ours = |write: &Write| {
                write.verb() == Verb::Create
                    && write.body()["metadata"]["labels"][crate::api::own::ledger::OWNER_LABEL]
                        == *self.rollout.intent.uid
            };
            matches!(failure.code, Some(400 | 403 | 422)) && failure.write.as_deref().is_some_and(ours)
        });
        if self.works.iter().any(|work| work.is_live()) && rejected.is_none() {
            self.record.rejected.clear();
        } else if let (Some(failure), true) = (rejected, self.record.rejected.is_empty()) {
            let message = failure.redacted();
            self.record.rejected = message[..message.floor_char_boundary(400)].into();
        }
    }
}
