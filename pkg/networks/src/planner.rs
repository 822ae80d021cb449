//! Decides, for each pod of the node, what to attach and detach, and records what came of it.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};
use shoal_runtime::{
    Effect, Event, Input, Item, NodeName, ObjectId, Steps, View, World,
    k8s_openapi::{api::core::v1::Pod, jiff::Timestamp},
    kube::api::{ApiResource, GroupVersionKind},
};

use crate::annotation::{self, Attachment, Change, REQUESTS, STATUS};

/// Three quick retries. Then it goes on slowly, since the cause may lie outside the cluster.
const RETRY_SECONDS: [u64; 4] = [1, 2, 4, 60];

/// Changes to one pod, in order, each with its network's CNI configuration.
#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub pod: ObjectId,
    pub uid: String,
    pub changes: Vec<(Change, Value)>,
}

/// What a [`Job`] has left changed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Done {
    pub added: Vec<Attachment>,
    pub removed: Vec<Attachment>,
    pub failure: Option<(Change, String)>,
}

#[derive(PartialEq)]
struct Member {
    requests: Option<String>,
    status: Option<String>,
    host_network: bool,
    leaving: bool,
}

impl From<Pod> for Member {
    fn from(pod: Pod) -> Self {
        let mut annotations = pod.metadata.annotations.unwrap_or_default();
        Self {
            requests: annotations.remove(REQUESTS),
            status: annotations.remove(STATUS),
            host_network: pod.spec.is_some_and(|spec| spec.host_network == Some(true)),
            leaving: pod.metadata.deletion_timestamp.is_some(),
        }
    }
}

#[derive(Deserialize)]
struct Definition {
    #[serde(default)]
    spec: Value,
}

/// What an instance remembers of a pod.
#[derive(Clone, Default)]
struct Notes {
    /// The truth, until the annotation shows it.
    unrecorded: Option<Vec<Attachment>>,
    /// The configuration of each attached network, which its removal needs even if the definition has changed or gone.
    configs: BTreeMap<String, Value>,
    /// The request that failed, how often, and when it may be tried again.
    failed: Option<(Option<String>, usize, Timestamp)>,
}

