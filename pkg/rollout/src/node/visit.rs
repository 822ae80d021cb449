//! One rollout's turn on one node.

use shoal_runtime::{Item, Trace};

use super::{Claim, Draft, Site, Summary, drain::Polling, wait::Wait};
use crate::{
    api::{
        own::{
            record::{HeldTicket, Record},
            report::Flag,
        },
        peer::{
            node_keys::{ABSENCE_TAINTS, CORDON_TAINT},
            spec::{Interrupt, Package},
            state::{Entries, Entry, Stage, State, Status, entry_key},
        },
    },
    changes::events::Note,
    handover::prefix,
    observe::{
        context::Context,
        limits, node_config_map,
        rollout::RolloutView,
        stage_pod::{Progress, StagePod},
    },
    rules::{
        lifecycle::{self, Goal, Target},
        ticket::{self, Standing},
    },
    syntax::{time::whole_seconds, toleration::tolerates},
};

/// A package that has not reached its goal.
pub(super) struct Task<'a> {
    pub name: &'a str,
    pub package: &'a Package,
    pub goal: Goal,
    pub stage: Stage,
    /// What it owes the host. Its pods then need the node cordoned and drained.
    pub interrupt: Option<Interrupt>,
}

impl Task<'_> {
    pub fn is_disruptive(&self) -> bool {
        self.interrupt.is_some() || self.stage.is_interrupt()
    }
}

pub(super) struct Visit<'a, 'v> {
    pub cx: &'a Context<'a>,
    pub site: &'v Site<'a>,
    pub rollout: &'a RolloutView<'a>,
    pub draft: &'v mut Draft<'a>,
    pub poll: &'v mut Polling,
    /// This rollout's pods and Jobs on the node.
    pub works: Vec<Item<'a, StagePod>>,
    pub entries: Entries,
    pub record: Record,
    pub summary: Summary<'a>,
    pub needs_node_config: bool,
}

impl<'a, 'v> Visit<'a, 'v> {
    pub fn run(
        site: &'v Site<'a>,
        rollout: &'a RolloutView<'a>,
        held_by: Option<&str>,
        draft: &'v mut Draft<'a>,
        poll: &'v mut Polling,
    ) -> Summary<'a> {
        let (cx, node) = (site.cx, site.node.value());
        let stored = node.records.get(rollout.name);
        let works: Vec<_> = site.works.iter().filter(|work| work.rollout == rollout.name).copied().collect();
        let selected = rollout.spec.node_selectors.matches(&node.labels);
        let summary = Summary { selected, ..Summary::default() };
        let record = stored.cloned().unwrap_or_default();
        let mut visit = Self {
            cx,
            site,
            rollout,
            draft,
            poll,
            works,
            entries: Entries::new(),
            record,
            summary,
            needs_node_config: false,
        };

