//! What a policy's health rules can ask of a Node.

use std::collections::BTreeMap;

use crate::api::own::rollout_policy::Truth;

/// In slices, since every node has these and most rollouts never read them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Vitals {
    conditions: Box<[(Box<str>, Truth)]>,
    allocatable: Box<[(Box<str>, Box<str>)]>,
}

impl Vitals {
    /// Each condition is its type and its status.
    pub fn new<'a>(
        conditions: impl Iterator<Item = (&'a str, Option<&'a str>)>,
        allocatable: BTreeMap<Box<str>, Box<str>>,
    ) -> Self {
        let truth = |status| match status {
            Some("True") => Truth::True,
            Some("False") => Truth::False,
            Some(_) | None => Truth::Unknown,
        };
        Self {
            conditions: conditions.map(|(kind, status)| (kind.into(), truth(status))).collect(),
            allocatable: allocatable.into_iter().collect(),
        }
    }

    pub fn conditions(&self) -> &[(Box<str>, Truth)] {
        &self.conditions
    }

    pub fn condition(&self, kind: &str) -> Option<Truth> {
        self.conditions.iter().find(|(own, _)| **own == *kind).map(|(_, truth)| *truth)
    }

    pub fn allocatable(&self, resource: &str) -> Option<&str> {
        self.allocatable.iter().find(|(own, _)| **own == *resource).map(|(_, amount)| &**amount)
    }
}
