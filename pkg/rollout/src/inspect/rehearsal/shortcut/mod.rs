//! Spares a large fleet most of its rehearsal. The real coordinator admits every node, but of nodes that
//! are alike only one runs its stages. The others are finished as it was, the moment that they get their ticket.

mod admitting;
mod drain;
mod example;
mod likeness;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Node;
use kube::api::ApiResource;
use serde_json::Value;
use shoal_runtime::{ObjectId, Sim};

use self::{
    admitting::AdmittingRollout,
    drain::Drains,
    example::{Example, PlaySolo},
    likeness::Likeness,
};
pub(super) use self::{admitting::is_of_a_node, example::Solo};
use super::{log::Logbook, protection::ProtectedPods};
use crate::{
    api::own::{ledger::Ticket, limit, window},
    lookup::json::text,
    observe::node::ObservedNode,
    settings::Settings,
};

/// An example costs more than a node that is played in full, so it is made only for so many nodes.
const WORTH_AN_EXAMPLE: usize = 4;

pub(super) struct Shortcuts {
    settings: Settings,
    play_solo: PlaySolo,
    drains: Drains,
    alike: BTreeMap<Likeness, Alike>,
    /// By rollout. If a shortcut has not finished a node, it is played in full the next time.
    taken: BTreeMap<String, BTreeSet<String>>,
}

/// The nodes of one likeness.
#[derive(Default)]
struct Alike {
    admitted: usize,
    /// `None` until there are enough of them, and if the one that was played did not finish.
    example: Option<Example>,
}

impl Shortcuts {
    /// `None` where a node's work cannot be told from that node alone, or must take time.
    pub fn unless_ruled_out(
        settings: &Settings,
        objects: &[Value],
        protected: &ProtectedPods,
        play_solo: PlaySolo,
    ) -> Option<Self> {
        let binding_kinds = [window::resource().kind, limit::resource().kind];
        let binds_nodes_together = |object: &Value| binding_kinds.iter().any(|kind| kind == text(&object["kind"]));
        if settings.reapply_on_reboot || objects.iter().any(binds_nodes_together) {
            return None;
        }
        let drains = Drains::new(objects, protected);
        Some(Self { settings: settings.clone(), play_solo, drains, alike: BTreeMap::new(), taken: BTreeMap::new() })
    }

    /// Finishes the nodes of these new tickets, where it can, and returns whether it did any.
    /// No shard may have seen the tickets yet.
    pub fn take(&mut self, sim: &mut Sim, name: &str, tickets: &[Ticket], logbook: &mut Logbook) -> bool {
        let Some(rollout) = AdmittingRollout::find(sim, name) else { return false };
        let mut has_finished_any = false;
        for ticket in tickets {
            if self.taken.entry(name.into()).or_default().insert(ticket.node.clone()) {
                has_finished_any |= self.finish(sim, &rollout, ticket, logbook).is_some();
            }
        }
        has_finished_any
    }

    /// `None` if the node is left to be played in full.
    fn finish(
        &mut self,
        sim: &mut Sim,
        rollout: &AdmittingRollout<'_>,
        ticket: &Ticket,
        logbook: &mut Logbook,
    ) -> Option<()> {
        let node = sim.get(&ApiResource::erase::<Node>(&()), &ObjectId::cluster(&ticket.node))?;
        let observed = ObservedNode::of(&node);

        let alike = self.alike.entry(Likeness::of(&observed, rollout, ticket)?).or_default();
        alike.admitted += 1;
        if alike.admitted == WORTH_AN_EXAMPLE {
            alike.example = Example::play(self.play_solo, sim, &self.settings, rollout, &node);
        }
        let example = alike.example.as_ref()?;

        let log = logbook.log_of(rollout.name);
        if example.is_drained() {
            log.evicted.extend(self.drains.carry_out(sim, &self.settings, rollout, &ticket.node)?);
        }
        example.retell(&ticket.node, log);
        sim.put(example.finish(node, &observed, rollout, ticket));
        Some(())
    }
}
