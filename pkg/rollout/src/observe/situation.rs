//! One node as a pass finds it, and as one rollout finds it. Nothing here changes.

use k8s_openapi::jiff::Timestamp;
use shoal_runtime::Item;

use super::{
    context::Context, node::ObservedNode, node_config_map::NodeConfigMap, rollout::RolloutView, stage_pod::StagePod,
};
use crate::api::{
    own::{
        ledger::Ticket,
        record::{HeldTicket, Record, Run},
    },
    peer::spec::Package,
};

pub(crate) struct NodeAndPods<'a> {
    pub cx: &'a Context<'a>,
    pub node: Item<'a, ObservedNode>,
    /// The stage pods and Jobs of all rollouts.
    pub pods: Vec<Item<'a, StagePod>>,
    /// Their pods that only pull images.
    pub pulls: Vec<Item<'a, StagePod>>,
}

impl<'a> NodeAndPods<'a> {
    pub fn new(cx: &'a Context<'a>, node: Item<'a, ObservedNode>) -> Self {
        let pods = [&cx.inputs.pods, &cx.inputs.jobs].into_iter().flat_map(|kind| cx.view.under(kind, node.name()));
        let (pulls, pods) = pods.partition(|pod| pod.pull.is_some());
        Self { cx, node, pods, pulls }
    }

    pub fn config_map(&self, rollout: &RolloutView<'_>) -> Option<Item<'a, NodeConfigMap>> {
        self.cx.view.under(&self.cx.inputs.node_configs, self.node.name()).find(|one| one.rollout == rollout.name)
    }

    /// A later pass will do its writes, so only its summaries count.
    pub fn is_postponed(&self) -> bool {
        self.cx.view.is_queued(self.node.name())
    }
}

/// One node, as one rollout finds it.
pub(crate) struct Situation<'a> {
    pub cx: &'a Context<'a>,
    pub node: Item<'a, ObservedNode>,
    pub rollout: &'a RolloutView<'a>,
    /// The selector matches it, and it is not skipped.
    pub selected: bool,
    /// The selector matches it, and `shoal skip` has taken it out.
    pub skipped: bool,
    /// The record that the Node has now.
    pub stored: Option<&'a Record>,
    /// This rollout's stage pods and Jobs.
    pub pods: Vec<Item<'a, StagePod>>,
    /// Those of other rollouts.
    pub other_pods: Vec<&'a StagePod>,
    /// This rollout's pods that only pull images.
    pub pulls: Vec<&'a StagePod>,
    /// This rollout's ConfigMap for the node.
    pub config_map: Option<Item<'a, NodeConfigMap>>,
    /// See [`NodeAndPods::is_postponed`].
    pub postponed: bool,
    /// The ledger's tickets for a node of this name. They are looked up once, since that takes a look at all.
    pub tickets: Vec<&'a Ticket>,
}

impl<'a> Situation<'a> {
    pub fn new(found: &NodeAndPods<'a>, rollout: &'a RolloutView<'a>) -> Self {
        let node = found.node.value();
        let rollout = rollout.for_node(node);
        let matches = rollout.spec.node_selectors.matches(&node.labels);
        let skipped = matches && node.is_skipped_by(rollout.name);
        let is_own = |pod: &StagePod| pod.rollout == rollout.name;
        Self {
            cx: found.cx,
            node: found.node,
            rollout,
            selected: matches && !skipped,
            skipped,
            stored: node.records.get(rollout.name),
            pods: found.pods.iter().copied().filter(|pod| is_own(pod)).collect(),
            other_pods: found.pods.iter().map(Item::value).filter(|pod| !is_own(pod)).collect(),
            pulls: found.pulls.iter().map(Item::value).filter(|pod| is_own(pod)).collect(),
            config_map: found.config_map(rollout),
            postponed: found.is_postponed(),
            tickets: rollout.ledger().into_iter().flat_map(|ledger| ledger.ticket_for(found.node.name())).collect(),
        }
    }

    pub fn now(&self) -> Timestamp {
        self.cx.now
    }

    pub fn node_name(&self) -> &'a str {
        self.node.name()
    }

    /// The open ticket that the Node has now.
    pub fn stored_ticket(&self) -> Option<&'a HeldTicket> {
        self.stored?.open_ticket()
    }

    /// The same, unless it is of a ledger that has since been lost.
    pub fn current_ticket(&self) -> Option<&'a HeldTicket> {
        self.stored_ticket().filter(|held| held.ledger == self.rollout.ledger_uid())
    }

    /// The ledger's latest ticket for this node.
    pub fn offered_ticket(&self) -> Option<&'a Ticket> {
        self.tickets.iter().copied().rfind(|ticket| ticket.uid == self.node.uid())
    }

    /// Another rollout has drained or rebooted the node, and is still at work on it.
    pub fn is_disrupted_by_another(&self) -> bool {
        let others = self.node.records.iter().filter(|(rollout, _)| *rollout != self.rollout.name);
        others.filter_map(|(_, record)| record.open_ticket()).any(|held| held.drained || held.rebooted)
    }

    /// The packages that the spec asks of this node.
    pub fn packages(&self) -> impl Iterator<Item = (&'a str, &'a Package)> + use<'a> {
        let packages = self.selected.then_some(&self.rollout.spec.packages);
        packages.into_iter().flatten().map(|(name, package)| (name.as_str(), package))
    }

    /// The revision of a package's ConfigMap.
    pub fn revision(&self, package: &str) -> Option<&'a str> {
        Some(self.rollout.configs.get(package)?.live?.value().revision())
    }

    pub fn pod_of(&self, package: &str, run: &Run) -> Option<&'a StagePod> {
        self.pods.iter().map(Item::value).find(|pod| pod.belongs_to(package, run))
    }

    pub fn has_live_pod(&self) -> bool {
        self.pods.iter().any(|pod| pod.is_live())
    }

    /// While a rollout is paused, edits of its spec do not stop its pods.
    pub fn is_frozen_by_pause(&self) -> bool {
        self.rollout.intent.paused && self.selected && !self.rollout.deleting
    }
}
