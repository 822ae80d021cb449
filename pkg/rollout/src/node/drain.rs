//! Cordon, wait, drain. No replica caches the cluster's pods: each check is a live list.

use std::time::Duration;

use k8s_openapi::{
    api::core::v1::{Node, Pod, Taint},
    jiff::Timestamp,
};
use kube::{ResourceExt, api::ApiResource};
use shoal_runtime::{ObjectId, Query, Write};

use super::{stamp, visit::Visit, wait::Wait};
use crate::{
    api::{
        own::{
            record::Record,
            report::{Flag, MOST_NAMES},
        },
        peer::{
            kind::{Dialect, Kind, either},
            node_keys::{CORDON_TAINT, KEPT_CORDON},
            spec::DrainConfig,
        },
    },
    changes::events::Note,
    observe::{context::Context, limits},
    syntax::{
        time::{remaining, seconds_up},
        toleration::tolerates,
    },
};

const FIRST_POLL: Duration = Duration::from_millis(100);
const SLOWEST_POLL: Duration = Duration::from_secs(5);
/// How long a node is left alone after an eviction was refused.
const AFTER_REFUSAL: Duration = Duration::from_secs(30);

pub(crate) use crate::api::peer::drain_blocked::{Blocker, Cause};

impl Cause {
    pub fn flag(self) -> Flag {
        match self {
            Self::PodDisruptionBudget => Flag::PodDisruptionBudget,
            Self::UnmanagedPod => Flag::UnmanagedPod,
            Self::EmptyDirData => Flag::EmptyDirData,
        }
    }
}

/// When a draining node is next looked at. Losing this only makes the next look sooner.
#[derive(Clone, Debug, Default)]
pub(crate) struct Polling {
    looks: u32,
    last_look: Timestamp,
    refused: Option<Timestamp>,
    found: Option<Wait>,
}

impl Polling {
    fn pause(&self) -> Duration {
        if self.looks == 0 { Duration::ZERO } else { (FIRST_POLL * 2_u32.pow(self.looks.min(8) - 1)).min(SLOWEST_POLL) }
    }

    pub fn is_due_after(&self, now: Timestamp) -> bool {
        self.looks > 0 && remaining(self.last_look, AFTER_REFUSAL, now).is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Stays,
    Leaving,
    Evict,
    Blocks(Cause),
}

/// What a drain does about a pod. `began` is when the node was admitted.
fn judge(pod: &Pod, config: &DrainConfig, dialect: &Dialect, namespace: &str, began: Timestamp) -> Verdict {
    let (meta, spec) = (&pod.metadata, pod.spec.as_ref());
    let in_namespace = |name: &str| meta.namespace.as_deref() == Some(name);
    let cordon = Taint { key: CORDON_TAINT.into(), effect: "NoSchedule".into(), ..Taint::default() };
    let tolerant = spec.into_iter().flat_map(|spec| spec.tolerations.iter().flatten()).any(|toleration| {
        if dialect.drains_like_kubectl {
            tolerates(toleration, &cordon)
        } else {
            toleration.key.as_deref() == Some(CORDON_TAINT)
        }
    });
    let is_package = either(&meta.labels, "name").and(either(&meta.labels, "package")).is_some();
    let controller = pod.owner_references().iter().find(|owner| owner.controller == Some(true));
    let is_daemon = pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet");
    // A DaemonSet replaces its pod at once, cordon or not, so each is evicted only once.
    let is_replacement = meta.creation_timestamp.as_ref().is_some_and(|created| created.0 > began);
    let has_empty_dir =
        spec.into_iter().flat_map(|spec| spec.volumes.iter().flatten()).any(|one| one.empty_dir.is_some());

    let exempt = if is_daemon { config.ignore_daemon_sets || is_replacement } else { tolerant };
    if exempt
        || is_package && (!dialect.drains_like_kubectl || in_namespace(namespace))
        || !dialect.drains_like_kubectl && in_namespace("kube-system")
        || pod.annotations().contains_key("kubernetes.io/config.mirror")
    {
        Verdict::Stays
    } else if meta.deletion_timestamp.is_some() {
        Verdict::Leaving
    } else if controller.is_none() && !config.force {
        Verdict::Blocks(Cause::UnmanagedPod)
    } else if has_empty_dir && !config.delete_empty_dir_data {
        Verdict::Blocks(Cause::EmptyDirData)
    } else {
        Verdict::Evict
    }
}

fn id(pod: &Pod) -> ObjectId {
    ObjectId::namespaced(pod.metadata.namespace.as_deref().unwrap_or_default(), &pod.name_any())
}

fn names<'p>(pods: impl Iterator<Item = &'p Pod>) -> Vec<String> {
    pods.take(MOST_NAMES).map(|pod| id(pod).to_string()).collect()
}

