//! A queue of subjects.

use std::collections::{BTreeSet, VecDeque};

/// First in, first out, and each subject once.
#[derive(Default)]
pub(super) struct Queue {
    order: VecDeque<String>,
    members: BTreeSet<String>,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &String> {
        self.order.iter()
    }

    pub fn contains(&self, subject: &str) -> bool {
        self.members.contains(subject)
    }

    pub fn push(&mut self, subject: &str) {
        if !self.contains(subject) {
            self.members.insert(subject.into());
            self.order.push_back(subject.into());
        }
    }

    /// Whether it was queued.
    pub fn remove(&mut self, subject: &str) -> bool {
        let was_queued = self.members.remove(subject);
        if was_queued {
            self.order.retain(|other| other != subject);
        }
        was_queued
    }

    /// Takes up to `most` from the front.
    pub fn take(&mut self, most: usize) -> Vec<String> {
        let taken: Vec<_> = self.order.drain(..most.min(self.len())).collect();
        for subject in &taken {
            self.members.remove(subject);
        }
        taken
    }
}
