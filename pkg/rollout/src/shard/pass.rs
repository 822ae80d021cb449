//! One pass over a shard: its nodes, its reports, and the rollouts that it coordinates.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use shoal_runtime::{ObjectId, Plan, Query, World};

use super::{
    slots::{self, Claims},
    survey::Survey,
};
use crate::{
    coordinator::{self, Notes},
    node::{self, Polling},
    observe::{
        context::Context,
        inputs::{Inputs, coordinated, coordinator_key},
    },
    settings::Settings,
    syntax::time::remaining,
};

/// Whole passes only report and catch up; the work on nodes is driven by targeted ones.
const MIN_INTERVAL: Duration = Duration::from_millis(200);
/// A whole pass costs time for each node, so large shards have fewer, and fewer still while nodes are queued.
const PAUSE_A_NODE: Duration = Duration::from_millis(2);
const BUSY_PAUSE_A_NODE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const MISSING: &str = "missing/";

/// The rollout controller, to run with [`Shards`](shoal_runtime::Shards) or to simulate.
pub fn world(settings: Settings) -> World {
    let mut world = World::new("rollout").min_interval(MIN_INTERVAL).resync(settings.resync);
    let inputs = Inputs::declare(&mut world, &settings);
    let (shared, mut memory) = (Arc::new((inputs, settings)), Memory::default());
    world.plan(move |view, plan| memory.plan(&Context::new(view, &shared.0, &shared.1), plan));
    world
}

/// What a shard's owner notes between passes. All of it only paces reads and writes.
#[derive(Clone, Default)]
struct Memory {
    polling: BTreeMap<String, Polling>,
    /// Nodes that a live read has shown to be gone.
    gone: BTreeSet<String>,
    /// When the last whole pass was, and how many nodes it had.
    surveyed: (Timestamp, u32),
    reported: BTreeMap<String, Timestamp>,
    coordinating: BTreeMap<String, Notes>,
}

impl Memory {
    fn plan(&mut self, cx: &Context<'_>, plan: &mut Plan) {
        let view = cx.view;
        let Some(targets) = view.targets() else { return self.plan_whole(cx, plan) };
        for target in targets {
            if let Some(rollout) = coordinated(target) {
                self.coordinate(cx, rollout, plan);
                continue;
            }
            if let Some(node) = view.get(&cx.inputs.nodes, &ObjectId::cluster(target)).found() {
                node::plan(cx, node, &mut self.polling, plan);
            } else if let Some(node) = target.strip_prefix(MISSING) {
                self.note_absence(cx, node);
            }
            let pause = if view.backlog() > 0 { BUSY_PAUSE_A_NODE } else { PAUSE_A_NODE } * self.surveyed.1;
            plan.again_in(remaining(self.surveyed.0, pause.min(LONGEST_PAUSE), cx.now).unwrap_or_default());
        }
    }

    fn plan_whole<'a>(&mut self, cx: &'a Context<'a>, plan: &mut Plan) {
        let (view, inputs) = (cx.view, cx.inputs);
        let mut surveys: Vec<_> = cx.rollouts.iter().map(|rollout| Survey::new(cx, rollout)).collect();
        let mut claims = Claims::new();
        self.surveyed = (cx.now, 0);
        for node in view.iter(&inputs.nodes) {
            self.surveyed.1 += 1;
            let summaries = node::plan(cx, node, &mut self.polling, plan);
            surveys.iter_mut().zip(&summaries).for_each(|(survey, summary)| survey.add(cx, node, summary));
            let own: Vec<_> = summaries.into_iter().filter_map(|summary| summary.claim).collect();
            claims.extend((!own.is_empty()).then_some((node.name(), (node, own))));
        }

        // A node that is not in the view may only be mislabelled. Nothing that it holds is given
        // up until a live read shows it gone.
        let is_here = |node: &str| view.get(&inputs.nodes, &ObjectId::cluster(node)).found().is_some();
        let holders = view
            .iter(&inputs.limits)
            .flat_map(|limit| &limit.value().status.holders)
            .map(|holder| holder.node.as_str());
        let works = [&inputs.pods, &inputs.jobs].into_iter().flat_map(|kind| view.iter(kind)).map(|work| work.key());
        let configs = view.iter(&inputs.node_configs).map(|config| config.key());
        let counted = surveys.iter().flat_map(|survey| survey.counted(cx));
        let referred = holders.filter(|node| view.owns(node)).chain(works).chain(configs).chain(counted);
        let missing: BTreeSet<_> = referred.filter(|node| !is_here(node)).collect();
        self.gone.retain(|node| missing.contains(node.as_str()));
        for node in missing {
            match self.note_absence(cx, node) {
                Some(true) => node::bury(cx, node, plan),
                Some(false) => plan.again_in(Duration::from_secs(1)),
                None => _ = plan.subject(&[MISSING, node].concat()).ask(node_query(cx, node)),
            }
        }
        let is_known = |node: &str| is_here(node) || self.gone.contains(node);
        slots::plan(cx, &claims, is_known, plan);
        let mut reported = std::mem::take(&mut self.reported);
        for (survey, rollout) in surveys.into_iter().zip(&cx.rollouts) {
            let written =
                self.reported.entry(rollout.name.into()).or_insert(reported.remove(rollout.name).unwrap_or_default());
            if survey.counted(cx).all(is_known) && !rollout.is_invalid() {
                survey.finish(cx, written, plan);
            }
            rollout.awaits_successor.into_iter().for_each(|left| plan.again_in(left));
        }

        let names = coordinator::names(view, inputs);
        self.coordinating.retain(|name, _| names.contains(name.as_str()));
        names.into_iter().for_each(|name| self.coordinate(cx, name, plan));
    }

    /// Whether a node that the view lacks is gone; `None` until a live read says.
    fn note_absence(&mut self, cx: &Context<'_>, node: &str) -> Option<bool> {
        let answer = cx.view.answer(&[MISSING, node].concat(), &node_query(cx, node));
        if answer.is_some_and(|answer| answer.total() == 0) {
            self.gone.insert(node.into());
        }
        if self.gone.contains(node) { Some(true) } else { answer.map(|_| false) }
    }

    fn coordinate(&mut self, cx: &Context<'_>, name: &str, plan: &mut Plan) {
        let notes = self.coordinating.entry(name.into()).or_default();
        coordinator::plan(cx, name, notes, plan.subject(&coordinator_key(name)).urgent());
    }
}

fn node_query(cx: &Context<'_>, node: &str) -> Query {
    Query::all(cx.inputs.nodes.resource()).object(&ObjectId::cluster(node))
}
