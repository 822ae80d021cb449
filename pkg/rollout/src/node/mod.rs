//! All work on one node, for all rollouts. The node's shard does it.
//!
//! `lifecycle` has the rules for one package. `visit` applies them for one rollout, with
//! `results`, `ticket`, `start`, `drain` and `marks` as its steps. This file puts the visits in
//! order and turns them into writes.

pub mod drain;
mod marks;
mod results;
mod start;
mod taints;
mod visit;
pub mod wait;

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::jiff::Timestamp;
use shoal_runtime::{Event, Item, Plan, Query, Trace, Write};

use self::{drain::Polling, visit::Visit, wait::Wait};
use crate::{
    api::{
        own::report::Flag,
        peer::{
            kind::Kind,
            node_keys::KEPT_CORDON,
            spec::Sequencing,
            state::{Entries, Stage, Status, entry_key},
        },
    },
    changes::node_edit::NodeEdit,
    observe::{context::Context, node::ObservedNode, rollout::RolloutView, stage_pod::StagePod},
};

/// How a node stands in one rollout.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary<'a> {
    pub selected: bool,
    pub status: Status,
    /// Every package has reached its goal.
    pub done: bool,
    /// It is done, but the Node does not show that yet.
    pub finishing: bool,
    /// It counts against the budget.
    pub active: bool,
    /// It keeps its batch open.
    pub working: bool,
    /// It waits for nothing but a ticket.
    pub eligible: bool,
    pub wait: Option<Wait>,
    pub flags: Vec<Flag>,
    /// The pods that block its drain.
    pub blockers: Vec<drain::Blocker>,
    /// As stored.
    pub entries: Option<&'a Entries>,
    /// Packages that are finished and have no pod.
    pub settled: Vec<&'a str>,
    pub claim: Option<Claim>,
    /// The node's own keys need not be written yet, because a ticket is on its way.
    pub deferred: bool,
}

/// A node's interest in its slots under DisruptionLimits.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub id: String,
    /// It needs a slot. Otherwise it only keeps one that it has.
    pub wanted: bool,
    /// It is disrupted already, so it counts whether or not there is room.
    pub disrupted: bool,
}

/// What is to be done for one node.
#[derive(Clone)]
pub(crate) struct Draft<'a> {
    edit: NodeEdit<'a>,
    /// After the Node's own write, which is what entitles them.
    writes: Vec<Write>,
    events: Vec<Event>,
    asks: Vec<Query>,
    again: Option<Duration>,
    trace: Option<Trace>,
    released_cordon: bool,
    /// The rollouts that are getting a pod, and whether it is an interrupt.
    launching: Vec<(&'a str, bool)>,
}

impl Draft<'_> {
    fn again_in(&mut self, delay: Duration) {
        self.again = Some(self.again.map_or(delay, |known| known.min(delay)));
    }
}

/// One node and its pods, as a pass finds them.
pub(crate) struct Site<'a> {
    pub cx: &'a Context<'a>,
    pub node: Item<'a, ObservedNode>,
    pub works: Vec<Item<'a, StagePod>>,
    /// A later pass will do its writes, so only its summaries count.
    pub queued: bool,
}

impl Site<'_> {
    /// Deletes a rollout's unbound pods, where this pass will not bind them. A late bind still could.
    fn unbound(&self, rollout: &RolloutView<'_>) -> impl Iterator<Item = Write> {
        self.works
            .iter()
            .filter(|work| work.rollout == rollout.name && !work.bound && !work.terminating)
            .map(results::delete)
    }
}