pub(crate) fn world<F>(node: &NodeName, perform: impl Fn(Job) -> F + Send + Sync + 'static) -> World
where
    F: Future<Output = Done> + Send + 'static,
{
    let mut world = World::new("networks").resync(Duration::MAX);
    // Before and after that phase, the networks are the CNI's own to set up and tear down.
    let pods =
        world.input(Input::<Pod>::node_local(node).fields("status.phase=Running").project(Member::from).targeted());
    let kind = GroupVersionKind::gvk("k8s.cni.cncf.io", "v1", "NetworkAttachmentDefinition");
    let definitions = Input::broadcast_as(ApiResource::from_gvk_with_plural(&kind, "network-attachment-definitions"));
    let config =
        |one: Definition| serde_json::from_str::<Value>(one.spec["config"].as_str()?).ok().filter(Value::is_object);
    let (definitions, effect) = (world.input(definitions.optional().project(config)), world.effect(perform));

    let mut notes = BTreeMap::<String, Notes>::new();
    world.plan(move |view, plan| {
        let config_of = |network: &str| {
            let (namespace, name) = network.split_once('/')?;
            let mut config = view.get(&definitions, &ObjectId::namespaced(namespace, name)).found()?.value().clone()?;
            config.as_object_mut()?.entry("name").or_insert(json!(name));
            Some(config)
        };
        let mut before = std::mem::take(&mut notes);
        for pod in view.iter(&pods).filter(|pod| !pod.leaving) {
            let own = notes.entry(pod.uid().into()).or_insert(before.remove(pod.uid()).unwrap_or_default());
            if view.covers(pod.key()) {
                let steps = plan.subject(pod.key());
                if let Err((reason, message)) = visit(view, pod, own, effect, config_of, steps) {
                    steps.tell_once(Event::warning(pod, reason, message));
                }
            }
        }
    });
    world
}

/// The error is the reason and message of a warning.
fn visit(
    view: &View<'_>,
    pod: Item<'_, Member>,
    notes: &mut Notes,
    effect: Effect<Job, Done>,
    config_of: impl Fn(&str) -> Option<Value>,
    steps: &mut Steps,
) -> Result<(), (&'static str, String)> {
    let rejected = |why: String| ("InterfaceAddRejected", why);
    if pod.host_network {
        return pod.requests.as_ref().map_or(Ok(()), |_| Err(rejected("the pod uses the host's network".into())));
    }
    let recorded: Vec<Attachment> = serde_json::from_str(pod.status.as_deref().unwrap_or("[]"))
        .map_err(|error| rejected(format!("cannot read {STATUS}: {error}")))?;
    let mut actual = notes.unrecorded.take().unwrap_or(recorded.clone());
    if let Some(done) = view.result(pod.key(), effect) {
        actual.retain(|one| !done.removed.contains(one));
        actual.extend(done.added.iter().cloned());
        report(pod, done, notes, view.now(), steps);
    }
    let configs = actual.iter().filter_map(|one| {
        Some((one.name.clone(), notes.configs.get(&one.name).cloned().or_else(|| config_of(&one.name))?))
    });
    notes.configs = configs.collect();
    if actual != recorded {
        steps.push(pod.patch(json!({"metadata": {"annotations": {STATUS: json!(actual).to_string()}}})));
        notes.unrecorded = Some(actual);
        return Ok(());
    }

    let wanted = annotation::requests(pod.requests.as_deref().unwrap_or_default(), pod.id().namespace());
    let changes = wanted
        .and_then(|wanted| annotation::changes(&wanted, &actual))
        .map_err(|why| rejected(format!("cannot use {REQUESTS}: {why}")))?;
    notes.failed.take_if(|(request, ..)| *request != pod.requests || changes.is_empty());
    if let Some((.., at)) = notes.failed.as_ref().filter(|(.., at)| *at > view.now()) {
        steps.again_in(at.duration_since(view.now()).unsigned_abs());
    } else if !changes.is_empty() {
        let mut job = Job { pod: pod.id().clone(), uid: pod.uid().into(), changes: Vec::new() };
        for change in changes {
            let (network, config) = match &change {
                Change::Add(request) => (request.network(), config_of(&request.network())),
                Change::Remove(one) => (one.name.clone(), notes.configs.get(&one.name).cloned()),
            };
            let missing = format!("there is no NetworkAttachmentDefinition {network} with JSON in spec.config");
            match (config, &change) {
                (Some(config), _) => job.changes.push((change, config)),
                // Later additions may build on it.
                (None, Change::Add(_)) => return Err((failure_reason(&change), missing)),
                (None, Change::Remove(_)) => _ = steps.tell_once(Event::warning(pod, failure_reason(&change), missing)),
            }
        }
        if !job.changes.is_empty() {
            steps.perform(effect, job);
        }
    }
    Ok(())
}

fn failure_reason(change: &Change) -> &'static str {
    match change {
        Change::Add(_) => "FailedAddingInterface",
        Change::Remove(_) => "FailedRemovingInterface",
    }
}

