//! What is known of a node's drain. No replica caches the cluster's pods: each look is a live list.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{
    api::core::v1::{Node, Pod},
    jiff::Timestamp,
};
use kube::api::ApiResource;
use shoal_runtime::{Answer, Failure, ObjectId, Query, Verb, Write};

use super::ticket::Admitted;
use crate::{
    api::{
        own::{
            record::DrainError,
            wait::{Wait, WaitReason},
        },
        peer::drain_blocked::{Blocker, Cause},
    },
    changes::node_state::NodeState,
    observe::{context::Context, situation::Situation},
    rules::{
        eviction::{DrainRules, Evictions, Verdict, is_awaited, outlasts_drains},
        load::Load,
        resident::Resident,
    },
    runner::requests::is_from_admission,
    syntax::time::remaining,
};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Every so many looks, a long wait is checked against the latest state.
const LOOKS_PER_CHECK: u32 = 12;
/// How long a node is left alone after an eviction was refused.
const AFTER_REFUSAL: Duration = Duration::from_secs(30);
/// How much of the API server's message is kept on the Node.
const DETAIL_BYTES: usize = 200;

#[derive(Clone, Debug, Default)]
pub(crate) struct DrainFacts {
    pub look: Look,
    /// The workloads on the node that tolerate the cordon, until the node has been found drained once.
    pub tolerating: Vec<ObjectId>,
    pub polling: Polling,
    /// The evictions of the last pass that a PodDisruptionBudget refused.
    pub refusals: Vec<Refusal>,
    /// Some request of the last pass failed, if only for a while.
    pub has_failures: bool,
    /// The first of its other requests that failed.
    pub error: Option<DrainError>,
}

/// What the live reads that were made for this pass show.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Look {
    /// There are none.
    #[default]
    Unread,
    /// The API server's cache shows that the wait is over. The cache may be behind, so nothing follows from it.
    Unconfirmed,
    /// The cordon was lifted a moment ago.
    NotCordoned,
    Undecodable,
    /// These match `podNonInterruptLabels`.
    Protected(Vec<ObjectId>),
    /// These must go.
    Occupied(Vec<Occupant>),
    Empty,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Occupant {
    pub id: ObjectId,
    pub uid: String,
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub at: Timestamp,
    pub blocker: Blocker,
}

/// When a draining node is next looked at. Losing this only makes the next look sooner.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Polling {
    /// How many looks in a row have found something to wait for.
    pub looks: u32,
    pub last_look: Timestamp,
    pub last_refusal: Option<Timestamp>,
    /// What the last look found.
    pub found: Option<Wait>,
    /// When its pods were last listed for a policy's health rules.
    pub last_health_read: Option<Timestamp>,
    /// The last look was [`Look::Unconfirmed`].
    pub must_confirm: bool,
    /// By rollout, while the node is due under `IdleFirst`.
    pub loads: BTreeMap<String, CountedLoad>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CountedLoad {
    pub at: Timestamp,
    pub load: Load,
}

impl Polling {
    /// Between the last look and the next. It doubles with each.
    pub fn pause(&self) -> Duration {
        match self.looks {
            0 => Duration::ZERO,
            looks => FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(looks - 1)).min(LONGEST_PAUSE),
        }
    }

    /// The latest state can cost etcd a read of every pod in the cluster. To go on waiting, the cache will do.
    pub fn may_use_cache(&self, now: Timestamp) -> bool {
        let is_waiting = matches!(self.reason(), Some(WaitReason::Draining | WaitReason::ProtectedPods));
        let is_check_due = self.must_confirm || self.looks.is_multiple_of(LOOKS_PER_CHECK);
        is_waiting && !is_check_due && self.matters_after(now)
    }

    fn reason(&self) -> Option<&WaitReason> {
        self.found.as_ref().map(|wait| &wait.reason)
    }

    pub fn was_refused_lately(&self, now: Timestamp) -> bool {
        self.last_refusal.is_some_and(|at| remaining(at, AFTER_REFUSAL, now).is_some())
    }

    /// Whether it is worth keeping for the next pass.
    pub fn matters_after(&self, now: Timestamp) -> bool {
        let is_recent = |time| remaining(time, AFTER_REFUSAL, now).is_some();
        (self.looks > 0 && is_recent(self.last_look))
            || self.last_health_read.is_some_and(is_recent)
            || !self.loads.is_empty()
    }
}

