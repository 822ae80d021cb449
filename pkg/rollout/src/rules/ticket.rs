//! A node's side of the ticket protocol.
//!
//! A ticket is taken or declined, and later closed, by conditional writes to the Node. Until the
//! Node shows it, the ledger counts it against the budget; from then on the shard's report does.

use crate::api::own::{ledger::Ticket, record::HeldTicket};

/// Whether the Node shows that `ticket` was taken or declined.
pub(crate) fn is_recorded(held: Option<&HeldTicket>, ledger: &str, ticket: &Ticket) -> bool {
    held.is_some_and(|held| held.ledger == ledger && held.number >= ticket.number)
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Standing {
    /// It has work, and nothing on the node itself holds that back.
    pub wants: bool,
    /// The rollout is letting nodes start.
    pub may_start: bool,
    /// It has a live bound pod or our cordon.
    pub mid_work: bool,
    /// It has a pod that could still do something, bound or not.
    pub busy: bool,
}

/// What the Node should record. `offer` is the ledger's ticket for it, and `adoption` stands in
/// for one if the node turns out to be mid-work without.
pub(crate) fn next(
    held: Option<&HeldTicket>,
    ledger: &str,
    offer: Option<&Ticket>,
    standing: Standing,
    adoption: impl FnOnce() -> HeldTicket,
) -> Option<HeldTicket> {
    let offer = offer.filter(|offer| !is_recorded(held, ledger, offer));
    let current = held.filter(|held| held.ledger == ledger);
    let number = offer.map(|offer| offer.number).or(current.map(|held| held.number)).unwrap_or(0);
    let closed = |held: &HeldTicket| HeldTicket {
        ledger: ledger.into(),
        number,
        order: held.order,
        since: held.since,
        traceparent: held.traceparent.clone(),
        ..HeldTicket::default()
    };
    let from = |offer: &Ticket| HeldTicket {
        ledger: ledger.into(),
        number,
        open: true,
        order: offer.order,
        since: offer.at,
        traceparent: offer.traceparent.clone(),
        ..HeldTicket::default()
    };
    match (current.filter(|held| held.open), held.filter(|held| held.open), offer) {
        (Some(open), ..) if standing.wants || standing.mid_work || standing.busy => {
            Some(HeldTicket { number, ..open.clone() })
        }
        (Some(open), ..) => Some(closed(open)),
        // The ledger was lost or voided. Work under way goes on, and counts against the new one.
        (None, Some(old), _) if standing.mid_work => Some(HeldTicket { ledger: ledger.into(), number, ..old.clone() }),
        (None, None, _) if standing.mid_work => {
            Some(HeldTicket { ledger: ledger.into(), number, open: true, ..adoption() })
        }
        (None, _, Some(offer)) if standing.wants && standing.may_start => Some(from(offer)),
        (None, _, Some(offer)) => Some(closed(&from(offer))),
        (None, Some(old), None) => Some(closed(old)),
        (None, None, None) => held.cloned(),
    }
}
