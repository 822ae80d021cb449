//! DisruptionLimits: a node takes a slot by compare-and-swap before it is cordoned.

use std::collections::BTreeMap;

use shoal_runtime::{Item, Plan};

use crate::{
    api::own::limit::{Holder, LimitStatus},
    node::Claim,
    observe::{context::Context, limits::missing, node::ObservedNode},
};

/// The claims of each of a shard's nodes that has any.
pub(crate) type Claims<'a> = BTreeMap<&'a str, (Item<'a, ObservedNode>, Vec<Claim>)>;

/// Takes and gives back this shard's slots, in one write a limit.
/// `is_known` says whether a node of this shard is either in the view or known to be gone.
pub(crate) fn plan<'a>(cx: &Context<'a>, claims: &Claims<'a>, is_known: impl Fn(&str) -> bool, plan: &mut Plan) {
    for limit in cx.view.iter(&cx.inputs.limits) {
        let mut holders = limit.status.holders.clone();
        let covered = |name: &str| claims.get(name).filter(|(node, _)| limit.spec.node_selector.matches(&node.labels));
        holders.retain_mut(|holder| {
            if !cx.view.owns(&holder.node) || !is_known(&holder.node) {
                return true;
            }
            let own = covered(&holder.node).map_or(&[][..], |(_, claims)| claims);
            holder.claims.retain(|id| own.iter().any(|claim| claim.id == *id));
            !holder.claims.is_empty() || own.iter().any(|claim| claim.disrupted)
        });
        // Nodes that are disrupted already count first, room or not.
        let all = claims
            .keys()
            .filter_map(|name| covered(name))
            .flat_map(|(node, claims)| claims.iter().map(move |claim| (node, claim)));
        let mut wanting: Vec<_> = all.filter(|(_, claim)| claim.wanted || claim.disrupted).collect();
        wanting.sort_by_key(|(_, claim)| !claim.disrupted);
        for (node, claim) in wanting {
            let domain =
                limit.spec.topology_key.as_ref().and_then(|key| node.labels.get(key)).cloned().unwrap_or_default();
            let in_domain = holders.iter().filter(|holder| holder.domain == domain).count();
            let its_turn = || missing(cx, *node, &claim.id) == Some(limit.name());
            match holders.iter_mut().find(|holder| holder.node == node.name()) {
                Some(holder) if claim.disrupted || holder.claims.contains(&claim.id) || its_turn() => {
                    holder.claims.insert(claim.id.clone());
                    holder.domain = domain;
                }
                None if claim.disrupted || in_domain < limit.spec.max_nodes as usize && its_turn() => {
                    holders.push(Holder { node: node.name().into(), domain, claims: [claim.id.clone()].into() });
                }
                Some(_) | None => {}
            }
        }
        if holders != limit.status.holders {
            let status = LimitStatus { disrupted: holders.len(), holders };
            plan.subject(&format!("limit/{}", limit.name())).urgent().push(limit.set("status", status));
        }
    }
}