/// The two live reads of a drain.
pub(crate) struct LiveReads {
    pub pods: Query,
    pub node: Query,
}

pub(crate) fn live_reads(cx: &Context<'_>, node: &str) -> LiveReads {
    LiveReads {
        pods: Query::all(&ApiResource::erase::<Pod>(&())).field("spec.nodeName", node),
        node: Query::all(cx.inputs.nodes.resource()).object(&ObjectId::cluster(node)),
    }
}

/// Only the binding of an interrupt is worth a second read, for a cordon that was lifted a moment ago.
pub(crate) fn must_read_node(situation: &Situation<'_>) -> bool {
    situation.pods.iter().any(|pod| pod.is_interrupt() && !pod.bound)
}

impl DrainFacts {
    pub(super) fn read(
        situation: &Situation<'_>,
        state: &NodeState,
        polling: &Polling,
        admitted: &Admitted<'_>,
    ) -> Self {
        let evictions = match state.drain.since {
            _ if admitted.was_drained => Evictions::Over,
            Some(since) => Evictions::Since(since),
            None => Evictions::NotBegun,
        };
        let rules = DrainRules { began: admitted.since, evictions, ..drain_rules(situation) };
        let failures = situation.cx.view.failures(situation.node_name());

        Self {
            look: look(situation, polling, &rules),
            tolerating: if admitted.was_drained { Vec::new() } else { tolerating(situation) },
            polling: polling.clone(),
            refusals: failures.iter().filter_map(refusal).collect(),
            has_failures: !failures.is_empty(),
            error: failures.iter().find_map(|failure| error(situation, failure)),
        }
    }
}

fn look(situation: &Situation<'_>, polling: &Polling, rules: &DrainRules<'_>) -> Look {
    let name = situation.node_name();
    let query = live_reads(situation.cx, name).pods;
    if let Some(latest) = situation.cx.view.answer(name, &query) {
        return judge(situation, latest, rules);
    }
    let Some(cached) = situation.cx.view.answer(name, &query.cached()) else { return Look::Unread };
    match (judge(situation, cached, rules), polling.reason()) {
        (same @ Look::Protected(_), Some(WaitReason::ProtectedPods))
        | (same @ Look::Occupied(_), Some(WaitReason::Draining)) => same,
        _ => Look::Unconfirmed,
    }
}

fn judge(situation: &Situation<'_>, pods: &Answer, rules: &DrainRules<'_>) -> Look {
    let cx = situation.cx;
    let name = situation.node_name();
    let node = cx.view.answer(name, &live_reads(cx, name).node);
    if node.is_none() && must_read_node(situation) {
        return Look::Unread;
    }
    let Ok(mut pods) = pods.items::<Resident>() else { return Look::Undecodable };
    if node.is_some_and(|node| !shows_cordon(node)) {
        return Look::NotCordoned;
    }
    pods.retain(|pod| !pod.has_ended());

    let protected: Vec<_> = pods.iter().filter(|pod| is_protected(situation, pod)).map(Resident::id).collect();
    if !protected.is_empty() {
        return Look::Protected(protected);
    }

    let judged = pods.iter().map(|pod| Occupant { id: pod.id(), uid: pod.uid().into(), verdict: rules.judge(pod) });
    let occupants: Vec<_> = judged.filter(|occupant| occupant.verdict != Verdict::Stays).collect();
    if occupants.is_empty() { Look::Empty } else { Look::Occupied(occupants) }
}

/// Those of a drain that would begin now.
pub(crate) fn drain_rules<'a>(situation: &Situation<'a>) -> DrainRules<'a> {
    let Situation { cx, rollout, .. } = *situation;
    DrainRules {
        config: &rollout.spec.drain_config,
        dialect: rollout.dialect(),
        namespace: &cx.settings.namespace,
        began: cx.now,
        evictions: Evictions::NotBegun,
    }
}

