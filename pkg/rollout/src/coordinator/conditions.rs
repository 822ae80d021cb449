//! The conditions of a NodeWright or Skyhook.

use k8s_openapi::jiff::Timestamp;

use super::{Findings, totals::Totals};
use crate::{
    api::{
        own::{
            ledger::Size,
            report::{Flag, MOST_NAMES, Tally},
        },
        peer::{
            state::{State, Status},
            status::Condition,
            validate::{Problem, Reason},
        },
    },
    observe::rollout::RolloutView,
    syntax::{image::Image, time::whole_seconds},
};

/// These are repeated under the kind's prefix.
const TWINNED: [&str; 5] = ["Ready", "TaintNotTolerable", "NodesIgnored", "ApplyPackage", "DeploymentPolicyNotFound"];

pub(super) struct Conditions<'a> {
    rollout: &'a RolloutView<'a>,
    now: Timestamp,
    pub all: Vec<Condition>,
}

fn names(tally: &Tally) -> String {
    if tally.count as usize > MOST_NAMES { format!("{} nodes", tally.count) } else { tally.names.join(", ") }
}

fn first_names(tally: &Tally) -> String {
    let more = (tally.count as usize).saturating_sub(tally.names.len());
    format!("{}{}", tally.names.join(", "), if more > 0 { format!(" and {more} more") } else { String::new() })
}

impl<'a> Conditions<'a> {
    pub fn new(rollout: &'a RolloutView<'a>, now: Timestamp) -> Self {
        Self { rollout, now: whole_seconds(now), all: Vec::new() }
    }

