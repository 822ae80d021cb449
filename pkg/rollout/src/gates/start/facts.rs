//! What a start gate may look at. `node/facts/gather.rs` fills it in.

use crate::api::own::ledger::Ledger;

pub(crate) struct Facts<'a> {
    /// `None` until the coordinator has made one.
    pub ledger: Option<&'a Ledger>,
    /// The node's compartment.
    pub compartment: &'a str,
}