fn report(pod: Item<'_, Member>, done: &Done, notes: &mut Notes, now: Timestamp, steps: &mut Steps) {
    for (reason, verb, all) in
        [("AddedInterface", "added", &done.added), ("RemovedInterface", "removed", &done.removed)]
    {
        all.iter().for_each(|one| {
            _ = steps.tell(Event::normal(pod, reason, format!("{verb} interface {} of {}", one.interface, one.name)))
        });
    }
    let failures = notes.failed.take().map_or(0, |(_, failures, _)| failures);
    if let Some((change, error)) = &done.failure {
        let pause = Duration::from_secs(RETRY_SECONDS[failures.min(RETRY_SECONDS.len() - 1)]);
        notes.failed = Some((pod.requests.clone(), failures + 1, now + pause));
        if failures < RETRY_SECONDS.len() {
            steps.tell(Event::warning(pod, failure_reason(change), error));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;
    use shoal_runtime::{Fate, Sim, k8s_openapi::api::core::v1};

    use super::*;

    fn pod(name: &str, node: &str, requests: &str) -> Value {
        let metadata = json!({"name": name, "namespace": "ns", "annotations": {REQUESTS: requests}});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": node, "containers": []}, "status": {"phase": "Running"}})
    }

    fn definition(name: &str) -> Value {
        let (metadata, spec) = (json!({"name": name, "namespace": "ns"}), json!({"config": r#"{"type": "bridge"}"#}));
        json!({"apiVersion": "k8s.cni.cncf.io/v1", "kind": "NetworkAttachmentDefinition", "metadata": metadata, "spec": spec})
    }

    /// A host on which only the network `broken` fails, and the jobs that it has had.
    fn sim() -> (Sim, Arc<Mutex<Vec<Job>>>) {
        let jobs = Arc::new(Mutex::new(Vec::new()));
        let seen = jobs.clone();
        let perform = move |job: Job| {
            seen.lock().push(job.clone());
            let mut done = Done::default();
            for (change, _) in job.changes {
                match change {
                    Change::Add(ref one) if one.name == "broken" => done.failure = Some((change, "no carrier".into())),
                    Change::Add(one) => done.added.push(Attachment {
                        name: one.network(),
                        interface: one.interface,
                        ..Attachment::default()
                    }),
                    Change::Remove(one) => done.removed.push(one),
                }
            }
            std::future::ready(done)
        };
        (Sim::new(world(&"here".parse().unwrap(), perform)).with(definition("a")).with(definition("broken")), jobs)
    }

    fn reasons(sim: &Sim) -> Vec<String> {
        let mut events = sim.list(&ApiResource::erase::<v1::Event>(&()));
        events.sort_by_key(|one| {
            one["metadata"]["resourceVersion"].as_str().and_then(|version| version.parse::<u64>().ok())
        });
        events.iter().filter_map(|one| one["reason"].as_str().map(Into::into)).collect()
    }

    #[test]
    fn a_lost_write_repeats_no_job_and_a_removal_outlives_its_definition() {
        let (mut sim, jobs) = sim();
        let mut refusals = 2;
        sim.intercept(move |write| match write.resource().kind == "Pod" && refusals > 0 {
            true => (refusals -= 1, Fate::Refuse(409, "changed".into())).1,
            false => Fate::Land,
        });
        sim.put(pod("elsewhere", "there", "a"));
        sim.update(pod("p", "here", "a"));
        assert_eq!(jobs.lock().len(), 1);

        let kind = GroupVersionKind::gvk("k8s.cni.cncf.io", "v1", "NetworkAttachmentDefinition");
        sim.delete(&ApiResource::from_gvk(&kind), &ObjectId::namespaced("ns", "a"));
        let outcome = sim.update(pod("p", "here", ""));
        assert_eq!(jobs.lock()[1].changes[0].1, json!({"type": "bridge", "name": "a"}));
        assert_eq!(outcome.writes().last().unwrap().body()["metadata"]["annotations"][STATUS], "[]");
        assert_eq!(reasons(&sim), ["AddedInterface", "RemovedInterface"]);
    }

    #[test]
    fn a_removal_that_has_no_configuration_holds_nothing_else_up() {
        let (mut sim, jobs) = sim();
        let mut stale = pod("p", "here", "a");
        stale["metadata"]["annotations"][STATUS] = json!(r#"[{"name": "ns/gone", "interface": "net1"}]"#);
        sim.update(stale);
        assert_eq!((jobs.lock().len(), reasons(&sim)[0].as_str()), (1, "FailedRemovingInterface"));
    }

    #[test]
    fn a_failure_backs_off_and_never_gives_up() {
        let (mut sim, jobs) = sim();
        sim.put(pod("p", "here", "broken"));
        let tries = [10, 50, 10].map(|seconds| (sim.advance(Duration::from_secs(seconds)), jobs.lock().len()).1);
        assert_eq!((tries, reasons(&sim).len()), ([4, 4, 5], 4));
        sim.update(pod("p", "here", "a"));
        assert_eq!(jobs.lock().len(), 6, "an edit is tried at once");
    }

    #[test]
    fn a_pod_waits_for_its_definition_and_one_on_the_hosts_network_is_refused() {
        let (mut sim, jobs) = sim();
        let mut on_host = pod("h", "here", "a");
        on_host["spec"]["hostNetwork"] = json!(true);
        sim.update(on_host);
        sim.update(pod("p", "here", "late"));
        sim.update(definition("late"));
        assert_eq!(reasons(&sim), ["InterfaceAddRejected", "FailedAddingInterface", "AddedInterface"]);
        assert_eq!(jobs.lock().len(), 1);
    }
}
