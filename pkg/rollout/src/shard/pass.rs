//! One pass over a shard: its nodes, its reports, and the rollouts that it coordinates.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use shoal_runtime::{ObjectId, Plan, World};

use super::{
    absence::Absences,
    reporting::{self, Reporter},
    slots::{self, Claimant},
    survey::Survey,
    updated, windows,
};
use crate::{
    coordinator::{self, Notes},
    node::{self, Polling},
    observe::{
        context::Context,
        fallback::FallbackSpecs,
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

/// The rollout controller, to run with a [`Replica`](shoal_runtime::Replica) or to simulate.
pub fn world(settings: Settings) -> World {
    let mut world = World::new("rollout").min_interval(MIN_INTERVAL).resync(settings.resync);
    let inputs = Arc::new(Inputs::declare(&mut world, &settings));
    let settings = Arc::new(settings);
    let mut memory = Memory::default();
    world.plan(move |view, plan| memory.plan(&Context::new(view, &inputs, &settings, &FallbackSpecs::default()), plan));
    world
}

/// What a shard's owner notes between passes. Its successor does without.
#[derive(Clone, Default)]
struct Memory {
    /// By node.
    polling: BTreeMap<String, Polling>,
    absences: Absences,
    last_whole_pass: WholePass,
    reporter: Reporter,
    /// By rollout.
    coordinating: BTreeMap<String, Notes>,
}

#[derive(Clone, Copy, Default)]
struct WholePass {
    at: Timestamp,
    nodes: u32,
}

impl Memory {
    fn plan(&mut self, cx: &Context<'_>, plan: &mut Plan) {
        let Some(targets) = cx.view.targets() else { return self.plan_whole(cx, plan) };
        for target in targets {
            match coordinated(target) {
                Some(rollout) => self.coordinate(cx, rollout, plan),
                None => self.plan_node(cx, target, plan),
            }
        }
    }

    /// Plans for one node, or for the read of a missing one, and has a whole pass report it.
    fn plan_node(&mut self, cx: &Context<'_>, target: &str, plan: &mut Plan) {
        let patience = match cx.view.get(&cx.inputs.nodes, &ObjectId::cluster(target)).found() {
            Some(node) => reporting::patience(cx, &node::plan(cx, node, &mut self.polling, plan)),
            None => {
                self.absences.note_answer(cx, target);
                Duration::ZERO
            }
        };

        let pause_a_node = if cx.view.backlog() > 0 { BUSY_PAUSE_A_NODE } else { PAUSE_A_NODE };
        let pause = (pause_a_node * self.last_whole_pass.nodes).max(patience).min(LONGEST_PAUSE);
        plan.again_in(remaining(self.last_whole_pass.at, pause, cx.now).unwrap_or_default());
    }

    fn plan_whole<'a>(&mut self, cx: &'a Context<'a>, plan: &mut Plan) {
        let mut surveys: Vec<_> = cx.rollouts.iter().map(|rollout| Survey::new(cx, rollout)).collect();
        let claimants = self.plan_nodes(cx, &mut surveys, plan);

        let counted = cx.rollouts.iter().flat_map(|rollout| reporting::counted_nodes(cx, rollout));
        self.absences.plan(cx, counted, plan);
        slots::plan(cx, &claimants, &self.absences, plan);
        self.reporter.plan(cx, surveys, &self.absences, plan);
        windows::plan(cx, plan);
        self.polling.retain(|node, _| cx.view.get(&cx.inputs.nodes, &ObjectId::cluster(node)).found().is_some());
        for left in cx.rollouts.iter().filter_map(|rollout| rollout.awaits_successor) {
            plan.again_in(left);
        }

        let names = coordinator::names(cx.view, cx.inputs);
        self.coordinating.retain(|name, _| names.contains(name.as_str()));
        for name in names {
            self.coordinate(cx, name, plan);
        }
    }

    /// Plans for every node, and adds it to each rollout's survey. Returns those with a claim on slots.
    fn plan_nodes<'a>(
        &mut self,
        cx: &'a Context<'a>,
        surveys: &mut [Survey<'a>],
        plan: &mut Plan,
    ) -> Vec<Claimant<'a>> {
        self.last_whole_pass = WholePass { at: cx.now, nodes: 0 };
        let mut claimants = Vec::new();
        for node in cx.view.iter(&cx.inputs.nodes) {
            self.last_whole_pass.nodes += 1;
            let summaries = node::plan(cx, node, &mut self.polling, plan);
            for (survey, summary) in surveys.iter_mut().zip(&summaries) {
                survey.add(node, summary);
                updated::publish(survey.rollout, node, summary, plan);
            }

            let claims: Vec<_> = summaries.into_iter().filter_map(|summary| summary.claim).collect();
            if !claims.is_empty() {
                claimants.push(Claimant { node, claims });
            }
        }
        claimants
    }

    fn coordinate(&mut self, cx: &Context<'_>, name: &str, plan: &mut Plan) {
        let notes = self.coordinating.entry(name.into()).or_default();
        coordinator::plan(cx, name, notes, plan.subject(&coordinator_key(name)).urgent());
    }
}
