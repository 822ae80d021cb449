//! What applying some manifests would do.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Node, Pod},
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Client,
    api::{ApiResource, ListParams},
};
use serde::Serialize;
use serde_json::{Value, json};
use shoal_runtime::ObjectId;

use super::{
    Error, Group, Manifest, Notice, Progress,
    manifest::Role,
    name_of, progress,
    rehearsal::{Log, Rehearsal, id_of},
    snapshot,
};
use crate::{
    api::{
        decode::decode,
        own::report,
        peer::{kind::Kind, spec::Spec},
    },
    observe::rollout_object::SUPERSEDED,
    settings::Settings,
};

/// What one rollout would do from now on, if every stage succeeded.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Preview {
    /// Its name.
    pub name: String,
    /// Its kind.
    pub kind: Kind,
    /// It does not exist yet.
    pub new: bool,
    /// The nodes that it selects.
    pub nodes: u32,
    /// Of those, how many would be complete in the end.
    pub complete: u32,
    /// The batches yet to be admitted. Compartments run side by side.
    pub batches: Vec<Batch>,
    /// The nodes that would run anything, by what they would run.
    pub routes: Vec<Route>,
    /// How many reboots there would be.
    pub reboots: usize,
    /// The pods that would be evicted, as `namespace/name`.
    pub evictions: Vec<String>,
    /// The nodes that would not finish.
    pub blocked: Vec<Group>,
    /// The conditions that it would end with.
    pub blockers: Vec<Notice>,
    /// What is allowed, but may not be meant.
    pub warnings: Vec<String>,
}

/// Nodes that are admitted together.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Batch {
    /// Their compartment.
    pub compartment: String,
    /// Their names, in the order of admission.
    pub nodes: Vec<String>,
}

/// Nodes that run the same stages.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Route {
    /// Each as `package:stage`, and for an interrupt what it does. Independent packages run side by side.
    pub stages: Vec<String>,
    /// The nodes' names.
    pub nodes: Vec<String>,
}

/// Reads the cluster, and previews every rollout that the manifests define or bear on.
/// Nothing is written. `settings` should be those that the replicas run with.
pub async fn preview(client: &Client, settings: &Settings, manifests: &[Manifest]) -> Result<Vec<Preview>, Error> {
    let mut objects = snapshot::shared(client, &settings.namespace).await?;
    manifests.iter().try_for_each(|manifest| check_it_would_act(manifest, &objects))?;
    objects.extend(
        snapshot::list(client, &ApiResource::erase::<Job>(&()), Some(&settings.namespace), ListParams::default())
            .await?,
    );
    for resource in [
        ApiResource::erase::<Node>(&()),
        ApiResource::erase::<Pod>(&()),
        ApiResource::erase::<PodDisruptionBudget>(&()),
    ] {
        objects.extend(snapshot::list(client, &resource, None, ListParams::default()).await?);
    }
    let (settings, manifests) = (settings.clone(), manifests.to_vec());
    let work = tokio::task::spawn_blocking(move || rehearse(&settings, objects, &manifests));
    work.await.map_err(|_| Error::Refused("the rehearsal did not come to an end".into()))
}

fn kind_of(object: &Value) -> Option<Kind> {
    Kind::ALL.into_iter().find(|kind| object["kind"] == kind.dialect().name)
}

fn check_it_would_act(manifest: &Manifest, objects: &[Value]) -> Result<(), Error> {
    let (Role::Rollout(kind), name) = (manifest.role, name_of(&manifest.object)) else { return Ok(()) };
    for (stored, metadata) in
        objects.iter().filter(|one| name_of(one) == name).filter_map(|one| Some((kind_of(one)?, &one["metadata"])))
    {
        let why = match () {
            () if stored > kind => "the NodeWright of that name acts in its place".into(),
            () if stored < kind => continue,
            () if metadata["deletionTimestamp"].is_string() => "it is being deleted".into(),
            () if metadata["annotations"][SUPERSEDED].is_string() => format!("it has the annotation {SUPERSEDED}"),
            () => continue,
        };
        return Err(Error::Refused(format!("cannot preview {kind} {name}: {why}")));
    }
    Ok(())
}

