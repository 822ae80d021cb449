//! Works out what a shard's reconciler has yet to hear of.

use std::collections::{BTreeMap, BTreeSet};

use kube::Resource;

use super::shared::Shared;
use crate::{object::kind::Handle, world::view::View};

pub(super) enum News<K> {
    /// It, or something that it depends on.
    Changed(Shared<K>),
    Gone(Shared<K>),
}

/// The objects that a term's reconciler knows of.
#[derive(Clone)]
pub(super) struct Handed<K> {
    input: Handle<Shared<K>>,
    by_key: BTreeMap<String, Shared<K>>,
}

impl<K: Resource + 'static> Handed<K> {
    pub fn new(input: Handle<Shared<K>>) -> Self {
        Self { input, by_key: BTreeMap::new() }
    }

    /// News of the keys that were woken, and in a whole pass of all that differs too.
    pub fn catch_up(&mut self, view: &View<'_>) -> Vec<News<K>> {
        let mut keys = view.trigger.keys.clone();
        if view.trigger.whole {
            keys.append(&mut self.differing_keys(view));
        }

        let mut news = Vec::new();
        for key in keys {
            if let Some(object) = view.under(&self.input, &key).next() {
                news.push(News::Changed(object.value().clone()));
                self.by_key.insert(key, object.value().clone());
            } else if let Some(gone) = self.by_key.remove(&key) {
                news.push(News::Gone(gone));
            }
        }
        news
    }

    fn differing_keys(&self, view: &View<'_>) -> BTreeSet<String> {
        let changed = view.iter(&self.input).filter(|object| self.by_key.get(object.key()) != Some(object.value()));
        let gone = self.by_key.keys().filter(|key| view.under(&self.input, key).next().is_none());
        changed.map(|object| object.key().to_owned()).chain(gone.cloned()).collect()
    }
}
