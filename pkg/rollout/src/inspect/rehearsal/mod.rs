//! Plays rollouts to their end in memory, with a kubelet on which every stage succeeds.

mod kubelet;
pub mod log;
mod protection;
mod shortcut;
pub mod timetable;

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{api::core::v1::Node, jiff::Timestamp};
use kube::api::ApiResource;
use serde_json::{Value, json};
use shoal_runtime::{Fate, ObjectId, Outcome, ShardCount, Sim, Write};

use self::{
    kubelet::RunningStage,
    log::{Log, Logbook},
    protection::{ProtectedPods, protected_pods},
    shortcut::{Shortcuts, Solo, is_of_a_node},
    timetable::Timetable,
};
use crate::{
    api::{
        own::{
            report::{self, Report},
            sealed::Sealed,
        },
        peer::kind::Kind,
    },
    lookup::{
        json::{id_of, name_of, text},
        progress,
        target::StoredRollout,
    },
    observe::node::ObservedNode,
    settings::{RoundSize, Settings},
    shard::pass::world,
    syntax::duration::parse_duration,
};

/// Longer than any report or status is put off.
const LULL: Duration = Duration::from_secs(7);
/// Longer than any stage waits for its next attempt.
const LONGEST_BACKOFF: Duration = Duration::from_secs(330);
/// A drain whose timeout is longer than this counts as blocked.
const LONGEST_PATIENCE: Duration = Duration::from_secs(86_400);
/// Longer than all the time that a rehearsal can skip.
const FOR_EVER: Duration = Duration::from_secs(u32::MAX as u64);
const NODES_PER_SHARD: usize = 100;
const MOST_SHARDS: usize = 16;

pub(super) struct Rehearsal {
    sim: Sim,
    logbook: Logbook,
    pub timetable: Timetable,
    /// The stage pods that are bound, and that the kubelet has yet to finish.
    running: Vec<ObjectId>,
    /// Longer than any timer that could set a node going again.
    patience: Duration,
    shortcuts: Option<Shortcuts>,
}

impl Rehearsal {
    pub fn new(settings: &Settings, objects: Vec<Value>) -> Self {
        let protected = protected_pods(&objects);
        let shortcuts = Shortcuts::unless_ruled_out(settings, &objects, &protected, Self::play_solo);
        Self { shortcuts, ..Self::set_up(settings, objects, protected) }
    }

    /// One in which every node runs every stage.
    pub fn in_full(settings: &Settings, objects: Vec<Value>) -> Self {
        let protected = protected_pods(&objects);
        Self::set_up(settings, objects, protected)
    }

    fn set_up(settings: &Settings, objects: Vec<Value>, protected: ProtectedPods) -> Self {
        // However much time is skipped, a stage that is out of attempts stays so.
        let settings = Settings { failed_ttl: FOR_EVER, round_size: RoundSize::REHEARSED, ..settings.clone() };
        let mut sim = Sim::sharded(world(settings), shard_count(&objects));
        sim.intercept(move |write| fate(write, &protected));

        let mut rehearsal = Self {
            sim,
            logbook: Logbook::default(),
            timetable: Timetable::of(&objects),
            running: Vec::new(),
            patience: patience(&objects),
            shortcuts: None,
        };
        for object in objects {
            rehearsal.load(object);
        }
        rehearsal
    }

    /// Runs until every node is finished or blocked. `show` is told how many nodes it has reached.
    pub fn play(&mut self, show: impl Fn(usize)) {
        loop {
            self.advance(Duration::ZERO, &show);
            if self.running.is_empty() && !self.wait_for_a_write(&show) {
                return;
            }
            let begun_before = self.logbook.nodes_begun();
            for pod in std::mem::take(&mut self.running) {
                self.finish(&pod);
            }
            if self.logbook.nodes_begun() > begun_before {
                self.timetable.note_progress();
                self.sim.tick(self.timetable.node_time());
            }
        }
    }