        let cordoned = visit.holds_cordon();
        visit.summary.active =
            cordoned || visit.record.is_at_work() || visit.works.iter().any(|w| w.is_live() || !w.is_job);
        let offered = rollout.ledger().is_some_and(|ledger| ledger.ticket_for(site.node.name()).next().is_some());
        if selected
            || visit.summary.active
            || offered
            || !visit.works.is_empty()
            || rollout.deleting && stored.is_some()
        {
            match prefix::load(rollout, node, &mut visit.draft.edit) {
                Ok(entries) => visit.work(entries, held_by),
                Err((flag, why)) => visit.leave_alone(flag, why),
            }
        }
        if !selected || rollout.deleting && visit.summary.done {
            visit.draft.writes.extend(visit.node_config().map(|config| config.delete()));
        }
        visit.summary
    }

    /// The steps, in order. Each changes `entries` and `record`, which are written at the end.
    fn work(&mut self, stored: Option<&'a Entries>, held_by: Option<&str>) {
        self.summary.entries = stored;
        self.entries = stored.cloned().unwrap_or_default();
        let wiped = self.notice_reboot();
        self.adopt();
        self.collect_results();
        self.retarget();

        let (tasks, stranded) = self.tasks();
        // An unbound pod here is a former owner's late one, and must not make a finished node unfinished.
        self.summary.done =
            tasks.is_empty() && stranded.is_none() && !self.works.iter().any(|work| work.is_live() && work.bound);
        let obstacle = self.obstacle(held_by).or(stranded.filter(|_| tasks.is_empty()));
        if tasks.is_empty() {
            self.release_cordon();
        }
        let wants = !tasks.is_empty() && obstacle.is_none() && !self.must_requeue();
        self.settle_ticket(wants);
        if self.record.open_ticket().is_some() && wants && crate::gates::rollout::are_open(self.rollout) {
            self.start(&tasks);
        }
        self.delete_stale_pods();
        self.note_claim(tasks.iter().any(Task::is_disruptive) && wants);
        self.conclude(obstacle, wants);
        self.store(stored, wiped);
    }

    /// State that cannot be read is neither acted on nor overwritten. Only the ticket moves.
    fn leave_alone(&mut self, flag: Flag, why: &'static str) {
        let guarded = self.rollout.spec.packages.values().any(|package| package.uninstall.enabled);
        if self.rollout.deleting && !guarded || !self.summary.selected {
            self.record.packages.clear();
            self.delete_stale_pods();
            self.release_cordon();
            self.summary.done = !self.works.iter().any(|work| work.is_live());
        } else {
            self.draft.writes.extend(self.site.unbound(self.rollout));
        }
        self.settle_ticket(false);
        self.note_claim(false);
        self.summary.status = Status::Blocked;
        self.summary.flags.push(flag);
        self.summary.wait = Some(Wait::Unreadable(why));
        if !self.clean_up(false) {
            self.store_record();
        }
    }

    pub fn node_name(&self) -> &'a str {
        self.site.node.name()
    }

    pub fn node_config(&self) -> Option<Item<'a, node_config_map::NodeConfigMap>> {
        self.cx.view.under(&self.cx.inputs.node_configs, self.node_name()).find(|one| one.rollout == self.rollout.name)
    }

    /// The package's spec, if the node is selected.
    pub fn package(&self, name: &str) -> Option<&'a Package> {
        self.rollout.spec.packages.get(name).filter(|_| self.summary.selected)
    }

    pub fn owed(&self, name: &str, package: &Package) -> Option<Interrupt> {
        let entry = self.entries.get(&entry_key(name, &package.version));
        let changed = self.rollout.configs.get(name).map_or(&[][..], |config| config.changed_keys);
        let goal = self.rollout.goal(package);
        let waived = goal == Goal::Install && changed.is_empty() && entry.is_some_and(|entry| self.is_waived(entry));
        lifecycle::interrupt(goal, package, entry, changed).filter(|_| !waived)
    }

    pub fn is_waived(&self, entry: &Entry) -> bool {
        (entry.stage, entry.state) == (Stage::Config, State::Complete)
            && self.record.packages.get(&entry.name).is_some_and(|record| record.waived == entry.version)
    }

    pub fn holds_cordon(&self) -> bool {
        let other = self.site.node.annotated[self.rollout.kind.other() as usize]
            .then(|| self.rollout.kind.other().key(&format!("cordon_{}", self.rollout.name)));
        self.record.cordon
            || other.iter().chain([&self.rollout.keys.cordon]).any(|key| self.draft.edit.annotation(key).is_some())
    }

    pub fn tell(&mut self, about_rollout: bool, note: &Note<'_>) {
        let (rollout, node) = (self.rollout, self.site.node);
        self.draft.events.push(if about_rollout {
            note.about(rollout.object, rollout)
        } else {
            note.about(node, rollout)
        });
    }

    /// Whether a reboot has wiped the node's state.
    fn notice_reboot(&mut self) -> bool {
        let now = &self.site.node.value().boot_id;
        let known = Some(&self.record.boot_id).filter(|id| !id.is_empty());
        let known = known.or_else(|| self.rollout.status.node_boot_ids.get(self.node_name()));
        let rebooted = !now.is_empty() && known.is_some_and(|known| !known.is_empty() && known != now);
        if !now.is_empty() {
            self.record.boot_id.clone_from(now);
        }
        let leaving =
            self.rollout.intent.deleted.is_some() || self.entries.values().any(|entry| entry.stage.is_uninstall());
        // An uninstall's own reboot must not bring the other packages' work back with its state gone.
        if !rebooted
            || !self.cx.settings.reapply_on_reboot
            || !self.summary.selected
            || leaving
            || self.entries.is_empty()
        {
            return false;
        }
        self.entries
            .retain(|_, entry| self.rollout.spec.packages.get(&entry.name).is_some_and(|one| one.uninstall.apply));
        for package in self.record.packages.values_mut() {
            package.run = None;
            package.interrupt.iter_mut().for_each(|id| id.reapplying |= id.open);
        }
        self.forget_drain();
        if self.rollout.spec.runtime_required && self.rollout.spec.auto_taint_new_nodes {
            crate::node::taints::apply(self.cx, self.rollout, self.draft);
        }
        let message = format!("node {} rebooted, so {} is applied again", self.node_name(), self.rollout.name);
        [false, true].into_iter().for_each(|about_rollout| self.tell(about_rollout, &Note::normal("Reboot", &message)));
        true
    }

    fn retarget(&mut self) {
        let rollout = self.rollout;
        if !self.summary.selected {
            return;
        }
        for (name, package) in &rollout.spec.packages {
            let live = rollout.configs[name.as_str()].live.filter(|_| !package.config_map.is_empty());
            let running = self.record.run(name).and_then(|run| Some((run.stage, self.work_of(name, run)?)));
            let target = Target {
                name,
                package,
                goal: rollout.goal(package),
                revision: live.map(|live| (live.value().revision(), live.value().alias.as_deref())),
                running: running
                    .filter(|(stage, work)| work.is_healthy() || stage.is_interrupt() && self.is_rebooting(name, work))
                    .map(|(stage, _)| stage),
            };
            let record = self.record.package(name);
            if lifecycle::retarget(&target, &mut self.entries, record) {
                record.run = None;
            }
        }
    }

    /// The unfinished packages that can still be reached, and the first one that cannot.
    fn tasks(&mut self) -> (Vec<Task<'a>>, Option<Wait>) {
        let mut tasks = Vec::new();
        for (name, package) in self.rollout.spec.packages.iter().filter(|_| self.summary.selected) {
            let (goal, interrupt) = (self.rollout.goal(package), self.owed(name, package));
            let entry = self.entries.get(&entry_key(name, &package.version));
            let record = self.record.package(name);
            let unchecked = (goal == Goal::Install && record.owes_post_interrupt).then_some(Stage::PostInterrupt);
            let next = lifecycle::next(goal, entry, interrupt.is_some()).or(unchecked);
            record.interrupt.iter_mut().for_each(|id| id.reapplying &= next.is_some());
            let at_config = entry.is_some_and(|entry| entry.stage == Stage::Config);
            if goal == Goal::Install && next.is_none() && at_config && package.interrupt.is_some() {
                record.waived.clone_from(&package.version);
            } else if goal == Goal::Install && record.waived == package.version {
                record.waived.clear();
            }
            match next {
                Some(stage) => tasks.push(Task { name, package, goal, stage, interrupt }),
                None if self.works.iter().any(|work| work.is_for(name)) => {}
                None => self.summary.settled.push(name),
            }
        }
        let packages = &self.rollout.spec.packages;
        let mut lost: Vec<&str> = packages
            .keys()
            .filter(|name| self.rollout.goal(&packages[*name]) == Goal::Uninstall)
            .map(String::as_str)
            .collect();
        let mut stranded = None;
        loop {
            let cut_off =
                tasks.iter().enumerate().filter(|(_, task)| task.goal == Goal::Install && !task.stage.is_uninstall());
            let found = cut_off.flat_map(|(at, task)| task.package.depends_on.keys().map(move |needs| (at, needs)));
            let Some((at, needs)) = { found }.find(|(_, needs)| lost.contains(&needs.as_str())) else { break };
            stranded.get_or_insert(Wait::Dependency { package: tasks[at].name.into(), needs: needs.clone() });
            lost.push(tasks.remove(at).name);
        }
        self.summary.flags.extend(stranded.is_some().then_some(Flag::DependencyUninstalled));
        (tasks, stranded)
    }

    /// What on the node itself keeps it from working.
    fn obstacle(&mut self, held_by: Option<&str>) -> Option<Wait> {
        let (node, admitted) = (self.site.node.value(), self.summary.active);
        let untolerated = self.draft.edit.taints().iter().find(|taint| {
            let tolerated = taint.key == CORDON_TAINT
                || admitted && ABSENCE_TAINTS.contains(&taint.key.as_str())
                || self.cx.settings.is_runtime_taint(taint)
                || self.rollout.spec.additional_tolerations.iter().any(|toleration| tolerates(toleration, taint));
            !tolerated
        });
        let untolerated = untolerated.map(|taint| Wait::Taint(taint.key.clone()));
        self.summary.flags.extend(node.is_ignored().then_some(Flag::Ignored));
        self.summary.flags.extend(untolerated.is_some().then_some(Flag::Tainted));
        // A slot's holder finishes, or an earlier rollout could wait for that very slot for ever.
        let has_slot = || {
            self.record.open_ticket().is_some_and(|held| limits::holds_any(self.cx, self.node_name(), &held.claim()))
        };
        let held = held_by.filter(|_| !has_slot()).map(|earlier| Wait::Earlier(earlier.into()));
        node.is_ignored().then_some(Wait::Ignored).or(untolerated).or(held)
    }

    /// Slots are taken in the order of the limits' names. A node that finds itself out of order,
    /// because a limit is new, gives its ticket back rather than risk a deadlock.
    fn must_requeue(&self) -> bool {
        let out_of_order = |held: &HeldTicket| limits::is_out_of_order(self.cx, self.site.node, &held.claim());
        !self.holds_cordon() && self.record.open_ticket().is_some_and(|held| !held.started && out_of_order(held))
    }

    fn release_cordon(&mut self) {
        if self.holds_cordon() && !self.works.iter().any(|work| work.is_live()) {
            self.record.cordon = false;
            self.draft.edit.drop_cordon_holder(self.rollout.name);
            self.draft.released_cordon = true;
        }
        self.forget_drain();
    }

    fn settle_ticket(&mut self, wants: bool) {
        let Some(ledger) = self.rollout.ledger() else { return };
        let (node, now) = (self.site.node, self.cx.now);
        let offer = ledger.ticket_for(node.name()).filter(|ticket| ticket.uid == node.uid()).last();
        let live = |work: &&Item<'_, StagePod>| work.is_live();
        let recorded = |work: &&Item<'_, StagePod>| self.is_recorded(work);
        let running = self.works.iter().filter(live).filter(recorded).find(|work| work.bound);
        let spent = wants && self.record.runs().any(|(_, run)| run.spent.is_some());
        let standing = Standing {
            wants,
            may_start: crate::gates::rollout::are_open(self.rollout),
            mid_work: self.holds_cordon() || running.is_some() || spent,
            // A result that is yet to be recorded needs its run, which closing would drop.
            busy: self
                .works
                .iter()
                .any(|work| work.is_live() || work.progress == Progress::Succeeded && self.is_recorded(work)),
        };
        let adoption = || {
            let given = running.and_then(|work| work.launch.env.get("SKYHOOK_NODE_ORDER")?.parse().ok());
            let order = given.or(self.rollout.status.order_of(node.name())).unwrap_or(ledger.next_order.max(1));
            let since = self.rollout.status.node_priority.get(node.name()).copied().unwrap_or(whole_seconds(now));
            HeldTicket { order, since, started: !self.entries.is_empty(), ..HeldTicket::default() }
        };
        self.record.ticket =
            ticket::next(self.record.ticket.as_ref(), self.rollout.ledger_uid(), offer, standing, adoption);
        if self.record.open_ticket().is_none() {
            self.record.packages.values_mut().for_each(|package| package.run = None);
            self.record.rejected.clear();
        }
    }

    fn note_claim(&mut self, wanted: bool) {
        let stored = self.site.node.value().records.get(self.rollout.name).and_then(Record::open_ticket);
        let started = stored.is_some_and(|held| held.drained);
        let disrupted = self.site.node.unschedulable && (self.holds_cordon() || started);
        let wanted = wanted && crate::gates::rollout::are_open(self.rollout) && !self.rollout.is_invalid();
        self.summary.claim = stored.map(|held| Claim { id: held.claim(), wanted, disrupted });
    }

    pub fn store_record(&mut self) {
        self.record.packages.retain(|_, package| *package != Default::default());
        let stored = self.site.node.value().records.get(self.rollout.name);
        let journey = self.record.open_ticket().or(stored.and_then(Record::open_ticket));
        if let Some(held) = journey.filter(|held| !held.traceparent.is_empty()) {
            let name = self.summary.wait.as_ref().map_or_else(|| self.summary.status.to_string(), Wait::group);
            let name = if self.draft.released_cordon { format!("{name}, uncordon") } else { name };
            self.draft.trace = Some(Trace::child(name, self.node_name(), &held.traceparent));
        }
        if !self.summary.deferred {
            self.draft.edit.record(self.rollout.name, Some(&self.record));
        }
    }
}