/// A node's pods, and the node itself.
pub(crate) fn live_reads(cx: &Context<'_>, node: &str) -> [Query; 2] {
    let pods = Query::all(&ApiResource::erase::<Pod>(&())).field("spec.nodeName", node);
    [pods, Query::all(cx.inputs.nodes.resource()).object(&ObjectId::cluster(node))]
}

impl Visit<'_, '_> {
    /// Whether the node is cordoned, as stored. If not, this sees to it.
    pub fn cordon(&mut self) -> bool {
        let stored = self.site.node.records.get(self.rollout.name).and_then(Record::open_ticket);
        // The ticket is stored first, so that a late write of it can never be the cordon.
        let Some(held) = stored.filter(|held| held.ledger == self.rollout.ledger_uid()) else {
            self.summary.wait = Some(Wait::Cordon);
            return false;
        };
        let (was_cordoned, disrupted) = (self.site.node.unschedulable, self.holds_cordon() || held.drained);
        if let Some(limit) = limits::missing(self.cx, self.site.node, &held.claim()).filter(|_| !disrupted) {
            self.summary.wait = Some(Wait::Limit(limit.into()));
            return false;
        }
        let edit = &mut self.draft.edit;
        let kept = Kind::ALL.iter().any(|kind| edit.annotation(&kind.key(KEPT_CORDON)).is_some());
        // Someone else's cordon is worked under, and left in place.
        if !was_cordoned || self.record.cordon || kept || self.draft.released_cordon || edit.has_cordon_holder() {
            edit.unschedulable = true;
            edit.annotate(&self.rollout.keys.cordon, Some("true"));
            self.record.cordon = true;
        }
        if !was_cordoned {
            self.summary.wait = Some(Wait::Cordon);
        }
        was_cordoned
    }

    pub fn forget_drain(&mut self) {
        let keys = &self.rollout.keys;
        [&keys.drain_start, &keys.drain_blocked].into_iter().for_each(|key| self.draft.edit.annotate(key, None));
    }

    pub fn drain_start(&self) -> Option<Timestamp> {
        self.draft.edit.annotation(&self.rollout.keys.drain_start)?.parse().ok()
    }

