//! What applying some manifests would do.

mod apply;
pub mod forecast;
mod policy;
mod schedule;
#[cfg(test)]
mod shortcut_tests;
mod warnings;

use std::collections::BTreeMap;

use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Node, Pod},
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Client,
    api::{ApiResource, ListParams},
};
use serde_json::Value;

use self::{
    forecast::{Batch, Preview, Route},
    warnings::{Workloads, warnings},
};
use super::{
    manifest::{Manifest, Role, rollout_policy_name},
    rehearsal::Rehearsal,
    snapshot,
};
use crate::{
    api::{
        decode::decode,
        own::rollout_policy::Pace,
        peer::{kind::Kind, policy::Policy, spec::Spec},
    },
    lookup::{
        error::Error,
        json::name_of,
        notice::Notice,
        progress::{Group, Progress},
    },
    observe::rollout_object::SUPERSEDED,
    settings::Settings,
};

/// Reads the cluster, and previews every rollout that the manifests define or bear on.
/// Nothing is written. `settings` should be those that the replicas run with.
pub async fn preview(client: &Client, settings: &Settings, manifests: &[Manifest]) -> Result<Vec<Preview>, Error> {
    preview_with_progress(client, settings, manifests, |_, _| {}).await
}

/// Like [`preview`]. `show` is told now and then how many nodes have been rehearsed, and how many the cluster has.
pub async fn preview_with_progress(
    client: &Client,
    settings: &Settings,
    manifests: &[Manifest],
    show: impl Fn(usize, usize) + Send + 'static,
) -> Result<Vec<Preview>, Error> {
    let mut objects = snapshot::shared(client, &settings.namespace).await?;
    for manifest in manifests {
        check_it_would_act(manifest, &objects)?;
    }
    objects.extend(nodes_and_workloads(client, &settings.namespace).await?);

    let settings = settings.clone();
    let manifests = manifests.to_vec();
    let previews = tokio::task::spawn_blocking(move || rehearse(Rehearsal::new, &settings, objects, &manifests, show));
    previews.await.map_err(|_| Error::Refused("the rehearsal did not come to an end".into()))
}

async fn nodes_and_workloads(client: &Client, namespace: &str) -> Result<Vec<Value>, Error> {
    let jobs = ApiResource::erase::<Job>(&());
    let mut objects = snapshot::list(client, &jobs, Some(namespace), ListParams::default()).await?;
    for resource in [
        ApiResource::erase::<Node>(&()),
        ApiResource::erase::<Pod>(&()),
        ApiResource::erase::<PodDisruptionBudget>(&()),
    ] {
        objects.extend(snapshot::list(client, &resource, None, ListParams::default()).await?);
    }
    Ok(objects)
}

/// `None` if the object is not a rollout.
fn kind_of(object: &Value) -> Option<Kind> {
    Kind::ALL.into_iter().find(|kind| object["kind"] == kind.dialect().name)
}

fn check_it_would_act(manifest: &Manifest, objects: &[Value]) -> Result<(), Error> {
    let Role::Rollout(kind) = manifest.role else { return Ok(()) };
    let name = manifest.name();
    let mut namesakes = objects.iter().filter(|object| name_of(object) == name);
    match namesakes.find_map(|namesake| obstacle(kind, namesake)) {
        Some(why) => Err(Error::Refused(format!("cannot preview {kind} {name}: {why}"))),
        None => Ok(()),
    }
}

/// Why a stored object keeps a rollout of the same name and of this kind from acting.
fn obstacle(kind: Kind, namesake: &Value) -> Option<String> {
    let stored_kind = kind_of(namesake)?;
    let metadata = &namesake["metadata"];
    if stored_kind > kind {
        Some("the NodeWright of that name acts in its place".into())
    } else if stored_kind < kind {
        None
    } else if metadata["deletionTimestamp"].is_string() {
        Some("it is being deleted".into())
    } else if metadata["annotations"][SUPERSEDED].is_string() {
        Some(format!("it has the annotation {SUPERSEDED}"))
    } else {
        None
    }
}

