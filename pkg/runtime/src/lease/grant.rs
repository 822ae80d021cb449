//! Lends a shard to the engine for one term.

use std::sync::Arc;

use tokio::sync::mpsc;

use crate::client::permit::Permit;

/// A permit on loan to a term. Dropping it says that nothing acts for the shard.
pub(crate) struct Grant {
    pub permit: Arc<Permit>,
    pub(super) give_back: mpsc::UnboundedSender<Arc<Permit>>,
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.permit.give_back();
        // A member that has left has no Lease to free.
        self.give_back.send(self.permit.clone()).ok();
    }
}