    pub fn blockers(&self) -> Vec<Blocker> {
        let listed = self.draft.edit.annotation(&self.rollout.keys.drain_blocked);
        listed.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    fn set_blockers(&mut self, mut blockers: Vec<Blocker>) {
        blockers.sort();
        blockers.dedup_by(|a, b| (&a.namespace, &a.name) == (&b.namespace, &b.name));
        blockers.truncate(MOST_NAMES);
        let text = serde_json::to_string(&blockers).ok().filter(|_| !blockers.is_empty());
        self.draft.edit.annotate(&self.rollout.keys.drain_blocked, text.as_deref());
    }

    /// When the drain that has run out of time began.
    pub fn drain_timed_out(&self) -> Option<Timestamp> {
        let timeout = self.rollout.spec.drain_config.timeout.map(|timeout| timeout.0).filter(|one| !one.is_zero())?;
        self.drain_start().filter(|start| remaining(*start, timeout, self.cx.now).is_none())
    }

    /// Whether a live read, made for this pass, shows the node cordoned and empty.
    /// If not, this takes the next step towards that.
    pub fn drain(&mut self) -> bool {
        let (view, name, now) = (self.cx.view, self.node_name(), self.cx.now);
        self.note_refusals();
        let [pods, node] = live_reads(self.cx, name);
        // Only an interrupt is worth a second read, for a cordon that was lifted a moment ago.
        let binding = self.works.iter().any(|work| work.is_interrupt() && !work.bound);
        let cordoned = view.answer(name, &node).map(|answer| {
            answer.items::<Node>().is_ok_and(|nodes| {
                nodes.iter().any(|one| one.spec.as_ref().is_some_and(|s| s.unschedulable == Some(true)))
            })
        });
        let Some((found, cordoned)) = view.answer(name, &pods).zip(cordoned.or((!binding).then_some(true))) else {
            match remaining(self.poll.last_look, self.poll.pause(), now) {
                Some(left) => self.draft.again_in(left),
                None => self.draft.asks.extend([pods].into_iter().chain(binding.then_some(node))),
            }
            self.summary.wait.clone_from(&self.poll.found);
            return false;
        };
        self.summary.wait = match found.items::<Pod>() {
            Ok(pods) if cordoned => self.clear(&pods),
            Ok(_) => Some(Wait::Cordon),
            Err(_) => Some(Wait::Unreadable("a pod on it cannot be decoded")),
        };
        let Some(wait) = self.summary.wait.clone() else {
            *self.poll = Polling::default();
            self.forget_drain();
            self.record.ticket.iter_mut().for_each(|held| held.drained = true);
            return true;
        };
        *self.poll = Polling { looks: self.poll.looks + 1, last_look: now, found: Some(wait), ..self.poll.clone() };
        self.draft.again_in(self.poll.pause());
        false
    }

    fn note_refusals(&mut self) {
        let failures = self.cx.view.failures(self.node_name()).iter();
        // The API server also says 429 when it is merely busy.
        let refusals =
            failures.filter(|failure| failure.message.to_lowercase().replace(' ', "").contains("disruptionbudget"));
        for (failure, write) in refusals.filter_map(|failure| Some((failure, failure.write.as_deref()?))) {
            self.poll.refused = Some(failure.at);
            let (namespace, name) = (write.object().namespace().into(), write.object().name().into());
            let detail = failure.message.rsplit_once("budget. ").map_or(failure.message.as_str(), |(_, cause)| cause);
            let detail = Some(detail[..detail.floor_char_boundary(200)].into());
            let mut blockers = self.blockers();
            blockers.push(Blocker { namespace, name, reason: Cause::PodDisruptionBudget, detail });
            self.set_blockers(blockers);
        }
    }

    /// Evicts what must go. Returns what the node still waits for.
    fn clear(&mut self, pods: &[Pod]) -> Option<Wait> {
        let (spec, now) = (self.rollout.spec, self.cx.now);
        let is_over =
            |pod: &&Pod| matches!(pod.status.as_ref().and_then(|s| s.phase.as_deref()), Some("Succeeded" | "Failed"));
        let pods = pods.iter().filter(|pod| !is_over(pod));
        let guard = &spec.pod_non_interrupt_labels;
        let own = |pod: &Pod| self.site.works.iter().any(|work| pod.metadata.uid.as_deref() == Some(work.uid()));
        let protected = names(pods.clone().filter(|pod| !guard.is_empty() && guard.matches(pod.labels()) && !own(pod)));
        if !protected.is_empty() {
            self.forget_drain();
            return Some(Wait::ProtectedPods(protected));
        }
        let began = self.record.open_ticket().map_or(now, |held| held.since);
        let verdict = |pod| judge(pod, &spec.drain_config, self.rollout.dialect(), &self.cx.settings.namespace, began);
        let left: Vec<_> =
            pods.map(|pod| (pod, verdict(pod))).filter(|(_, verdict)| *verdict != Verdict::Stays).collect();
        if left.is_empty() {
            return None;
        }
        if self.drain_start().is_none() {
            self.draft.edit.annotate(&self.rollout.keys.drain_start, Some(&stamp(now)));
            self.tell(
                false,
                &Note::normal("Interrupt", &format!("{}: draining node {}", self.rollout.name, self.node_name())),
            );
        }

        let blocker = |(pod, verdict): &(&Pod, Verdict)| match verdict {
            Verdict::Blocks(reason) => Some(Blocker {
                namespace: id(pod).namespace().into(),
                name: pod.name_any(),
                reason: *reason,
                detail: None,
            }),
            Verdict::Stays | Verdict::Leaving | Verdict::Evict => None,
        };
        let mut blockers: Vec<_> = left.iter().filter_map(blocker).collect();
        let evictable = || left.iter().filter(|(_, verdict)| *verdict == Verdict::Evict).map(|(pod, _)| *pod);
        // As with kubectl, nothing is evicted for a drain that cannot finish.
        let refused = self.poll.refused.is_some_and(|at| remaining(at, AFTER_REFUSAL, now).is_some());
        if blockers.is_empty() && !refused && self.drain_timed_out().is_none() {
            let config = &spec.drain_config;
            // Evicted pods tend to go quickly, however long the wait before was.
            self.poll.looks *=
                u32::from(evictable().next().is_none() || matches!(self.poll.found, Some(Wait::Drain { .. })));
            self.draft.writes.extend(evictable().map(|pod| {
                let delete =
                    Write::delete_uncached(&ApiResource::erase::<Pod>(&()), id(pod), &pod.uid().unwrap_or_default());
                let delete =
                    config.grace_period.iter().fold(delete, |delete, grace| delete.grace_period(seconds_up(grace.0)));
                if config.disable_eviction { delete.optional() } else { delete.as_eviction().optional() }
            }));
        }
        let still_there =
            |one: &Blocker| evictable().any(|pod| id(pod) == ObjectId::namespaced(&one.namespace, &one.name));
        blockers.extend(
            self.blockers().into_iter().filter(|one| one.reason == Cause::PodDisruptionBudget && still_there(one)),
        );
        self.set_blockers(blockers);
        Some(Wait::Drain { pods: names(left.iter().map(|(pod, _)| *pod)), since: self.drain_start() })
    }
}
