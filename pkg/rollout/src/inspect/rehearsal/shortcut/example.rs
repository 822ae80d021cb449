//! One node that has been played in full, in a rehearsal of its own, and how to finish others like it.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use shoal_runtime::Sim;

use super::admitting::AdmittingRollout;
use crate::{
    api::{
        own::{
            journal::Journal,
            ledger::Ticket,
            record::{HeldTicket, RECORD_PREFIX, Record},
            visit::{Baseline, Visit},
        },
        peer::state::Status,
    },
    inspect::rehearsal::log::{Log, Reboot},
    lookup::{
        json::{items, name_of},
        snapshot::Source,
    },
    observe::node::ObservedNode,
    settings::Settings,
};

/// A copy of the cluster with just one node, which has a ticket.
pub(in crate::inspect::rehearsal) struct Solo<'a> {
    pub settings: &'a Settings,
    pub objects: Vec<Value>,
    pub now: Timestamp,
    pub node: &'a str,
    pub rollout: &'a str,
}

/// Gives the node as it ends, and the rollout's log.
pub(super) type PlaySolo = fn(Solo<'_>) -> Option<(Value, Log)>;

pub(super) struct Example {
    /// As it ended.
    node: Value,
    record: Record,
    log: Log,
}

impl Example {
    /// `node` has a ticket in `sim`. `None` if it does not finish under that.
    pub fn play(
        play_solo: PlaySolo,
        sim: &Sim,
        settings: &Settings,
        rollout: &AdmittingRollout<'_>,
        node: &Value,
    ) -> Option<Self> {
        let name = name_of(node);
        let mut objects = vec![node.clone(), decoy(name)];
        objects.extend_from_slice(&rollout.configs);
        for source in Source::shared(&settings.namespace).iter().filter(|source| source.resource.kind != "ConfigMap") {
            objects.extend(sim.list(&source.resource));
        }

        let (node, log) = play_solo(Solo { settings, objects, now: sim.now(), node: name, rollout: rollout.name })?;
        let observed = ObservedNode::of(&node);
        let record = observed.records.get(rollout.name)?.clone();
        let is_complete = observed.annotations.get(&rollout.keys.status)? == Status::Complete.as_str();
        (is_complete && !record.is_at_work() && !log.stages_by_node.is_empty()).then_some(Self { node, record, log })
    }

    pub fn is_drained(&self) -> bool {
        !self.log.evicted.is_empty()
    }

    /// Logs its stages and interrupts as those of another node.
    pub fn retell(&self, node: &str, log: &mut Log) {
        log.stages_by_node.entry(node.into()).or_default().extend(self.log.stages_by_node.values().flatten().cloned());
        log.reboots.extend(
            self.log.reboots.iter().map(|one| Reboot { node: node.into(), resource_id: one.resource_id.clone() }),
        );
        log.interrupted.extend(self.log.interrupted.iter().map(|_| node.to_owned()));
    }

    /// `node` as its work under `ticket` would leave it. What depends on other rollouts is left to its shard.
    pub fn finish(
        &self,
        mut node: Value,
        observed: &ObservedNode,
        rollout: &AdmittingRollout<'_>,
        ticket: &Ticket,
    ) -> Value {
        let keys = &rollout.keys;
        for (field, key) in [
            ("annotations", &keys.state),
            ("annotations", &keys.status),
            ("annotations", &keys.version),
            ("labels", &keys.status),
        ] {
            node["metadata"][field][key] = self.node["metadata"][field][key].clone();
        }
        let record = json!(self.record_under(ticket, &observed.boot_id));
        node["metadata"]["annotations"][[RECORD_PREFIX, rollout.name].concat()] = record.to_string().into();

        let is_the_rollouts =
            |condition: &&Value| condition["type"] == keys.not_ready || condition["type"] == keys.erroring;
        let kept = items(&node["status"]["conditions"]).iter().filter(|condition| !is_the_rollouts(condition));
        let copied = items(&self.node["status"]["conditions"]).iter().filter(is_the_rollouts);
        node["status"]["conditions"] = kept.chain(copied).cloned().collect();
        node
    }

    fn record_under(&self, ticket: &Ticket, boot_id: &str) -> Record {
        let record = self.record.clone();
        let wave = ticket.pass.as_ref().and_then(|pass| pass.wave.clone());
        Record {
            ticket: record.ticket.map(|held| HeldTicket {
                number: ticket.number,
                order: ticket.order,
                since: ticket.at,
                ..held
            }),
            boot_id: (!boot_id.is_empty()).then(|| boot_id.into()),
            visit: record.visit.map(|visit| Box::new(Visit { wave, before: Baseline::default(), ..*visit })),
            journal: Journal::default(),
            ..record
        }
    }
}

/// A pod that any drain evicts, and so shows whether there was one.
fn decoy(node: &str) -> Value {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "decoy", "uid": "decoy", "controller": true});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "decoy", "namespace": "rehearsal", "ownerReferences": [owner]},
        "spec": {"nodeName": node},
    })
}
