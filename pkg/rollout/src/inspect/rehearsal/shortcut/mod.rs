//! Spares a large fleet most of its rehearsal. The real coordinator admits every node, but of nodes that
//! are alike only one runs its stages. The others are finished as it was, the moment that they get their ticket.

mod drain;
mod example;
mod likeness;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::api::ApiResource;
use serde_json::Value;
use shoal_runtime::{ObjectId, Sim};

use self::{drain::Drains, example::Example, likeness::Likeness};
use super::log::Logbook;
use crate::{
    api::{
        decode::decode,
        own::{ledger::Ticket, limit, window},
        peer::{kind::Kind, node_keys::NodeKeys, spec::Spec},
    },
    lookup::json::text,
    observe::{node::ObservedNode, node_config_map},
    settings::Settings,
};

/// An example costs more than a node that is played in full, so it is made only for so many nodes.
const WORTH_AN_EXAMPLE: usize = 4;

pub(super) struct Shortcuts {
    settings: Settings,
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

/// A rollout, as it is when it issues some tickets.
struct Issuer<'a> {
    name: &'a str,
    kind: Kind,
    keys: NodeKeys,
    spec: Spec,
    /// The package ConfigMaps of all rollouts.
    configs: Vec<Value>,
}

impl<'a> Issuer<'a> {
    fn find(sim: &Sim, name: &'a str) -> Option<Self> {
        let stored = |kind: Kind| Some((kind, sim.get(&kind.resource(), &ObjectId::cluster(name))?));
        let (kind, object) = stored(Kind::NodeWright).or_else(|| stored(Kind::Skyhook))?;
        let spec = decode("spec", &object["spec"]).ok()?.value;

        let mut configs = sim.list(&ApiResource::erase::<ConfigMap>(&()));
        configs.retain(|config| !is_of_a_node(config));
        Some(Self { name, kind, keys: NodeKeys::new(kind, name), spec, configs })
    }
}

fn is_of_a_node(config_map: &Value) -> bool {
    Kind::ALL.into_iter().any(|kind| config_map["metadata"]["labels"][kind.key(node_config_map::LABEL)].is_string())
}

impl Shortcuts {
    /// `None` where a node's work cannot be told from that node alone, or must take time.
    pub fn unless_ruled_out(settings: &Settings, objects: &[Value]) -> Option<Self> {
        let binding_kinds = [window::resource().kind, limit::resource().kind];
        let binds_nodes_together = |object: &Value| binding_kinds.iter().any(|kind| kind == text(&object["kind"]));
        if settings.reapply_on_reboot || objects.iter().any(binds_nodes_together) {
            return None;
        }
        let drains = Drains::new(objects);
        Some(Self { settings: settings.clone(), drains, alike: BTreeMap::new(), taken: BTreeMap::new() })
    }

    /// Finishes the nodes of these new tickets, where it can, and returns whether it did any.
    /// No shard may have seen the tickets yet.
    pub fn take(&mut self, sim: &mut Sim, rollout: &str, tickets: &[Ticket], logbook: &mut Logbook) -> bool {
        let Some(issuer) = Issuer::find(sim, rollout) else { return false };
        let mut has_finished_any = false;
        for ticket in tickets {
            if self.taken.entry(rollout.into()).or_default().insert(ticket.node.clone()) {
                has_finished_any |= self.finish(sim, &issuer, ticket, logbook).is_some();
            }
        }
        has_finished_any
    }

    /// `None` if the node is left to be played in full.
    fn finish(&mut self, sim: &mut Sim, issuer: &Issuer<'_>, ticket: &Ticket, logbook: &mut Logbook) -> Option<()> {
        let node = sim.get(&ApiResource::erase::<Node>(&()), &ObjectId::cluster(&ticket.node))?;
        let observed = ObservedNode::of(&node);

        let alike = self.alike.entry(Likeness::of(&observed, issuer)?).or_default();
        alike.admitted += 1;
        if alike.admitted == WORTH_AN_EXAMPLE {
            alike.example = Example::play(sim, &self.settings, issuer, &node);
        }
        let example = alike.example.as_ref()?;

        let log = logbook.log_of(issuer.name);
        if example.is_drained() {
            log.evicted.extend(self.drains.carry_out(sim, &self.settings, issuer, &ticket.node)?);
        }
        example.retell(&ticket.node, log);
        sim.put(example.finish(node, &observed, issuer, ticket));
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{api::own::journal::Journal, inspect::rehearsal::Rehearsal};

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
        assert_eq!(nodes.iter().filter(was_played).count(), WORTH_AN_EXAMPLE - 1);
    }
}
