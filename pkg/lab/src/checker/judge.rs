//! Replays what the watches showed, and says which invariants were broken.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt,
    time::Instant,
};

use super::{Facts, NodeFacts, Sighting};
use crate::fleet::StagePod;

/// What must hold, beyond what always must.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// The most nodes at work at once, for each rollout. At work means a bound pod or a cordon.
    pub budget: Option<usize>,
    /// The most nodes cordoned by rollouts at once, over all of them.
    pub disrupted: Option<usize>,
    /// Every package pod needs its node cordoned, not only interrupts.
    pub cordon_first: bool,
    /// Stages may run again, because the test edits config or resets nodes.
    pub reruns: bool,
}

impl Rules {
    pub fn budget(nodes: usize) -> Self {
        Self { budget: Some(nodes), ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Violation {
    Overspent { rollout: String, nodes: Vec<String> },
    TooManyDisrupted { nodes: usize },
    Repeated(StagePod),
    Skipped(StagePod),
    Uncordoned(StagePod),
    Undrained(StagePod),
    UncordonedReboot { node: String },
}

/// One package pod that reached a node.
#[derive(Clone, Debug)]
pub struct Run {
    pub pod: StagePod,
    pub order: String,
    pub bound: Instant,
    pub succeeded: Option<Instant>,
}

#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub violations: Vec<Violation>,
    /// The most nodes that one rollout had at work at once.
    pub peak_at_work: usize,
    pub peak_disrupted: usize,
    pub runs: Vec<Run>,
    /// By node, for every node that exists.
    pub reboots: BTreeMap<String, usize>,
    pub still_cordoned: Vec<String>,
}

impl Verdict {
    /// The stages that started on a node, in order, as `package:stage`.
    pub fn stages(&self, node: &str) -> Vec<String> {
        self.runs
            .iter()
            .filter(|run| run.pod.node == node)
            .map(|run| format!("{}:{}", run.pod.package, run.pod.stage))
            .collect()
    }

    pub fn ok(self) -> anyhow::Result<Self> {
        anyhow::ensure!(self.violations.is_empty(), "{self}");
        Ok(self)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (stages, reboots) = (self.runs.len(), self.reboots.values().sum::<usize>());
        let word = if self.violations.is_empty() { "PASS" } else { "FAIL" };
        write!(f, "{word}: {} violations; at most {} nodes at work; ", self.violations.len(), self.peak_at_work)?;
        write!(f, "{stages} stage pods, {reboots} reboots, {} nodes left cordoned", self.still_cordoned.len())?;
        self.violations.iter().take(10).try_for_each(|violation| write!(f, "\n  {violation:?}"))
    }
}

#[derive(Default)]
struct Host {
    facts: NodeFacts,
    /// It had state when first seen, so what ran before is unknown.
    has_past: bool,
    succeeded: BTreeSet<StagePod>,
}

#[derive(Default)]
struct Replay<'a> {
    verdict: Verdict,
    hosts: HashMap<&'a str, Host>,
    /// Package pods by UID, as indexes into the runs.
    pods: HashMap<&'a str, usize>,
    workloads: HashMap<&'a str, &'a str>,
    workloads_on: HashMap<&'a str, usize>,
    /// By rollout and node: how many pods and cordons put it at work.
    at_work: HashMap<String, BTreeMap<String, isize>>,
    disrupted: BTreeSet<&'a str>,
    /// Pods whose node was deleted under them.
    stranded: BTreeSet<&'a str>,
}

pub(super) fn judge(sightings: &[Sighting], rules: &Rules) -> Verdict {
    let mut replay = Replay::default();
    for sighting in sightings {
        match &sighting.facts {
            Some(Facts::Node(facts)) => replay.node(&sighting.name, facts, rules),
            Some(Facts::Stage { purpose, succeeded, order }) => {
                replay.stage(sighting, purpose, *succeeded, order, rules)
            }
            Some(Facts::Workload { node }) => {
                replay.workloads.insert(&sighting.uid, node);
                *replay.workloads_on.entry(node).or_default() += 1;
            }
            None => replay.deleted(sighting, rules),
        }
    }
    let cordoned = replay.hosts.iter().filter(|(_, host)| host.facts.unschedulable).map(|(name, _)| name.to_string());
    replay.verdict.still_cordoned = cordoned.collect::<BTreeSet<_>>().into_iter().collect();
    replay.verdict
}

impl<'a> Replay<'a> {
    fn work(&mut self, rollout: &str, node: &str, change: isize, rules: &Rules) {
        let nodes = self.at_work.entry(rollout.into()).or_default();
        let count = nodes.get(node).unwrap_or(&0) + change;
        if count <= 0 {
            nodes.remove(node);
        } else if nodes.insert(node.into(), count).is_none() && rules.budget.is_some_and(|budget| nodes.len() > budget)
        {
            self.verdict
                .violations
                .push(Violation::Overspent { rollout: rollout.into(), nodes: nodes.keys().cloned().collect() });
        }
        self.verdict.peak_at_work = self.verdict.peak_at_work.max(nodes.len());
    }