    fn play_solo(solo: Solo<'_>) -> Option<(Value, Log)> {
        let mut alone = Self::in_full(solo.settings, solo.objects);
        alone.sim.tick(solo.now.duration_since(alone.sim.now()).try_into().unwrap_or_default());
        alone.sim.intercept(fate_in_a_solo);
        alone.logbook.note_admission(solo.node, solo.rollout);
        alone.play(|_| {});
        let node = alone.sim.get(&ApiResource::erase::<Node>(&()), &ObjectId::cluster(solo.node))?;
        Some((node, alone.take_log(solo.rollout)))
    }

    pub fn rollout(&self, kind: Kind, name: &str) -> Option<StoredRollout> {
        let object = self.sim.get(&kind.resource(), &ObjectId::cluster(name))?;
        Some(StoredRollout { kind, object })
    }

    pub fn reports(&self) -> Vec<Sealed<Report>> {
        progress::open(self.sim.list(&report::resource()))
    }

    pub fn labels_of(&self, node: &str) -> BTreeMap<String, String> {
        let node = self.sim.get(&ApiResource::erase::<Node>(&()), &ObjectId::cluster(node));
        node.map(|node| ObservedNode::of(&node).labels).unwrap_or_default()
    }

    pub fn take_log(&mut self, rollout: &str) -> Log {
        std::mem::take(self.logbook.log_of(rollout))
    }

    /// Takes in one object of the real cluster, with any work that is under way in it.
    fn load(&mut self, mut object: Value) {
        match text(&object["kind"]) {
            "Rollout" => {
                self.logbook.note_ledger(name_of(&object), &object["spec"]);
            }
            "Node" => self.logbook.note_open_tickets(&object),
            "Pod" => self.load_pod(&object),
            // The peer's. Its pod is among those that run.
            "Job" if is_running_job(&object) => {
                object["status"]["conditions"] = json!([{"type": "Complete", "status": "True"}]);
            }
            _ => {}
        }
        self.sim.put(object);
    }

    fn load_pod(&mut self, pod: &Value) {
        let Some(node) = pod["spec"]["nodeName"].as_str() else { return };
        // The snapshot keeps the init containers of stage pods only.
        if pod["spec"]["initContainers"].is_array() || kubelet::is_pull(pod) {
            self.running.push(id_of(pod));
        } else {
            self.logbook.note_workload(id_of(pod), node);
        }
    }

    /// Sits out a lull, and if nothing happens, a closed window or else every timer. Returns whether to go on.
    fn wait_for_a_write(&mut self, show: &impl Fn(usize)) -> bool {
        if self.timetable.has_waited_enough() {
            return false;
        }
        if self.advance(LULL, show) {
            return true;
        }
        let opening = self.timetable.take_next_opening(&self.reports());
        let until = |opening: Timestamp| opening.duration_since(self.sim.now()).try_into().unwrap_or_default();
        self.sim.tick(opening.map_or(self.patience, until));
        self.advance(LULL, show) || opening.is_some()
    }

    /// Lets so long pass, and settles. Returns whether anything was written.
    fn advance(&mut self, time: Duration, show: &impl Fn(usize)) -> bool {
        let end = self.sim.now() + time;
        let mut has_written = false;
        loop {
            let left = end.duration_since(self.sim.now()).try_into().unwrap_or_default();
            // A shortcut must come between a ticket and its node's shard.
            let outcome = self.sim.advance_until(left, is_of_a_ledger);
            let took_a_shortcut = self.note(&outcome);
            show(self.logbook.nodes_reached());
            has_written |= !outcome.writes().is_empty();
            // Nodes that are played in full must not wait while all the others finish.
            let owes_a_turn = took_a_shortcut && !self.running.is_empty();
            if owes_a_turn || !outcome.writes().iter().any(is_of_a_ledger) {
                return has_written;
            }
        }
    }

