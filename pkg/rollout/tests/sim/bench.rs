//! A few nodes in a [`Sim`], with a kubelet that the test drives.

use std::time::Duration;

use serde_json::{Value, json};
use shoal_rollout::{Kind, Settings, world};
use shoal_runtime::{
    ObjectId, Sim,
    k8s_openapi::api::core::v1::{ConfigMap, Event, Node, Pod},
    kube::api::ApiResource,
};

pub const SKYHOOK: Kind = Kind::Skyhook;
pub const NODEWRIGHT: Kind = Kind::NodeWright;

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn id(object: &Value) -> ObjectId {
    ObjectId::namespaced(text(&object["metadata"]["namespace"]), name(object))
}

pub fn nodes() -> ApiResource {
    ApiResource::erase::<Node>(&())
}

pub fn pods() -> ApiResource {
    ApiResource::erase::<Pod>(&())
}

pub fn config_maps() -> ApiResource {
    ApiResource::erase::<ConfigMap>(&())
}

pub fn own(kind: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(
        &shoal_runtime::kube::api::GroupVersionKind::gvk("shoal.dev", "v1alpha1", kind),
        plural,
    )
}

pub fn node(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"pool": "gpu"}}, "status": {"nodeInfo": {"bootID": "boot-0"}}})
}

pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|one| one["type"] == kind)
        .unwrap_or(&Value::Null)
}

pub fn variable<'a>(pod: &'a Value, name: &str) -> &'a str {
    let env = pod["spec"]["initContainers"].as_array().and_then(|all| all.last()?["env"].as_array());
    env.into_iter().flatten().find(|one| one["name"] == name).map_or("", |one| text(&one["value"]))
}

pub fn purpose(pod: &Value) -> Option<Value> {
    let annotation = Kind::ALL.iter().find_map(|kind| pod["metadata"]["annotations"][kind.key("package")].as_str())?;
    serde_json::from_str(annotation).ok()
}

/// `<node> <package>:<stage>`.
pub fn label(pod: &Value) -> String {
    let purpose = purpose(pod).unwrap();
    format!("{} {}:{}", text(&pod["spec"]["nodeName"]), text(&purpose["name"]), text(&purpose["stage"]))
}

pub struct Bench {
    pub sim: Sim,
    pub kind: Kind,
    /// Every pod that has succeeded, in order.
    pub ran: Vec<Value>,
    /// The most nodes seen with a pod or a cordon at once.
    pub peak: usize,
}

impl Bench {
    /// Nodes `n0`, `n1` and so on, in three shards.
    pub fn new(kind: Kind, count: usize) -> Self {
        Self::with(kind, count, |_| {})
    }

    pub fn with(kind: Kind, count: usize, adjust: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings::default();
        adjust(&mut settings);
        let mut sim = Sim::sharded(world(settings), 3.try_into().unwrap());
        (0..count).for_each(|index| sim.put(node(&format!("n{index}"))));
        Self { sim, kind, ran: Vec::new(), peak: 0 }
    }

    /// Creates rollout `r`, or merges into its spec. A package gets version 1 and an image unless told.
    pub fn apply(&mut self, spec: &str) -> &mut Self {
        self.apply_to("r", spec)
    }

    pub fn apply_to(&mut self, name: &str, spec: &str) -> &mut Self {
        self.put(name, spec);
        self.settle()
    }

