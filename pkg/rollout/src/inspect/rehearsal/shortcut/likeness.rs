//! All that a node's work in a rehearsal depends on once it has a ticket, but for its pods.

use super::admitting::AdmittingRollout;
use crate::{
    api::{
        own::{ledger::Ticket, record::Record},
        peer::{kind::Kind, node_keys::NodeKeys},
    },
    observe::node::ObservedNode,
};

/// Nodes with the same one run the same stages. Labels decide only who is admitted, and when.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Likeness(String);

impl Likeness {
    /// `None` for a node that is at work or in trouble.
    pub fn of(node: &ObservedNode, rollout: &AdmittingRollout<'_>, ticket: &Ticket) -> Option<Self> {
        let is_at_ease =
            node.down_since.is_none() && node.newer_records.is_empty() && node.records.values().all(is_at_ease);
        if !is_at_ease {
            return None;
        }

        let aim = ticket.pass.as_ref().map(|pass| pass.aim);
        let editions = Vec::from_iter(rollout.configs.iter().map(|config| &config["metadata"]["resourceVersion"]));
        let entries = Kind::ALL.map(|kind| node.annotations.get(&NodeKeys::new(kind, rollout.name).state));
        let packages = node.records.get(rollout.name).map(|record| &record.packages).filter(|all| !all.is_empty());
        let taints = Vec::from_iter(node.taints.iter().map(|taint| (&taint.key, &taint.value, &taint.effect)));
        let conditions = Vec::from_iter(node.vitals.conditions().iter().map(|(kind, truth)| (kind, truth.to_string())));
        let all = (rollout.name, aim, editions, entries, packages, taints, node.unschedulable, conditions);
        serde_json::to_string(&all).ok().map(Self)
    }
}

fn is_at_ease(record: &Record) -> bool {
    let has_ended_well = record.visit.as_ref().is_none_or(|visit| visit.is_healthy());
    !record.is_at_work() && !record.has_fallen_ill() && has_ended_well
}