/// Does what `kubectl apply` would: what the last apply set and this one leaves out is removed, and
/// what others have set stays. With no record of the last, the spec is replaced.
fn apply(stored: &mut Value, new: &Value) {
    fn remove(stored: &mut Value, last: &Value, new: &Value) {
        for (key, was) in last.as_object().into_iter().flatten() {
            match (stored.get_mut(key), new.get(key)) {
                (Some(below), Some(now)) => remove(below, was, now),
                (Some(_), None) => drop(stored.as_object_mut().and_then(|fields| fields.remove(key))),
                (None, _) => {}
            }
        }
    }
    let last = stored["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"].as_str();
    let last: Value =
        last.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| json!({"spec": stored["spec"]}));
    remove(&mut stored["spec"], &last["spec"], &new["spec"]);
    remove(&mut stored["metadata"]["annotations"], &last["metadata"]["annotations"], &new["metadata"]["annotations"]);
    json_patch::merge(stored, new);
    stored["metadata"]["generation"] = json!(stored["metadata"]["generation"].as_i64().unwrap_or(0) + 1);
}

fn rehearse(settings: &Settings, mut objects: Vec<Value>, manifests: &[Manifest]) -> Vec<Preview> {
    let mut new = BTreeSet::new();
    for Manifest { object, .. } in manifests {
        let same = |one: &&mut Value| {
            ["apiVersion", "kind"].iter().all(|field| one[field] == object[field]) && name_of(one) == name_of(object)
        };
        if let Some(known) = objects.iter_mut().find(same) {
            apply(known, object);
        } else {
            new.extend(kind_of(object).map(|kind| (kind, name_of(object))));
            objects.push(object.clone());
        }
    }
    let bears_on = |rollout: &Value, manifest: &Manifest| match manifest.role {
        Role::Rollout(_) => name_of(rollout) == name_of(&manifest.object),
        Role::Policy => rollout["spec"]["deploymentPolicy"] == name_of(&manifest.object),
        Role::Limit => true,
    };
    // A NodeWright takes the place of a Skyhook of its name.
    let mut wanted = BTreeMap::new();
    for (kind, rollout) in objects.iter().filter_map(|one| Some((kind_of(one)?, one))) {
        if manifests.iter().any(|manifest| bears_on(rollout, manifest)) {
            let known = wanted.entry(name_of(rollout).to_owned()).or_insert(kind);
            *known = kind.max(*known);
        }
    }
    let is_controlled = |pod: &Value| pod["metadata"]["ownerReferences"].as_array().is_some_and(|all| !all.is_empty());
    let bare: BTreeSet<_> =
        objects.iter().filter(|one| one["kind"] == "Pod" && !is_controlled(one)).map(id_of).collect();

    let mut rehearsal = Rehearsal::new(settings, objects);
    rehearsal.play();
    let reports = progress::open(rehearsal.sim.list(&report::resource()));
    let previews = wanted.into_iter().filter_map(|(name, kind)| {
        let object = rehearsal.sim.get(&kind.resource(), &ObjectId::cluster(&name))?;
        let (spec, _) = decode::<Spec>("spec", &object["spec"]).ok()?;
        let (end, log) = (Progress::new(kind, object, &reports)?, rehearsal.logs.remove(&name).unwrap_or_default());
        let warnings = warnings(&spec, &end, &log, log.evicted.intersection(&bare).count());
        Some(Preview::new(new.contains(&(kind, &name)), end, log, warnings))
    });
    previews.collect()
}