    /// Returns whether a shortcut finished some node.
    fn note(&mut self, outcome: &Outcome) -> bool {
        let mut took_a_shortcut = false;
        for write in outcome.writes() {
            match write.resource().kind.as_str() {
                "Rollout" => took_a_shortcut |= self.note_ledger(write.object().name(), &write.body()["spec"]),
                "Pod" if write.subresource() == Some("binding") => self.running.push(write.object().clone()),
                "Pod" if kubelet::is_pull(write.body()) => self.running.push(write.object().clone()),
                "Pod" => self.logbook.note_removal(write.object()),
                _ => {}
            }
        }
        took_a_shortcut
    }

    fn note_ledger(&mut self, rollout: &str, spec: &Value) -> bool {
        let tickets = self.logbook.note_ledger(rollout, spec);
        let shortcuts = self.shortcuts.as_mut().filter(|_| !tickets.is_empty());
        shortcuts.is_some_and(|shortcuts| shortcuts.take(&mut self.sim, rollout, &tickets, &mut self.logbook))
    }

    fn finish(&mut self, pod: &ObjectId) {
        kubelet::finish_pull(&mut self.sim, pod);
        if let Some(stage) = RunningStage::find(&self.sim, pod) {
            let log = self.logbook.log_of(&stage.rollout);
            stage.succeed(&mut self.sim, log);
        }
    }
}

/// The result does not depend on the shard count, only the time that it takes.
fn shard_count(objects: &[Value]) -> ShardCount {
    let nodes = objects.iter().filter(|object| object["kind"] == "Node").count();
    let shards = (nodes / NODES_PER_SHARD).clamp(1, MOST_SHARDS);
    ShardCount::try_from(shards as u16).unwrap_or(ShardCount::ONE)
}

fn patience(objects: &[Value]) -> Duration {
    let drain_timeout = |object: &Value| parse_duration(object["spec"]["drainConfig"]["timeout"].as_str()?).ok();
    let longest_timeout = objects.iter().filter_map(drain_timeout).max().unwrap_or_default();
    longest_timeout.clamp(LONGEST_BACKOFF, LONGEST_PATIENCE)
}

fn is_of_a_ledger(write: &Write) -> bool {
    write.resource().kind == "Rollout"
}

fn is_running_job(job: &Value) -> bool {
    job["status"]["conditions"].is_null() && job["spec"]["suspend"] != true
}

/// What the rehearsal's API server does with a write.
fn fate(write: &Write, protected: &ProtectedPods) -> Fate {
    if write.subresource() == Some("eviction")
        && let Some(budget) = protected.get(write.object())
    {
        Fate::Refuse(429, format!("The disruption budget {budget} allows no eviction now"))
    } else if write.resource().kind == "Event" {
        Fate::Refuse(403, "of no use here".into())
    } else {
        Fate::Land
    }
}

/// Only the node's own work lands, since a coordinator would take that node for the whole fleet.
fn fate_in_a_solo(write: &Write) -> Fate {
    match write.resource().kind.as_str() {
        "Node" | "Pod" => Fate::Land,
        "ConfigMap" if is_of_a_node(write.body()) => Fate::Land,
        _ => Fate::Refuse(403, "of no use here".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::own::journal::Journal;

    #[test]
    fn of_nodes_that_are_alike_only_the_first_few_are_played() {
        let node = |index| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": format!("n{index}")}});
        let kernel = json!({"version": "1", "image": "kernel", "interrupt": {"type": "reboot"}});
        let rollout = json!({
            "apiVersion": Kind::NodeWright.resource().api_version,
            "kind": "NodeWright",
            "metadata": {"name": "r"},
            "spec": {"packages": {"kernel": kernel}, "interruptionBudget": {"count": 10}},
        });
        let mut rehearsal = Rehearsal::new(&Settings::default(), (0..40).map(node).chain([rollout]).collect());
        rehearsal.play(|_| {});

        assert_eq!(rehearsal.take_log("r").reboots.len(), 40);
        let nodes = rehearsal.sim.list(&ApiResource::erase::<Node>(&()));
        let was_played =
            |node: &&Value| ObservedNode::of(node).records.values().any(|record| record.journal != Journal::default());
        assert_eq!(nodes.iter().filter(was_played).count(), 3);
    }
}