fn rehearse(
    stage: fn(&Settings, Vec<Value>) -> Rehearsal,
    settings: &Settings,
    mut objects: Vec<Value>,
    manifests: &[Manifest],
    show: impl Fn(usize, usize),
) -> Vec<Preview> {
    let created = apply::all(&mut objects, manifests);
    let affected = affected_rollouts(&objects, manifests);
    let workloads = Workloads::of(&objects);
    let policies: Vec<_> = objects.iter().filter(|object| object["kind"] == "DeploymentPolicy").cloned().collect();

    let rollout_policies: Vec<_> = objects.iter().filter(|object| policy::is_policy(object)).cloned().collect();
    for object in objects.iter_mut().filter(|object| policy::is_policy(object)) {
        policy::without_waiting(object);
    }
    let nodes = objects.iter().filter(|object| object["kind"] == "Node").count();
    show(0, nodes);
    let mut rehearsal = stage(settings, objects);
    rehearsal.play(|reached| show(reached, nodes));
    let reports = rehearsal.reports();

    let previews = affected.into_iter().filter_map(|(name, kind)| {
        let rollout = rehearsal.rollout(kind, &name)?;
        let spec = decode::<Spec>("spec", &rollout.object["spec"]).ok()?.value;
        let rollout_policy = policy::find(&rollout_policies, &rollout.object);
        let policy_name = rollout_policy_name(&rollout.object).to_owned();
        let end = Progress::new(rollout, &reports)?;
        let log = rehearsal.take_log(&name);
        let warnings = warnings(&spec, named_policy(&policies, kind, &spec).as_ref(), &end, &log, &workloads);
        let schedule = schedule::of(&rehearsal, &log);
        let has_batches = rollout_policy.as_ref().is_none_or(|policy| policy.pace == Pace::Batches);
        let batches = log
            .batches
            .into_iter()
            .filter(|_| has_batches)
            .map(|batch| Batch { compartment: batch.compartment, nodes: batch.nodes });
        Some(Preview {
            new: created.iter().any(|manifest| manifest.role == Role::Rollout(kind) && manifest.name() == name),
            name,
            kind,
            nodes: end.nodes,
            complete: end.complete,
            batches: batches.collect(),
            policy: rollout_policy.map(|policy| policy::forecast(&policy_name, &policy, log.waves)),
            groups: log.groups,
            schedule,
            routes: Route::all(log.stages_by_node),
            reboots: log.reboots.len(),
            evictions: log.evicted.iter().map(ToString::to_string).collect(),
            // A rehearsal's clock means nothing outside it.
            blocked: end
                .unfinished
                .into_iter()
                .map(|group| Group { since: None, holders: Vec::new(), ..group })
                .collect(),
            blockers: end.notices.into_iter().map(|notice| Notice { since: None, ..notice }).collect(),
            warnings,
        })
    });
    previews.collect()
}

/// The kind that acts under each name that the manifests bear on.
fn affected_rollouts(objects: &[Value], manifests: &[Manifest]) -> BTreeMap<String, Kind> {
    let mut kinds = BTreeMap::new();
    for object in objects {
        let Some(kind) = kind_of(object) else { continue };
        if manifests.iter().any(|manifest| manifest.bears_on(object)) {
            // A NodeWright takes the place of a Skyhook of its name.
            let acting = kinds.entry(name_of(object).to_owned()).or_insert(kind);
            *acting = kind.max(*acting);
        }
    }
    kinds
}

