//! What shoal keeps on a Node for one rollout, beside the peer's keys. This is stored data.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::{
    encode::is_default,
    peer::{
        spec::Interrupt,
        state::{Entry, Stage},
    },
};

/// Followed by the rollout's name.
pub(crate) const RECORD_PREFIX: &str = "shoal.dev/rollout_";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Record {
    /// The latest ticket. It stays when closed, so that no ticket is spent twice.
    #[serde(skip_serializing_if = "is_default")]
    pub ticket: Option<HeldTicket>,
    /// The cordon is ours. The peer's CLI can remove its annotation without uncordoning.
    #[serde(skip_serializing_if = "is_default")]
    pub cordon: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub boot_id: String,
    /// Boxed, because a map's smallest allocation has room for eleven.
    #[serde(skip_serializing_if = "is_default")]
    pub packages: BTreeMap<String, Box<PackageRecord>>,
    /// Why the API server refused the last pod.
    #[serde(skip_serializing_if = "is_default")]
    pub rejected: String,
}

impl Record {
    pub fn open_ticket(&self) -> Option<&HeldTicket> {
        self.ticket.as_ref().filter(|ticket| ticket.open)
    }

    pub fn is_at_work(&self) -> bool {
        self.cordon || self.open_ticket().is_some()
    }

    pub fn run(&self, package: &str) -> Option<&Run> {
        self.packages.get(package)?.run.as_ref()
    }

    pub fn runs(&self) -> impl Iterator<Item = (&String, &Run)> {
        self.packages.iter().filter_map(|(name, package)| Some((name, package.run.as_ref()?)))
    }

    pub fn package(&mut self, name: &str) -> &mut PackageRecord {
        self.packages.entry(name.into()).or_default()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PackageRecord {
    /// The revision of the ConfigMap that the node was last moved to.
    #[serde(skip_serializing_if = "is_default")]
    pub config: Option<String>,
    /// Where the last stage pod copied the package. An interrupt pod copies nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub dir: String,
    #[serde(skip_serializing_if = "is_default")]
    pub interrupt: Option<InterruptId>,
    #[serde(skip_serializing_if = "is_default")]
    pub run: Option<Run>,
    /// An uninstall is queued and has run nothing, so cancelling it only puts this back.
    #[serde(skip_serializing_if = "is_default")]
    pub undo: Option<Undo>,
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<Failed>,
    /// The version that a config update finished without its own interrupt. The update's keys
    /// say the same, but they go with the ConfigMap, and losing them must not cause a reboot.
    #[serde(skip_serializing_if = "is_default")]
    pub waived: String,
    /// A config update came between the interrupt and the end of `post-interrupt`.
    #[serde(skip_serializing_if = "is_default")]
    pub owes_post_interrupt: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Undo {
    pub entry: Option<Entry>,
}

/// The agent interrupts once per resource ID: a retry must reuse it, and a new interrupt must not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct InterruptId {
    /// The ID's part before the first underscore, as the peer would write it.
    pub base: String,
    /// How many earlier interrupts had that base.
    #[serde(skip_serializing_if = "is_default")]
    pub repeat: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub open: bool,
    /// Its reboot made everything start again, and that must not end in another.
    #[serde(skip_serializing_if = "is_default")]
    pub reapplying: bool,
}

/// The stage that a package is at work on. Only the result of its pod counts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Run {
    /// On its pod as an annotation, or the UID of an adopted pod or Job.
    pub id: String,
    pub version: String,
    pub stage: Stage,
    /// A digest of what its pod is made from.
    pub spec: String,
    /// The ConfigMap revision that it began with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub config: Option<String>,
    /// `None` while a pause has stopped the clock.
    pub since: Option<Timestamp>,
    /// In seconds; 0 is no limit. Fixed when the stage starts, like `retries`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub failures: u32,
    /// Pods that were evicted or rejected. They back off, but are no failures.
    #[serde(default, skip_serializing_if = "is_default")]
    pub losses: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub not_before: Option<Timestamp>,
    /// Since when no container has been able to start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stuck: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub spent: Option<Spent>,
    /// The merged interrupt that it carries, and the other packages that it carries it for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub carries: Option<(Interrupt, Vec<String>)>,
}

/// A stage is out of attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Spent {
    pub at: Timestamp,
    /// Its last pod was kept, so that pod's absence asks for a retry.
    pub kept: bool,
}

/// The last failure of a package's stage, kept for when the pod is gone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Failed {
    #[serde(skip_serializing_if = "is_default")]
    pub container: String,
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    pub reason: String,
    /// The end of the container's output.
    #[serde(skip_serializing_if = "is_default")]
    pub output: String,
}

/// A ticket as the Node records it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct HeldTicket {
    /// The ledger's UID.
    pub ledger: String,
    /// The highest that the node has taken or declined; 0 if it was only ever adopted.
    pub number: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub open: bool,
    pub order: u64,
    pub since: Timestamp,
    #[serde(skip_serializing_if = "is_default")]
    pub traceparent: String,
    /// A stage has started under it.
    #[serde(skip_serializing_if = "is_default")]
    pub started: bool,
    /// The node has been found drained under it.
    #[serde(skip_serializing_if = "is_default")]
    pub drained: bool,
}

impl HeldTicket {
    /// Names this admission in a DisruptionLimit.
    pub fn claim(&self) -> String {
        crate::syntax::digest::digest(&(&self.ledger, self.number, self.since))
    }
}
