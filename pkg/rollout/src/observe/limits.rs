//! Which slots a node has under the DisruptionLimits.

use shoal_runtime::Item;

use super::{context::Context, node::ObservedNode};
use crate::api::own::limit::Limit;

fn holds(limit: &Limit, node: &str, claim: &str) -> bool {
    limit.status.holders.iter().any(|holder| holder.node == node && holder.claims.contains(claim))
}

/// Whether the node has its slot in each limit that covers it, in the order of their names.
fn slots<'a>(cx: &Context<'a>, node: Item<'a, ObservedNode>, claim: &str) -> impl Iterator<Item = (&'a str, bool)> {
    let covering = cx.view.iter(&cx.inputs.limits).filter(move |limit| limit.spec.node_selector.matches(&node.labels));
    covering.map(move |limit| (limit.name(), holds(&limit, node.name(), claim)))
}

/// The first limit in which the node has no slot yet.
pub(crate) fn missing<'a>(cx: &Context<'a>, node: Item<'a, ObservedNode>, claim: &str) -> Option<&'a str> {
    // A limit that cannot be read may cover any node.
    let unreadable = cx.view.undecodable(&cx.inputs.limits).next().map(|id| id.name());
    unreadable.or_else(|| slots(cx, node, claim).find(|(_, held)| !held).map(|(name, _)| name))
}

pub(crate) fn holds_any(cx: &Context<'_>, node: &str, claim: &str) -> bool {
    cx.view.iter(&cx.inputs.limits).any(|limit| holds(&limit, node, claim))
}

pub(crate) fn is_out_of_order<'a>(cx: &Context<'a>, node: Item<'a, ObservedNode>, claim: &str) -> bool {
    slots(cx, node, claim).skip_while(|(_, held)| *held).any(|(_, held)| held)
}