/// In the rollout's own API group, or else in the other.
fn named_policy(policies: &[Value], kind: Kind, spec: &Spec) -> Option<Policy> {
    let in_group = |kind: Kind| {
        let api_version = kind.policy_resource().api_version;
        policies.iter().find(|one| one["apiVersion"] == api_version && name_of(one) == spec.deployment_policy)
    };
    let policy = in_group(kind).or_else(|| in_group(kind.other()))?;
    Some(decode("spec", &policy["spec"]).ok()?.value)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use k8s_openapi::jiff::Timestamp;
    use serde_json::json;

    use super::*;

    fn node(name: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})
    }

    fn rollout(annotations: Value, extra_spec: Value) -> Value {
        let kernel = json!({"version": "1", "image": "kernel", "interrupt": {"type": "reboot"}});
        let mut spec = json!({"packages": {"kernel": kernel}});
        json_patch::merge(&mut spec, &extra_spec);
        json!({
            "apiVersion": "nodewright.nvidia.com/v1alpha1",
            "kind": "NodeWright",
            "metadata": {"name": "r", "annotations": annotations},
            "spec": spec,
        })
    }

    fn preview(objects: &[Value], manifest: &Value) -> Preview {
        rehearse(
            Rehearsal::new,
            &Settings::default(),
            objects.into(),
            &[Manifest::new(manifest).unwrap().unwrap()],
            |_, _| {},
        )
        .remove(0)
    }

    #[test]
    fn progress_counts_each_node_as_it_is_reached() {
        let manifest =
            Manifest::new(&rollout(json!({}), json!({"interruptionBudget": {"count": 1}}))).unwrap().unwrap();
        let shown = std::cell::RefCell::new(Vec::new());
        rehearse(Rehearsal::new, &Settings::default(), vec![node("a"), node("b")], &[manifest], |reached, all| {
            shown.borrow_mut().push((reached, all));
        });
        let mut shown = shown.into_inner();
        shown.dedup();
        assert_eq!(shown, [(0, 2), (1, 2), (2, 2)]);
    }

    #[test]
    fn a_failure_threshold_that_ends_at_the_safety_limit_is_warned_of() {
        for (fixed, warned) in [
            (json!({"failureThreshold": 1}), true),
            (json!({"failureThreshold": 1, "safetyLimit": 100}), false),
            (json!({}), false),
        ] {
            let policy = json!({
                "apiVersion": Kind::Skyhook.policy_resource().api_version,
                "kind": "DeploymentPolicy",
                "metadata": {"name": "p"},
                "spec": {"default": {"budget": {"count": 1}, "strategy": {"fixed": fixed}}},
            });
            let preview = preview(&[node("a"), policy], &rollout(json!({}), json!({"deploymentPolicy": "p"})));
            let warning = preview.warnings.iter().find(|warning| warning.contains("ignored once 50%"));
            assert_eq!(warning.is_some(), warned, "{:?}", preview.warnings);
        }
    }

    #[test]
    fn a_pod_that_tolerates_the_cordon_is_warned_of() {
        let pod = |name: &str, owner: &str| {
            let owner = json!({"apiVersion": "apps/v1", "kind": owner, "name": name, "uid": name, "controller": true});
            json!({
                "apiVersion": "v1", "kind": "Pod",
                "metadata": {"name": name, "namespace": "ns", "ownerReferences": [owner]},
                "spec": {"nodeName": "a", "tolerations": [{"operator": "Exists"}]},
            })
        };
        let objects = [node("a"), pod("logs", "DaemonSet"), pod("proxy", "ReplicaSet")];
        let warnings = preview(&objects, &rollout(json!({}), json!({}))).warnings;
        let warning = warnings.last().unwrap();
        assert!(warning.starts_with("1 pod(s) tolerate the cordon") && warning.ends_with("ns/proxy"), "{warning}");
    }

    fn own(kind: &str, name: &str, spec: Value) -> Value {
        json!({"apiVersion": "shoal.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
    }

    /// Open for two hours, from about six hours on.
    fn daily_window() -> Value {
        let in_hours = |hours: u64| (Timestamp::now() + Duration::from_hours(hours)).strftime("%H:00").to_string();
        own("MaintenanceWindow", "daily", json!({"needs": "50m", "open": [{"from": in_hours(6), "to": in_hours(8)}]}))
    }

    #[test]
    fn it_says_when_a_rollout_starts_how_many_windows_it_needs_and_the_order_of_its_groups() {
        let mut objects = vec![
            daily_window(),
            own("RolloutPolicy", "default", json!({"order": "IdleFirst", "groups": {"by": "rack"}})),
        ];
        for (name, rack) in [("a", "east"), ("b", "west"), ("c", "north"), ("d", "east"), ("e", "west")] {
            objects.push(
                json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"rack": rack}}}),
            );
        }
        objects.push(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "ns"}, "spec": {"nodeName": "d"}}));

        let preview = preview(&objects, &rollout(json!({}), json!({"interruptionBudget": {"count": 1}})));
        assert_eq!(preview.groups, ["north", "west", "east"]);
        let schedule = preview.schedule.unwrap();
        assert_eq!((preview.complete, schedule.windows, schedule.node_seconds), (5, 3, 3000));
        assert_eq!(schedule.first_start.strftime("%H:%M").to_string(), objects[0]["spec"]["open"][0]["from"]);
        assert_eq!((schedule.last_start + Duration::from_mins(1)).duration_since(schedule.first_start).as_hours(), 48);
    }

    #[test]
    fn a_blocked_drain_does_not_try_every_window_for_ever() {
        let metadata = json!({"name": "job", "namespace": "ns", "labels": {"job": "long"}});
        let job = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": "a"}});
        let manifest = rollout(json!({}), json!({"podNonInterruptLabels": {"matchLabels": {"job": "long"}}}));
        let preview = preview(&[node("a"), node("b"), job, daily_window()], &manifest);
        assert_eq!((preview.complete, preview.blocked[0].nodes.clone()), (1, vec!["a".into()]));
        assert!(preview.blocked[0].reason.contains("podNonInterruptLabels"), "{:?}", preview.blocked);
    }

    #[test]
    fn a_pause_ends_if_the_last_apply_set_it_and_what_was_patched_in_stays() {
        let pause = Kind::NodeWright.key("pause");
        let plain = rollout(Value::Null, json!({}));
        let paused = rollout(json!({&pause: "true"}), json!({}));
        for (last_applied, batches) in [(&paused, 2), (&plain, 0)] {
            let annotations = json!({&pause: "true", apply::LAST_APPLIED: last_applied.to_string()});
            let stored = rollout(annotations, json!({"interruptionBudget": {"count": 1}}));
            assert_eq!(preview(&[node("a"), node("b"), stored], &plain).batches.len(), batches);
        }
    }

    #[test]
    fn only_a_budget_with_no_slack_blocks_and_a_drain_timeout_lets_the_next_batch_go() {
        let metadata = json!({"name": "db", "namespace": "ns"});
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": metadata,
            "spec": {"nodeName": "a"},
            "status": {"phase": "Running"},
        });
        let policy = json!({
            "apiVersion": "nodewright.nvidia.com/v1alpha1", "kind": "DeploymentPolicy", "metadata": {"name": "p"},
            "spec": {"default": {"budget": {"count": 2}, "strategy": {"fixed": {}}}},
        });
        for (expected, drain, reboots) in [(3, json!({}), 2), (2, json!({}), 0), (2, json!({"timeout": "2h"}), 1)] {
            let budget = json!({
                "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata,
                "spec": {"selector": {}},
                "status": {"disruptionsAllowed": 0, "desiredHealthy": 2, "currentHealthy": 2, "expectedPods": expected},
            });
            let objects = [node("a"), node("b"), pod.clone(), budget, policy.clone()];
            let manifest = rollout(Value::Null, json!({"deploymentPolicy": "p", "drainConfig": drain}));
            assert_eq!(preview(&objects, &manifest).reboots, reboots);
        }
    }
}
