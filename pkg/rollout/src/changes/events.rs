//! What rollouts say in Events, which is often the same about a node and about the rollout.

use shoal_runtime::{Event, Item};

use crate::observe::rollout::RolloutView;

pub(crate) struct Note<'a> {
    reason: &'static str,
    /// Only warnings have one.
    action: Option<&'static str>,
    message: &'a str,
}

impl<'a> Note<'a> {
    pub fn normal(reason: &'static str, message: &'a str) -> Self {
        Self { reason, action: None, message }
    }

    pub fn warning(reason: &'static str, action: &'static str, message: &'a str) -> Self {
        Self { reason, action: Some(action), message }
    }

    pub fn about<P>(&self, object: Item<'_, P>, rollout: &RolloutView<'_>) -> Event {
        let event = match self.action {
            Some(action) => Event::warning(object, self.reason, self.message).action(action),
            None => Event::normal(object, self.reason, self.message),
        };
        event.source(format!("{}-controller", rollout.dialect().word))
    }
}