    pub fn put(&mut self, name: &str, spec: &str) {
        let resource = self.kind.resource();
        let new = || json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {"name": name}});
        let mut object = self.sim.get(&resource, &ObjectId::cluster(name)).unwrap_or_else(new);
        json_patch::merge(&mut object, &json!({"spec": yaml(spec)}));
        for (name, package) in object["spec"]["packages"].as_object_mut().into_iter().flatten() {
            let own = std::mem::replace(package, json!({"version": "1", "image": format!("example.com/{name}")}));
            json_patch::merge(package, &own);
        }
        self.sim.put(object);
    }

    pub fn policy(&mut self, spec: &str) -> &mut Self {
        let version = self.kind.policy_resource().api_version;
        self.sim.put(
            json!({"apiVersion": version, "kind": "DeploymentPolicy", "metadata": {"name": "p"}, "spec": yaml(spec)}),
        );
        self.settle()
    }

    pub fn patch(&mut self, name: &str, patch: Value) -> &mut Self {
        self.sim.patch(&self.kind.resource(), &ObjectId::cluster(name), &patch);
        self.settle()
    }

    /// Sets or clears the `pause` or `disable` annotation of `r`.
    pub fn switch(&mut self, what: &str, on: bool) -> &mut Self {
        self.patch("r", json!({"metadata": {"annotations": {self.kind.key(what): on.then_some("true")}}}))
    }

    pub fn delete(&mut self, name: &str) -> &mut Self {
        self.sim.delete(&self.kind.resource(), &ObjectId::cluster(name));
        self.wait(11)
    }

    pub fn patch_node(&mut self, name: &str, patch: Value) -> &mut Self {
        self.sim.patch(&nodes(), &ObjectId::cluster(name), &patch);
        self.settle()
    }

    pub fn annotate(&mut self, node: &str, suffix: &str, value: Option<&str>) -> &mut Self {
        self.patch_node(node, json!({"metadata": {"annotations": {self.kind.key(suffix): value}}}))
    }

    pub fn settle(&mut self) -> &mut Self {
        self.wait(2)
    }

    pub fn wait(&mut self, seconds: u64) -> &mut Self {
        self.sim.advance(Duration::from_secs(seconds));
        self.peak = self.peak.max(self.at_work().len());
        self
    }

    pub fn at_work(&self) -> Vec<String> {
        let pods = self.pods();
        let busy = |node: &&Value| {
            node["spec"]["unschedulable"] == true || pods.iter().any(|pod| pod["spec"]["nodeName"] == name(node))
        };
        self.sim.list(&nodes()).iter().filter(busy).map(|node| name(node).into()).collect()
    }

    /// The package pods that are bound and have not ended.
    pub fn pods(&self) -> Vec<Value> {
        let live = |pod: &Value| {
            pod["spec"]["nodeName"].is_string() && pod["status"]["phase"] != "Failed" && purpose(pod).is_some()
        };
        self.sim.list(&pods()).into_iter().filter(live).collect()
    }

    pub fn running(&self) -> Vec<String> {
        let mut labels: Vec<_> = self.pods().iter().map(label).collect();
        labels.sort();
        labels
    }

    pub fn pod(&self, wanted: &str) -> Value {
        self.pods()
            .into_iter()
            .find(|pod| label(pod) == wanted)
            .unwrap_or_else(|| panic!("no {wanted} in {:?}", self.running()))
    }

    /// Gives every init container but the last exit code 0, and the last this status.
    pub fn report(&mut self, pod: &Value, phase: &str, last: Value) {
        let containers = pod["spec"]["initContainers"].as_array().unwrap();
        let statuses = containers.iter().enumerate().map(|(index, container)| {
            let mut status =
                json!({"name": container["name"], "restartCount": 0, "state": {"terminated": {"exitCode": 0}}});
            if index + 1 == containers.len() && !last.is_null() {
                status["state"] = Value::Null;
                json_patch::merge(&mut status, &last);
            }
            status
        });
        self.sim.patch(
            &pods(),
            &id(pod),
            &json!({"status": {"phase": phase, "initContainerStatuses": statuses.collect::<Value>()}}),
        );
    }

    pub fn succeed(&mut self, pod: &Value) {
        self.report(pod, "Running", Value::Null);
        self.ran.push(pod.clone());
    }

    pub fn finish(&mut self, wanted: &str) -> &mut Self {
        self.succeed(&self.pod(wanted));
        self.settle()
    }

    pub fn crash(&mut self, pod: &Value) {
        let ended = json!({"terminated": {"exitCode": 7, "message": "no space left"}});
        if pod["spec"]["restartPolicy"] == "Never" {
            return self.report(pod, "Failed", json!({"state": ended}));
        }
        let last =
            pod["status"]["initContainerStatuses"].as_array().and_then(|all| all.last()?["restartCount"].as_u64());
        let state = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        self.report(pod, "Pending", json!({"state": state, "lastState": ended, "restartCount": last.unwrap_or(0) + 1}));
    }

    pub fn fail(&mut self, wanted: &str) -> &mut Self {
        self.crash(&self.pod(wanted));
        self.settle()
    }

    /// Lets pods succeed, but for those whose label contains `except`, until no more start.
    pub fn run_except(&mut self, except: &str) -> &mut Self {
        for _ in 0..200 {
            let due: Vec<_> = self.pods().into_iter().filter(|pod| !label(pod).contains(except)).collect();
            if due.is_empty() {
                return self.wait(6);
            }
            due.iter().for_each(|pod| self.succeed(pod));
            self.settle();
        }
        panic!("pods keep coming: {:?}", self.running());
    }

    pub fn run(&mut self) -> &mut Self {
        self.run_except("\0")
    }

    /// Takes the stages that have succeeded on a node so far, as `<package>:<stage>`.
    pub fn history(&mut self, node: &str) -> Vec<String> {
        let own = self.ran.extract_if(.., |pod| pod["spec"]["nodeName"] == node);
        own.map(|pod| label(&pod)[node.len() + 1..].into()).collect()
    }

    pub fn node(&self, name: &str) -> Value {
        self.sim.get(&nodes(), &ObjectId::cluster(name)).unwrap()
    }

    pub fn annotation(&self, node: &str, suffix: &str) -> Option<String> {
        self.node(node)["metadata"]["annotations"][self.kind.key(suffix)].as_str().map(Into::into)
    }

    pub fn node_status(&self, node: &str) -> String {
        self.annotation(node, "status_r").unwrap_or_default()
    }

    pub fn is_cordoned(&self, node: &str) -> bool {
        self.node(node)["spec"]["unschedulable"] == true
    }

    /// `<package>|<version> <stage>/<state>` for each entry of `r`.
    pub fn entries(&self, node: &str) -> Vec<String> {
        let state: Value = serde_json::from_str(&self.annotation(node, "nodeState_r").unwrap_or("{}".into())).unwrap();
        state
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, one)| format!("{key} {}/{}", text(&one["stage"]), text(&one["state"])))
            .collect()
    }

    /// Null once it is gone.
    pub fn object(&self, name: &str) -> Value {
        self.sim.get(&self.kind.resource(), &ObjectId::cluster(name)).unwrap_or_default()
    }

    pub fn status(&self) -> String {
        text(&self.object("r")["status"]["status"]).into()
    }

    pub fn condition(&self, kind: &str) -> Value {
        condition(&self.object("r"), kind).clone()
    }

    pub fn batch_state(&self) -> Value {
        self.object("r")["status"]["compartmentStatuses"]["__default__"]["batchState"].clone()
    }

    pub fn config_map(&self, name: &str) -> Value {
        self.sim.get(&config_maps(), &ObjectId::namespaced("skyhook", name)).unwrap_or_default()
    }

    /// `<type> <reason> <kind>` of every Event.
    pub fn events(&self) -> Vec<String> {
        let all = self.sim.list(&ApiResource::erase::<Event>(&()));
        all.iter()
            .map(|one| {
                format!("{} {} {}", text(&one["type"]), text(&one["reason"]), text(&one["involvedObject"]["kind"]))
            })
            .collect()
    }

    /// The sum of a gauge's samples that have a label with this value.
    pub fn gauge(&self, name: &str, value: &str) -> Option<i64> {
        let gauges = self
            .sim
            .gauges()
            .into_iter()
            .filter(|one| one.name == name && one.labels.iter().any(|(_, own)| own == value));
        gauges.map(|one| one.value).reduce(|a, b| a + b)
    }

    /// A running pod in `default`, with `extra` merged in.
    pub fn workload(&mut self, name: &str, node: &str, extra: &str) {
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"},
                             "spec": {"nodeName": node, "containers": []}, "status": {"phase": "Running"}});
        json_patch::merge(&mut pod, &yaml(extra));
        self.sim.put(pod);
    }

    pub fn workloads(&self) -> Vec<String> {
        self.sim.list(&pods()).iter().filter(|pod| purpose(pod).is_none()).map(|pod| name(pod).into()).collect()
    }
}

pub const NONE: [&str; 0] = [];
pub const REBOOTING: &str = "packages: {aa: {interrupt: {type: reboot}}}";
