//! Which pods a PodDisruptionBudget would never let go.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;
use shoal_runtime::ObjectId;

use crate::lookup::json::{id_of, items, name_of, namespace_of};

/// The pods that no eviction may take, each with the name of its PodDisruptionBudget.
pub(super) type ProtectedPods = BTreeMap<ObjectId, String>;

/// A PodDisruptionBudget that allows no eviction even when all its pods are healthy.
struct TightBudget<'a> {
    name: &'a str,
    selector: Selector,
    lets_unready_pods_go: bool,
}

impl<'a> TightBudget<'a> {
    fn of(object: &'a Value) -> Option<Self> {
        if object["kind"] != "PodDisruptionBudget" || !has_no_slack(&object["status"]) {
            return None;
        }
        // A budget with no selector covers no pod, whereas an empty one covers all.
        let selector = LabelSelector::deserialize(&object["spec"]["selector"]).ok()?;
        Some(Self {
            name: name_of(object),
            selector: selector.try_into().ok()?,
            lets_unready_pods_go: object["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow",
        })
    }

    fn protects(&self, pod: &Value, labels: &BTreeMap<String, String>) -> bool {
        let is_exempt = self.lets_unready_pods_go && !is_ready(pod);
        self.selector.matches(labels) && !is_exempt
    }
}

fn has_no_slack(status: &Value) -> bool {
    let most_healthy = status["expectedPods"].as_i64().max(status["currentHealthy"].as_i64());
    status["disruptionsAllowed"] == 0 && status["desiredHealthy"].as_i64() >= most_healthy
}

fn is_ready(pod: &Value) -> bool {
    let conditions = items(&pod["status"]["conditions"]);
    conditions.iter().any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

pub(super) fn protected_pods(objects: &[Value]) -> ProtectedPods {
    let mut budgets_by_namespace = BTreeMap::<_, Vec<_>>::new();
    for object in objects {
        if let Some(budget) = TightBudget::of(object) {
            budgets_by_namespace.entry(namespace_of(object)).or_default().push(budget);
        }
    }

    let mut protected = BTreeMap::new();
    for pod in objects.iter().filter(|object| object["kind"] == "Pod" && object["status"]["phase"] == "Running") {
        let Some(budgets) = budgets_by_namespace.get(namespace_of(pod)) else { continue };
        let labels = BTreeMap::deserialize(&pod["metadata"]["labels"]).unwrap_or_default();
        if let Some(budget) = budgets.iter().find(|budget| budget.protects(pod, &labels)) {
            protected.insert(id_of(pod), budget.name.to_owned());
        }
    }
    protected
}