    fn node(&mut self, name: &'a str, facts: &NodeFacts, rules: &Rules) {
        let first = || Host {
            facts: NodeFacts { cordons: Vec::new(), ..facts.clone() },
            has_past: facts.has_state,
            ..Host::default()
        };
        let host = self.hosts.entry(name).or_insert_with(first);
        let before = std::mem::replace(&mut host.facts, facts.clone());
        let reboots = self.verdict.reboots.entry(name.into()).or_default();
        if before.boot_id != facts.boot_id {
            *reboots += 1;
            self.verdict
                .violations
                .extend((!facts.unschedulable).then(|| Violation::UncordonedReboot { node: name.into() }));
        }
        for (rollout, entries) in
            facts.complete.iter().filter(|(rollout, _)| !host.has_past && !before.complete.contains_key(*rollout))
        {
            for [package, version, last] in entries {
                let pod = |stage: &str| {
                    let (node, rollout, stage) = (name.into(), rollout.clone(), stage.into());
                    StagePod { node, rollout, package: package.clone(), version: version.clone(), stage }
                };
                let ran = |stage: &&str| match *stage {
                    "apply" => ["apply", "upgrade"].iter().any(|stage| host.succeeded.contains(&pod(stage))),
                    // One interrupt serves several packages.
                    "interrupt" => host.succeeded.iter().any(|one| one.rollout == *rollout && one.stage == *stage),
                    stage => host.succeeded.contains(&pod(stage)),
                };
                let stages = ["apply", "config", "interrupt", "post-interrupt"];
                let owed = &stages[..stages.iter().position(|stage| stage == last).map_or(0, |at| at + 1)];
                self.verdict
                    .violations
                    .extend(owed.iter().filter(|stage| !ran(stage)).map(|stage| Violation::Skipped(pod(stage))));
            }
        }
        facts
            .cordons
            .iter()
            .filter(|one| !before.cordons.contains(one))
            .for_each(|rollout| self.work(rollout, name, 1, rules));
        before
            .cordons
            .iter()
            .filter(|one| !facts.cordons.contains(one))
            .for_each(|rollout| self.work(rollout, name, -1, rules));
        if facts.cordons.is_empty() {
            self.disrupted.remove(name);
        } else if self.disrupted.insert(name) && rules.disrupted.is_some_and(|most| self.disrupted.len() > most) {
            self.verdict.violations.push(Violation::TooManyDisrupted { nodes: self.disrupted.len() });
        }
        self.verdict.peak_disrupted = self.verdict.peak_disrupted.max(self.disrupted.len());
    }

    fn stage(&mut self, sighting: &'a Sighting, pod: &StagePod, succeeded: bool, order: &str, rules: &Rules) {
        // A pod on a node that is gone touches no host.
        let host = self.hosts.get_mut(pod.node.as_str()).filter(|_| !self.stranded.contains(sighting.uid.as_str()));
        let Some(host) = host else {
            self.stranded.insert(&sighting.uid);
            return;
        };
        let known = self.pods.get(sighting.uid.as_str()).copied();
        let run = known.unwrap_or(self.verdict.runs.len());
        if known.is_none() {
            let drained = self.workloads_on.get(pod.node.as_str()).is_none_or(|count| *count == 0);
            let broken = [
                (host.succeeded.contains(pod) && !rules.reruns).then(|| Violation::Repeated(pod.clone())),
                (!host.facts.unschedulable && (rules.cordon_first || pod.is_interrupt()))
                    .then(|| Violation::Uncordoned(pod.clone())),
                (!drained && pod.is_interrupt()).then(|| Violation::Undrained(pod.clone())),
            ];
            self.verdict.violations.extend(broken.into_iter().flatten());
            self.verdict.runs.push(Run { pod: pod.clone(), order: order.into(), bound: sighting.at, succeeded: None });
            self.pods.insert(&sighting.uid, run);
        }
        if succeeded && self.verdict.runs[run].succeeded.is_none() {
            self.verdict.runs[run].succeeded = Some(sighting.at);
            host.succeeded.insert(pod.clone());
        }
        if known.is_none() {
            self.work(&pod.rollout, &pod.node, 1, rules);
        }
    }

    fn deleted(&mut self, sighting: &'a Sighting, rules: &Rules) {
        if let Some(run) = self.pods.remove(sighting.uid.as_str()) {
            let pod = self.verdict.runs[run].pod.clone();
            self.work(&pod.rollout, &pod.node, -1, rules);
        } else if let Some(node) = self.workloads.remove(sighting.uid.as_str()) {
            self.workloads_on.entry(node).and_modify(|count| *count -= 1);
        } else if self.hosts.remove(sighting.name.as_str()).is_some() {
            // A new node of this name is a new host, and the old one's pods are not on it.
            self.at_work.values_mut().for_each(|nodes| _ = nodes.remove(&sighting.name));
            self.stranded.extend(
                self.pods.extract_if(|_, run| self.verdict.runs[*run].pod.node == sighting.name).map(|(uid, _)| uid),
            );
            self.disrupted.remove(sighting.name.as_str());
            self.verdict.reboots.remove(&sighting.name);
        }
    }
}