fn warnings(spec: &Spec, end: &Progress, log: &Log, bare: usize) -> Vec<String> {
    let (at_once, reboots) = (log.stages.len(), if log.reboots.is_empty() { "start" } else { "reboot" });
    let unlimited = !spec.interruption_budget.is_set() && spec.deployment_policy.is_empty();
    let all = [
        (
            spec.node_selectors.is_empty(),
            "nodeSelectors is empty, so it selects every node, the control plane's too".into(),
        ),
        (end.nodes == 0 && !spec.node_selectors.is_empty(), "nodeSelectors matches no node".into()),
        (
            unlimited && at_once > 1,
            format!("there is no interruptionBudget or deploymentPolicy, so {at_once} nodes may {reboots} at once"),
        ),
        (unlimited && at_once <= 1, "there is no interruptionBudget or deploymentPolicy".into()),
        (bare > 0, format!("{bare} of the evicted pods have no controller, and will not come back")),
    ];
    all.into_iter().filter(|(holds, _)| *holds).map(|(_, warning)| warning).collect()
}

impl Preview {
    fn new(new: bool, end: Progress, log: Log, warnings: Vec<String>) -> Self {
        let mut routes = BTreeMap::<_, Vec<_>>::new();
        log.stages.into_iter().for_each(|(node, stages)| routes.entry(stages).or_default().push(node));
        let mut routes: Vec<_> = routes.into_iter().map(|(stages, nodes)| Route { stages, nodes }).collect();
        routes.sort_by_key(|route| std::cmp::Reverse(route.nodes.len()));
        Self {
            name: end.name,
            kind: end.kind,
            new,
            nodes: end.nodes,
            complete: end.complete,
            batches: log.batches.into_iter().map(|((compartment, _), nodes)| Batch { compartment, nodes }).collect(),
            routes,
            reboots: log.reboots.len(),
            evictions: log.evicted.iter().map(ToString::to_string).collect(),
            blocked: end.unfinished,
            blockers: end.notices.into_iter().map(|notice| Notice { since: None, ..notice }).collect(),
            warnings,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(name: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})
    }

    fn rollout(annotations: Value, spec: Value) -> Value {
        let mut all =
            json!({"packages": {"kernel": {"version": "1", "image": "kernel", "interrupt": {"type": "reboot"}}}});
        json_patch::merge(&mut all, &spec);
        let metadata = json!({"name": "r", "annotations": annotations});
        json!({"apiVersion": "nodewright.nvidia.com/v1alpha1", "kind": "NodeWright", "metadata": metadata, "spec": all})
    }

    fn preview(objects: &[Value], manifest: &Value) -> Preview {
        rehearse(&Settings::default(), objects.into(), &[Manifest::new(manifest).unwrap().unwrap()]).remove(0)
    }

    #[test]
    fn a_pause_ends_if_the_last_apply_set_it_and_what_was_patched_in_stays() {
        let (pause, plain) = (Kind::NodeWright.key("pause"), rollout(Value::Null, json!({})));
        for (last, batches) in [(rollout(json!({&pause: "true"}), json!({})), 2), (plain.clone(), 0)] {
            let annotations =
                json!({&pause: "true", "kubectl.kubernetes.io/last-applied-configuration": last.to_string()});
            let stored = rollout(annotations, json!({"interruptionBudget": {"count": 1}}));
            assert_eq!(preview(&[node("a"), node("b"), stored], &plain).batches.len(), batches);
        }
    }

    #[test]
    fn only_a_budget_with_no_slack_blocks_and_a_drain_timeout_lets_the_next_batch_go() {
        let metadata = json!({"name": "db", "namespace": "ns"});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": "a"}, "status": {"phase": "Running"}});
        let policy = json!({
            "apiVersion": "nodewright.nvidia.com/v1alpha1", "kind": "DeploymentPolicy", "metadata": {"name": "p"},
            "spec": {"default": {"budget": {"count": 2}, "strategy": {"fixed": {}}}},
        });
        for (expected, drain, reboots) in [(3, json!({}), 2), (2, json!({}), 0), (2, json!({"timeout": "2h"}), 1)] {
            let status =
                json!({"disruptionsAllowed": 0, "desiredHealthy": 2, "currentHealthy": 2, "expectedPods": expected});
            let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": {"selector": {}}, "status": status});
            let manifest = rollout(Value::Null, json!({"deploymentPolicy": "p", "drainConfig": drain}));
            assert_eq!(
                preview(&[node("a"), node("b"), pod.clone(), budget, policy.clone()], &manifest).reboots,
                reboots
            );
        }
    }
}