    fn old(&self, kind: &str) -> Option<&'a Condition> {
        self.rollout.object.value().status.as_ref()?.condition(kind)
    }

    pub fn set(&mut self, kind: &str, holds: bool, reason: &str, message: &str) {
        let twin = TWINNED.contains(&kind).then(|| self.rollout.kind.key(kind));
        for kind in [kind.to_owned()].into_iter().chain(twin) {
            let status = if holds { "True" } else { "False" };
            let reworded =
                |old: &Condition| kind.ends_with("/Transition") && (old.reason != reason || old.message != message);
            let since = self
                .old(&kind)
                .filter(|old| old.status == status && !reworded(old))
                .map(|old| old.last_transition_time);
            self.all.push(Condition {
                kind,
                status: status.into(),
                reason: reason.into(),
                message: message[..message.floor_char_boundary(4000)].into(),
                observed_generation: self.rollout.intent.generation,
                last_transition_time: since.unwrap_or(self.now),
            });
        }
    }

    /// A condition that is there only while it holds.
    fn raise(&mut self, kind: &str, reason: &str, message: &str) {
        self.set(kind, true, reason, message);
    }

    pub fn ready(&mut self, status: Status, ready: bool, problem: Option<&Problem>, totals: Option<&Totals<'_>>) {
        let reason = match status {
            Status::Complete => "NodesConverged",
            Status::InProgress => "Progressing",
            Status::Blocked => "Blocked",
            Status::Erroring => "Erroring",
            Status::Paused => "Paused",
            Status::Waiting => "Waiting",
            Status::Disabled => "Disabled",
            Status::Unknown => "Unknown",
        };
        let parts = [totals.map(progress), problem.map(|problem| problem.message.clone())];
        let message = parts.into_iter().flatten().collect::<Vec<_>>().join("; ");
        let transition = self.rollout.kind.key("Transition");
        let before = Status::parse(&self.rollout.status.status);
        let unchanged = self.old("Ready").is_some_and(|old| old.message == message);
        let told = match self.old(&transition) {
            _ if before != status => format!("Transitioned [{before}] -> [{status}]"),
            Some(old) if unchanged => old.message.clone(),
            Some(_) | None => message.clone(),
        };
        self.set("Ready", ready, reason, &message);
        self.set(&transition, ready, status.as_str(), &told);
    }

    pub fn problem(&mut self, problem: &Problem) {
        let kind = match problem.reason {
            Reason::InvalidDependencies => "DependencyGraphInvalid",
            Reason::DeploymentPolicyNotFound => "DeploymentPolicyNotFound",
            Reason::InvalidSpec | Reason::UnsupportedField | Reason::InvalidPolicy | Reason::UninstallRequired => {
                "SpecRejected"
            }
        };
        self.raise(kind, &format!("{:?}", problem.reason), &problem.message);
    }

    pub fn nodes(&mut self, totals: &Totals<'_>) {
        let flagged = |flag| totals.flags.get(&flag);
        for (kind, flag, what) in [
            ("TaintNotTolerable", Flag::Tainted, "has a taint that additionalTolerations does not cover"),
            ("NodesIgnored", Flag::Ignored, "has the ignore label"),
        ] {
            let message = flagged(flag)
                .map_or_else(|| format!("No node {what}"), |tally| format!("Each of these {what}: {}", names(tally)));
            self.set(kind, flagged(flag).is_some(), kind, &message);
        }
        let latest = totals.latest.map(|(_, stage)| format!("Applying {stage}"));
        let ever = totals.packages.keys().next().map(|key| format!("Applying {}", key.replace('|', ":")));
        if let Some(message) = latest.or_else(|| self.old("ApplyPackage").map(|old| old.message.clone())).or(ever) {
            self.raise("ApplyPackage", "ApplyPackage", &message);
        }

        let blocked = [
            (
                "DependencyUninstalled",
                Flag::DependencyUninstalled,
                "A package depends on one that is being uninstalled, on",
            ),
            (
                "NonInterruptPodsRunning",
                Flag::NonInterruptPods,
                "Waiting for pods that match podNonInterruptLabels, on",
            ),
        ];
        if let Some((reason, what, tally)) =
            blocked.into_iter().find_map(|(reason, flag, what)| Some((reason, what, flagged(flag)?)))
        {
            self.raise("Blocked", reason, &format!("{what} {}", first_names(tally)));
        }
        for (kind, reason, flag, what) in [
            ("ImagePullFailed", "ImagePullFailed", Flag::ImagePullFailed, "An image cannot be pulled on"),
            ("PodRejected", "PodRejected", Flag::PodRejected, "The API server refuses package pods for"),
            (
                "NodeStateRefused",
                "UnsupportedState",
                Flag::Refused,
                "State uses preflight (package artifacts), or differs between the two prefixes, on",
            ),
        ] {
            flagged(flag)
                .into_iter()
                .for_each(|tally| self.raise(kind, reason, &format!("{what} {}", first_names(tally))));
        }
        if let Some(Tally { count, names }) = flagged(Flag::Malformed) {
            let cut = |name: &String| {
                if name.len() > 10 { format!("{}...", &name[..name.floor_char_boundary(10)]) } else { name.clone() }
            };
            let names = names.iter().take(5).map(cut).collect::<Vec<_>>().join(", ");
            self.raise(
                "NodeStateMalformed",
                "ParseError",
                &format!("nodeState annotation cannot be parsed on {count} node(s): {names}"),
            );
        }
        let causes = [Flag::PodDisruptionBudget, Flag::UnmanagedPod, Flag::EmptyDirData];
        let causes: Vec<_> = causes.into_iter().filter_map(|flag| Some((flag, flagged(flag)?))).collect();
        if let Some((only, _)) = causes.first() {
            let reason = if causes.len() > 1 { "MultipleCauses".into() } else { format!("{only:?}") };
            let mut pods = Tally::default();
            causes.iter().for_each(|(_, tally)| pods.merge(tally));
            self.raise("DrainBlocked", &reason, &format!("These pods block a drain: {}", first_names(&pods)));
        }

        let uninstalling = |wanted: fn(State) -> bool| -> u32 {
            totals
                .packages
                .values()
                .map(|count| count.count(|stage, state| stage.is_uninstall() && wanted(state)))
                .sum()
        };
        if let count @ 1.. = uninstalling(|_| true) {
            self.raise(
                "UninstallInProgress",
                "UninstallInProgress",
                &format!("{count} uninstall(s) have yet to finish"),
            );
        }
        if let count @ 1.. = uninstalling(|state| state == State::Erroring) {
            self.raise("UninstallFailed", "UninstallPodFailing", &format!("{count} uninstall(s) are failing"));
        }
        self.deletion(uninstalling(|_| true) > 0, flagged(Flag::Malformed).is_some());
    }

    fn deletion(&mut self, uninstalling: bool, malformed: bool) {
        let (rollout, intent) = (self.rollout, self.rollout.intent);
        let guarded = rollout.spec.packages.values().any(|package| package.uninstall.enabled);
        let blocked = [
            (guarded && malformed, "MalformedNodeState", "Repair or remove the unreadable nodeState annotations"),
            (
                rollout.unchecked_removals().next().is_some(),
                "UninstallRequired",
                "Restore the package that was dropped, so that it can be uninstalled",
            ),
            (
                uninstalling && intent.paused,
                "PausedWithPendingUninstall",
                "Resume it, so that its packages can be uninstalled",
            ),
            (
                uninstalling && intent.disabled,
                "DisabledWithPendingUninstall",
                "Enable it, so that its packages can be uninstalled",
            ),
            (
                uninstalling && !crate::gates::rollout::are_open(rollout),
                "BlockedWithPendingUninstall",
                "Fix what blocks it, so that its packages can be uninstalled",
            ),
        ];
        if let Some((_, reason, message)) = blocked.into_iter().find(|(holds, ..)| *holds && rollout.deleting) {
            self.raise("DeletionBlocked", reason, message);
        }
    }

    /// Conditions that the peer lacks.
    pub fn own(&mut self, findings: &Findings<'_>, node_limit: u32) {
        let stopped: Vec<_> = findings.ledger.halted().collect();
        if !stopped.is_empty() {
            let names = stopped.join(", ");
            let message = format!(
                "Too many batches failed in {names}. Fix the cause, then run `shoal retry {}`",
                self.rollout.name
            );
            self.raise("Stopped", "FailureThresholdReached", &message);
        }
        if !findings.configs.held.is_empty() {
            let message = format!(
                "The config edit of {} waits until every node has finished it",
                findings.configs.held.join(", ")
            );
            self.raise("ConfigUpdateHeld", "NodesUnfinished", &message);
        }
        findings.config_failure.iter().for_each(|message| self.raise("ConfigMapRejected", "WriteFailed", message));
        if findings.ledger.size == Size::Large {
            let message = format!(
                "More than {node_limit} nodes are selected, so nodeState, nodeStatus and nodeBootIds are left out"
            );
            self.raise("NodeDetailOmitted", "TooManyNodes", &message);
        }
        let mut packages = self.rollout.spec.packages.iter();
        if let Some((name, one)) =
            packages.find(|(_, one)| Image::parse(&one.image).tag.is_some_and(|tag| tag != one.version))
        {
            let message = format!(
                "spec.packages.{name}.image has a tag that differs from its version; {} is pulled",
                one.version
            );
            self.raise("ImageTagIgnored", "TagDiffersFromVersion", &message);
        }
    }
}

fn progress(totals: &Totals<'_>) -> String {
    let listed = |tally: Option<&Tally>| match tally {
        None => String::new(),
        // The peer's wording, which scripts may match.
        Some(tally) if tally.count as usize > MOST_NAMES => " (list truncated; see controller logs)".into(),
        Some(tally) => format!(" ({})", tally.names.join(", ")),
    };
    let (complete, members) = (totals.all.complete, totals.all.members);
    let head = format!("{complete}/{members} nodes complete{}", listed(totals.statuses.get(&Status::Complete)));
    let others = totals.statuses.iter().filter(|(status, _)| **status != Status::Complete);
    others.fold(head, |text, (status, tally)| {
        format!("{text}, {} {}{}", tally.count, status.as_str().replace('_', " "), listed(Some(tally)))
    })
}