/// Plans one node. Returns its summary for each of `cx.rollouts`.
pub(crate) fn plan<'a>(
    cx: &'a Context<'a>,
    node: Item<'a, ObservedNode>,
    polling: &mut BTreeMap<String, Polling>,
    plan: &mut Plan,
) -> Vec<Summary<'a>> {
    let works = [&cx.inputs.pods, &cx.inputs.jobs].into_iter().flat_map(|kind| cx.view.under(kind, node.name()));
    let site = Site { cx, node, works: works.collect(), queued: cx.view.is_queued(node.name()) };
    let (writes, events, asks, launching) = Default::default();
    let edit = NodeEdit::new(node.value());
    let mut draft = Draft { edit, writes, events, asks, launching, again: None, trace: None, released_cordon: false };
    let mut poll = polling.remove(node.name()).unwrap_or_default();

    taints::add(&site, &mut draft);
    let (mut summaries, mut held_by) = (Vec::with_capacity(cx.rollouts.len()), None);
    for rollout in &cx.rollouts {
        // Without a ledger or a spec that can be trusted here, there is only looking, no touching.
        let entries = node.states.get(&rollout.keys.state).and_then(|state| state.as_ref().ok());
        let dropped = rollout.unchecked_removals().any(|(name, version)| {
            // The result of an uninstall's last pod makes the removal valid. On a cordoned node an interrupt may follow.
            let run = node.records.get(rollout.name).and_then(|record| record.run(name));
            let succeeded = site
                .works
                .iter()
                .any(|work| work.is_for(name) && work.progress == crate::observe::stage_pod::Progress::Succeeded);
            let finishes = succeeded
                && run.is_some_and(|run| {
                    run.stage == Stage::UninstallInterrupt || run.stage == Stage::Uninstall && !node.unschedulable
                });
            !finishes && entries.is_some_and(|all| all.contains_key(&entry_key(name, version)))
        });
        let mut scratch = (rollout.ledger().is_none() || rollout.is_invalid() || dropped).then(|| draft.clone());
        let mut summary = Visit::run(&site, rollout, held_by, scratch.as_mut().unwrap_or(&mut draft), &mut poll);
        if dropped {
            (summary.done, summary.eligible, summary.status) = (false, false, Status::Blocked);
        }
        draft.writes.extend(scratch.iter().flat_map(|_| site.unbound(rollout)));
        held_by = held_by.or(holds_later(rollout, &summary, &node).then_some(rollout.name));
        summaries.push(summary);
    }
    sweep(&site, &mut draft);
    taints::remove(&site, &summaries, &mut draft);
    marks::summarize(&site, &summaries, &mut draft);
    uncordon(&mut draft);
    if poll.is_due_after(cx.now) {
        polling.insert(node.name().into(), poll);
    }

    if site.queued {
        plan.subject(node.name()).postpone();
        return summaries;
    }
    let Draft { edit, writes, events, asks, again, trace, .. } = draft;
    let writes: Vec<_> = edit.write(node, cx.now).into_iter().chain(writes).collect();
    if !writes.is_empty() || !asks.is_empty() || again.is_some() {
        let steps = plan.subject(node.name());
        let traced = trace.filter(|_| !writes.is_empty());
        steps.extend(writes);
        events.into_iter().for_each(|event| _ = steps.tell(event));
        asks.into_iter().for_each(|query| _ = steps.ask(query));
        again.into_iter().for_each(|delay| _ = steps.again_in(delay));
        traced.into_iter().for_each(|trace| _ = steps.trace(trace));
    }
    summaries
}

/// Whether a rollout keeps later ones off this node.
fn holds_later(rollout: &RolloutView<'_>, summary: &Summary<'_>, node: &ObservedNode) -> bool {
    let here = match node.annotations.get(&rollout.keys.status) {
        _ if !rollout.is_invalid() => summary.selected && !summary.done,
        // An invalid spec cannot say what is left to do, so what the node last showed counts.
        status => status.is_some_and(|status| Status::parse(status) != Status::Complete),
    };
    rollout.holds_back() && (here || rollout.spec.sequencing == Sequencing::All && !rollout.is_complete())
}

/// Clears what is left of rollouts that went without their finalizer having run.
fn sweep(site: &Site<'_>, draft: &mut Draft<'_>) {
    let is_gone = |rollout: &str| site.cx.rollout(rollout).is_none();
    let orphans = site.works.iter().filter(|work| work.run.is_some() && is_gone(&work.rollout) && !work.terminating);
    draft.writes.extend(orphans.map(results::delete));
    let configs = site.cx.view.under(&site.cx.inputs.node_configs, site.node.name());
    draft.writes.extend(configs.filter(|one| one.digest.is_some() && is_gone(&one.rollout)).map(|one| one.delete()));
    for (name, record) in site.node.records.iter().filter(|(name, _)| is_gone(name)) {
        if !site.works.iter().any(|work| work.rollout == *name && work.is_live()) {
            draft.edit.drop_cordon_holder(name);
            draft.released_cordon |= record.cordon;
            draft.edit.record(name, None);
        }
    }
}

/// Lifts the cordon when its last holder lets go, unless it was asked to stay for good.
fn uncordon(draft: &mut Draft<'_>) {
    let kept = Kind::ALL.map(|kind| kind.key(KEPT_CORDON));
    let is_kept = kept.iter().any(|key| draft.edit.annotation(key).is_some());
    if draft.released_cordon && !is_kept && !draft.edit.has_cordon_holder() {
        draft.edit.unschedulable = false;
    }
    if is_kept && !draft.edit.unschedulable {
        kept.iter().for_each(|key| draft.edit.annotate(key, None));
    }
}

/// Deletes the pods and ConfigMaps of a node that a live read has shown to be gone.
pub(crate) fn bury(cx: &Context<'_>, node: &str, plan: &mut Plan) {
    // A pod that is terminating already is left to the pod garbage collector.
    let pods =
        cx.view.under(&cx.inputs.pods, node).filter(|pod| !pod.terminating).map(|pod| pod.delete().grace_period(0));
    let jobs = cx.view.under(&cx.inputs.jobs, node).filter(|job| !job.terminating).map(|job| results::delete(&job));
    let configs = cx.view.under(&cx.inputs.node_configs, node).map(|config| config.delete());
    plan.subject(node).extend(pods.chain(jobs).chain(configs));
}

fn stamp(time: Timestamp) -> String {
    crate::syntax::time::whole_seconds(time).to_string()
}
