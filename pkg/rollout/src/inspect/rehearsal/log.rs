//! The record of a rehearsal: who was admitted, what ran and what was evicted.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use shoal_runtime::ObjectId;

use crate::{
    api::own::{
        course::WaveId,
        ledger::{Ledger, Ticket},
    },
    lookup::json::name_of,
    observe::node::ObservedNode,
};

/// What happened in one rollout.
#[derive(Default)]
pub(crate) struct Log {
    /// In the order in which they began.
    pub batches: Vec<AdmittedBatch>,
    pub waves: Vec<AdmittedWave>,
    /// In the order in which they were opened.
    pub groups: Vec<String>,
    /// By node, its last admission.
    pub admitted_at: BTreeMap<String, Timestamp>,
    pub stages_by_node: BTreeMap<String, Vec<String>>,
    pub reboots: BTreeSet<Reboot>,
    /// The nodes that were rebooted, or had a service restarted.
    pub interrupted: BTreeSet<String>,
    pub evicted: BTreeSet<ObjectId>,
    /// Tickets up to this number are in `batches`.
    last_ticket: u64,
}

pub(crate) struct AdmittedBatch {
    pub compartment: String,
    pub nodes: Vec<String>,
    number: u32,
}

pub(crate) struct AdmittedWave {
    pub id: WaveId,
    pub nodes: Vec<String>,
}

/// The agent reboots a node once for each resource ID, however many pods ask it to.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reboot {
    pub node: String,
    pub resource_id: String,
}

impl Log {
    fn add_to_wave(&mut self, id: &WaveId, node: &str) {
        match self.waves.last_mut().filter(|latest| latest.id == *id) {
            Some(latest) => latest.nodes.push(node.into()),
            None => self.waves.push(AdmittedWave { id: id.clone(), nodes: vec![node.into()] }),
        }
    }

    fn add_to_batch(&mut self, compartment: &str, number: u32, node: &str) {
        let latest = self.batches.iter_mut().rfind(|batch| batch.compartment == compartment);
        match latest {
            Some(batch) if batch.number == number => batch.nodes.push(node.into()),
            Some(_) | None => {
                self.batches.push(AdmittedBatch { compartment: compartment.into(), nodes: vec![node.into()], number });
            }
        }
    }
}

/// The logs of all rollouts, and what it takes to tell whose doing an eviction is.
#[derive(Default)]
pub(super) struct Logbook {
    logs_by_rollout: BTreeMap<String, Log>,
    nodes_by_workload: BTreeMap<ObjectId, String>,
    /// The rollout that admitted each node last.
    rollouts_by_node: BTreeMap<String, String>,
}

impl Logbook {
    pub fn log_of(&mut self, rollout: &str) -> &mut Log {
        self.logs_by_rollout.entry(rollout.into()).or_default()
    }

    /// How many nodes have run a stage, counted once for each rollout.
    pub fn nodes_begun(&self) -> usize {
        self.logs_by_rollout.values().map(|log| log.stages_by_node.len()).sum()
    }

    /// How many nodes some rollout has admitted.
    pub fn nodes_reached(&self) -> usize {
        self.rollouts_by_node.len()
    }

    pub fn note_workload(&mut self, pod: ObjectId, node: &str) {
        self.nodes_by_workload.insert(pod, node.into());
    }

    /// A node that was admitted before the rehearsal began may be in no ledger any more.
    pub fn note_open_tickets(&mut self, node: &Value) {
        for (rollout, record) in ObservedNode::of(node).records {
            if record.open_ticket().is_some() {
                self.note_admission(name_of(node), &rollout);
            }
        }
    }

    pub fn note_admission(&mut self, node: &str, rollout: &str) {
        self.rollouts_by_node.insert(node.into(), rollout.into());
    }

    /// Notes the tickets that are new in a ledger, and returns them.
    pub fn note_ledger(&mut self, rollout: &str, spec: &Value) -> Vec<Ticket> {
        let Ok(mut ledger) = Ledger::deserialize(spec) else { return Vec::new() };
        let log = self.log_of(rollout);
        for group in ledger.groups.iter().flat_map(|groups| &groups.open) {
            if !log.groups.contains(group) {
                log.groups.push(group.clone());
            }
        }
        let last_noted = std::mem::replace(&mut log.last_ticket, ledger.last_ticket);
        ledger.tickets.retain(|ticket| ticket.number > last_noted);
        for ticket in &ledger.tickets {
            let number = ledger.compartments.get(&ticket.compartment).map_or(1, |batch| batch.state.current_batch);
            log.add_to_batch(&ticket.compartment, number, &ticket.node);
            log.admitted_at.insert(ticket.node.clone(), ticket.at);
            if let Some(wave) = ticket.pass.as_ref().and_then(|pass| pass.wave.as_ref()) {
                log.add_to_wave(wave, &ticket.node);
            }
        }
        for ticket in &ledger.tickets {
            self.note_admission(&ticket.node, rollout);
        }
        ledger.tickets
    }

    /// Notes a write to a pod. The only writes that a workload gets are an eviction and a deletion.
    pub fn note_removal(&mut self, pod: &ObjectId) {
        let Some(node) = self.nodes_by_workload.get(pod) else { return };
        let Some(rollout) = self.rollouts_by_node.get(node).cloned() else { return };
        self.log_of(&rollout).evicted.insert(pod.clone());
    }
}
