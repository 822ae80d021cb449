//! What a pass was started for.

use std::collections::BTreeSet;

use tokio::time::Instant;

#[derive(Debug, Default)]
pub(crate) struct Trigger {
    pub whole: bool,
    /// Subjects whose turn it is. A whole pass serves them first.
    pub keys: BTreeSet<String>,
    /// How many subjects wait for later passes.
    pub backlog: usize,
    /// Which they are, in a whole pass.
    pub queued: BTreeSet<String>,
    /// How many changes it is the pass for.
    pub events: u64,
    pub first_event: Option<Instant>,
}

impl Trigger {
    pub fn covers(&self, subject: &str) -> bool {
        self.whole || self.keys.contains(subject)
    }

    /// Whether the world has nothing to plan, and only labels or doubts are due.
    pub fn is_only_chores(&self) -> bool {
        !self.whole && self.keys.is_empty()
    }

    pub fn name(&self) -> &'static str {
        if self.whole {
            "whole"
        } else if self.is_only_chores() {
            "chores"
        } else {
            "targeted"
        }
    }
}