fn tolerating(situation: &Situation<'_>) -> Vec<ObjectId> {
    let name = situation.node_name();
    let answer = situation.cx.view.answer(name, &live_reads(situation.cx, name).pods);
    let pods = answer.and_then(|answer| answer.items::<Resident>().ok()).unwrap_or_default();
    pods.iter().filter(|pod| !pod.has_ended() && outlasts_drains(pod)).map(Resident::id).collect()
}

fn shows_cordon(answer: &Answer) -> bool {
    let is_cordoned = |node: &Node| node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true));
    answer.items::<Node>().is_ok_and(|nodes| nodes.iter().any(is_cordoned))
}

pub(crate) fn is_protected(situation: &Situation<'_>, pod: &Resident) -> bool {
    let mut stage_pods = situation.pods.iter().map(|one| one.value()).chain(situation.other_pods.iter().copied());
    is_awaited(pod, &situation.rollout.spec.pod_non_interrupt_labels) && !stage_pods.any(|one| one.uid == pod.uid())
}

fn refusal(failure: &Failure) -> Option<Refusal> {
    let pod = failure.write.as_deref()?.object();
    // The API server also says 429 when it is merely busy, so only the message tells.
    if !failure.message.to_lowercase().replace(' ', "").contains("disruptionbudget") {
        return None;
    }
    let cause = failure.message.rsplit_once("budget. ").map_or(failure.message.as_str(), |(_, cause)| cause);
    let blocker = Blocker {
        namespace: pod.namespace().into(),
        name: pod.name().into(),
        reason: Cause::PodDisruptionBudget,
        detail: Some(shortened(cause).into()),
    };
    Some(Refusal { at: failure.at, blocker })
}

fn error(situation: &Situation<'_>, failure: &Failure) -> Option<DrainError> {
    // The pod has gone or been replaced, or the API server asks for patience.
    let is_passing = matches!(failure.code?, 404 | 409 | 429) && !is_from_admission(failure);
    if is_passing || refusal(failure).is_some() {
        return None;
    }
    let cause = shortened(&failure.message);
    match failure.write.as_deref() {
        None => {
            Some(DrainError { message: format!("cannot read the node or its pods: {cause}"), ..DrainError::default() })
        }
        Some(write) if removes_workload(situation, write) => {
            let pod = write.object().to_string();
            let message = format!("cannot remove pod {pod}: {cause}");
            Some(DrainError { pod: Some(pod), message, ..DrainError::default() })
        }
        Some(_) => None,
    }
}

fn removes_workload(situation: &Situation<'_>, write: &Write) -> bool {
    let deletes_pod = write.verb() == Verb::Delete && write.resource().kind == "Pod";
    let is_stage_pod = situation.pods.iter().any(|pod| pod.id() == write.object());
    write.subresource() == Some("eviction") || (deletes_pod && !is_stage_pod)
}

fn shortened(message: &str) -> &str {
    &message[..message.floor_char_boundary(DETAIL_BYTES)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_wait_for_pods_is_followed_in_the_cache_and_not_for_ever() {
        let after = |looks, reason: WaitReason| Polling { looks, found: Some(reason.into()), ..Polling::default() };
        let now = Timestamp::UNIX_EPOCH;
        assert!(
            after(1, WaitReason::Draining).may_use_cache(now)
                && after(13, WaitReason::ProtectedPods).may_use_cache(now)
        );
        assert!(
            !after(1, WaitReason::Draining).may_use_cache(now + AFTER_REFUSAL),
            "the answer would find it forgotten"
        );

        let unconfirmed = Polling { must_confirm: true, ..after(1, WaitReason::Draining) };
        for polling in
            [Polling::default(), after(1, WaitReason::Cordoning), after(12, WaitReason::Draining), unconfirmed]
        {
            assert!(!polling.may_use_cache(now), "{polling:?}");
        }
    }
}
