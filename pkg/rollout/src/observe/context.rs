//! All that one pass knows.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use shoal_runtime::{Item, ObjectId, View};

use super::{inputs::Inputs, rollout::RolloutView, rollout_object::RolloutObject};
use crate::{api::peer::kind::Kind, settings::Settings};

pub(crate) struct Context<'a> {
    pub view: &'a View<'a>,
    pub inputs: &'a Inputs,
    pub settings: &'a Settings,
    pub now: Timestamp,
    /// In the order in which they work on a node.
    pub rollouts: Vec<RolloutView<'a>>,
}

impl<'a> Context<'a> {
    pub fn new(view: &'a View<'a>, inputs: &'a Inputs, settings: &'a Settings) -> Self {
        let mut context = Self { view, inputs, settings, now: view.now(), rollouts: Vec::new() };
        let names: BTreeSet<_> = inputs.objects.iter().flat_map(|kind| view.iter(kind)).map(|one| one.name()).collect();
        let mut rollouts: Vec<_> = names.into_iter().filter_map(|name| RolloutView::new(&context, name)).collect();
        rollouts.sort_by_key(|rollout| (rollout.spec.priority, rollout.name));
        context.rollouts = rollouts;
        context
    }

    pub fn object(&self, kind: Kind, name: &str) -> Option<Item<'a, RolloutObject>> {
        self.view.get(&self.inputs.objects[kind as usize], &ObjectId::cluster(name)).found()
    }

    pub fn rollout(&self, name: &str) -> Option<&RolloutView<'a>> {
        self.rollouts.iter().find(|rollout| rollout.name == name)
    }

    pub fn id(&self, name: &str) -> ObjectId {
        ObjectId::namespaced(&self.settings.namespace, name)
    }
}
