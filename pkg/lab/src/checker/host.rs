//! What has happened on one node, and the rules that need no more than that (I8).

use std::collections::BTreeSet;

use super::{
    facts::{FinishedPackage, NodeFacts},
    verdict::Violation,
};
use crate::fleet::StagePod;

const INSTALL_STAGES: [&str; 4] = ["apply", "config", "interrupt", "post-interrupt"];

pub(super) struct Host {
    name: String,
    /// As last seen.
    pub facts: NodeFacts,
    /// It had state when first seen, so what ran before is unknown.
    has_past: bool,
    pub succeeded: BTreeSet<StagePod>,
}

impl Host {
    /// It starts with no cordons, so that those it has are counted like new ones.
    pub fn first_seen(name: &str, facts: &NodeFacts) -> Self {
        Self {
            name: name.into(),
            facts: NodeFacts { cordons: Vec::new(), ..facts.clone() },
            has_past: facts.has_state,
            succeeded: BTreeSet::new(),
        }
    }

    /// The stages that have not succeeded here, of the rollouts that `next` newly shows as complete.
    pub fn skipped_stages(&self, next: &NodeFacts) -> Vec<Violation> {
        if self.has_past {
            return Vec::new();
        }
        let newly_complete = next.complete.iter().filter(|(rollout, _)| !self.facts.complete.contains_key(*rollout));
        let mut skipped = Vec::new();
        for (rollout, packages) in newly_complete {
            let owed = packages.iter().flat_map(|package| self.owed_stages(rollout, package));
            skipped.extend(owed.filter(|stage| !self.has_run(stage)).map(Violation::Skipped));
        }
        skipped
    }

    /// Every stage of an install, up to the one that the package ended with.
    fn owed_stages(&self, rollout: &str, package: &FinishedPackage) -> Vec<StagePod> {
        let Some(last) = INSTALL_STAGES.iter().position(|stage| *stage == package.last_stage) else {
            return Vec::new();
        };
        let pod = |stage: &&str| StagePod {
            node: self.name.clone(),
            rollout: rollout.into(),
            package: package.name.clone(),
            version: package.version.clone(),
            stage: stage.to_string(),
        };
        INSTALL_STAGES[..=last].iter().map(pod).collect()
    }

    fn has_run(&self, owed: &StagePod) -> bool {
        match owed.stage.as_str() {
            "apply" => {
                let upgrade = StagePod { stage: "upgrade".into(), ..owed.clone() };
                self.succeeded.contains(owed) || self.succeeded.contains(&upgrade)
            }
            // One interrupt serves several packages.
            "interrupt" => self.succeeded.iter().any(|pod| pod.rollout == owed.rollout && pod.stage == owed.stage),
            _ => self.succeeded.contains(owed),
        }
    }
}
