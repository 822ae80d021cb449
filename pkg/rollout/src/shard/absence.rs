//! Nodes that something refers to, but that the view lacks.
//!
//! Such a node may only be mislabelled. Nothing that it holds is given up until a live read shows it gone.

use std::{collections::BTreeSet, time::Duration};

use shoal_runtime::{ObjectId, Plan, Query};

use crate::{node, observe::context::Context};

/// Followed by a node's name, it is the subject of the live read.
const SUBJECT: &str = "missing/";
/// The wait for a node that exists to come into the view.
const RECHECK: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub(super) struct Absences {
    /// Nodes that a live read has shown to be gone.
    gone: BTreeSet<String>,
}

impl Absences {
    /// Whether a node of this shard is either in the view or known to be gone.
    pub fn is_known(&self, cx: &Context<'_>, node: &str) -> bool {
        is_in_view(cx, node) || self.gone.contains(node)
    }

    /// Takes in the answer that a targeted pass has for `subject`, if that is one of these reads.
    pub fn note_answer(&mut self, cx: &Context<'_>, subject: &str) {
        if let Some(node) = subject.strip_prefix(SUBJECT)
            && exists(cx, node) == Some(false)
        {
            self.gone.insert(node.into());
        }
    }

    /// Asks about each missing node, and clears up after those that are gone. `counted` are the nodes
    /// that count against a budget.
    pub fn plan<'a>(&mut self, cx: &Context<'a>, counted: impl Iterator<Item = &'a str>, plan: &mut Plan) {
        let missing: BTreeSet<_> = referred_to(cx).chain(counted).filter(|node| !is_in_view(cx, node)).collect();
        self.gone.retain(|node| missing.contains(node.as_str()));

        for node in missing {
            let exists = if self.gone.contains(node) { Some(false) } else { exists(cx, node) };
            match exists {
                Some(false) => {
                    self.gone.insert(node.into());
                    node::bury(cx, node, plan);
                }
                Some(true) => plan.again_in(RECHECK),
                None => {
                    plan.subject(&subject(node)).ask(query(cx, node));
                }
            }
        }
    }
}

/// This shard's nodes that have a slot, a pod, a Job or a ConfigMap.
fn referred_to<'a>(cx: &Context<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    let Context { view, inputs, .. } = *cx;
    let holders = view.iter(&inputs.limits).flat_map(|limit| &limit.value().status.holders);
    let holders = holders.map(|holder| holder.node.as_str()).filter(|node| view.owns(node));
    let pods = view.iter(&inputs.pods).chain(view.iter(&inputs.jobs)).map(|pod| pod.key());
    let configs = view.iter(&inputs.node_configs).map(|config| config.key());
    holders.chain(pods).chain(configs)
}

fn is_in_view(cx: &Context<'_>, node: &str) -> bool {
    cx.view.get(&cx.inputs.nodes, &ObjectId::cluster(node)).found().is_some()
}

/// `None` until a live read says.
fn exists(cx: &Context<'_>, node: &str) -> Option<bool> {
    cx.view.answer(&subject(node), &query(cx, node)).map(|answer| answer.total() > 0)
}

fn subject(node: &str) -> String {
    [SUBJECT, node].concat()
}

fn query(cx: &Context<'_>, node: &str) -> Query {
    Query::all(cx.inputs.nodes.resource()).object(&ObjectId::cluster(node))
}
