//! Which slots a node has under the DisruptionLimits.

use shoal_runtime::Item;

use super::{context::Context, node::ObservedNode};
use crate::api::own::limit::Limit;

fn holds(limit: &Limit, node: &str, claim: &str) -> bool {
    limit.status.holders.iter().any(|holder| holder.node == node && holder.claims.contains(claim))
}

/// The limits that cover a node, in the order of their names. It takes its slots in that order.
fn covering<'a>(cx: &Context<'a>, node: Item<'a, ObservedNode>) -> impl Iterator<Item = Item<'a, Limit>> {
    cx.view.iter(&cx.inputs.limits).filter(move |limit| limit.spec.node_selector.matches(&node.labels))
}

/// The first limit in which the node has no slot yet.
pub(crate) fn missing<'a>(cx: &Context<'a>, node: Item<'a, ObservedNode>, claim: &str) -> Option<&'a str> {
    // A limit that cannot be read may cover any node.
    if let Some(unreadable) = cx.view.undecodable(&cx.inputs.limits).next() {
        return Some(unreadable.name());
    }
    covering(cx, node).find(|limit| !holds(limit, node.name(), claim)).map(|limit| limit.name())
}

pub(crate) fn holds_any(cx: &Context<'_>, node: &str, claim: &str) -> bool {
    cx.view.iter(&cx.inputs.limits).any(|limit| holds(&limit, node, claim))
}

/// Whether the node has a slot in a limit that comes after one in which it has none.
pub(crate) fn is_out_of_order<'a>(cx: &Context<'a>, node: Item<'a, ObservedNode>, claim: &str) -> bool {
    let has_slot = |limit: &Item<'_, Limit>| holds(limit, node.name(), claim);
    covering(cx, node).skip_while(has_slot).any(|limit| has_slot(&limit))
}
