//! Drains a node at once, unless something on it would make the drain wait.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;
use kube::api::ApiResource;
use serde::Deserialize;
use serde_json::Value;
use shoal_runtime::{ObjectId, Sim};

use super::admitting::AdmittingRollout;
use crate::{
    inspect::rehearsal::protection::ProtectedPods,
    lookup::json::id_of,
    rules::{
        eviction::{DrainRules, Evictions, Verdict, is_awaited},
        resident::Resident,
    },
    settings::Settings,
};

pub(super) struct Drains {
    pods_by_node: BTreeMap<String, Vec<ObjectId>>,
    /// A PodDisruptionBudget would never let these go.
    protected: BTreeSet<ObjectId>,
}

impl Drains {
    pub fn new(objects: &[Value], protected: &ProtectedPods) -> Self {
        let mut pods_by_node = BTreeMap::<_, Vec<_>>::new();
        for pod in objects.iter().filter(|object| object["kind"] == "Pod") {
            if let Some(node) = pod["spec"]["nodeName"].as_str() {
                pods_by_node.entry(node.to_owned()).or_default().push(id_of(pod));
            }
        }
        Self { pods_by_node, protected: protected.keys().cloned().collect() }
    }

    /// Returns the pods that it has evicted. With `None` it has touched none.
    pub fn carry_out(
        &self,
        sim: &mut Sim,
        settings: &Settings,
        rollout: &AdmittingRollout<'_>,
        node: &str,
    ) -> Option<Vec<ObjectId>> {
        let resource = ApiResource::erase::<Pod>(&());
        let rules = DrainRules {
            config: &rollout.spec.drain_config,
            dialect: rollout.kind.dialect(),
            namespace: &settings.namespace,
            began: sim.now(),
            evictions: Evictions::NotBegun,
        };

        let mut evicted = Vec::new();
        for id in self.pods_by_node.get(node).into_iter().flatten() {
            let Some(pod) = sim.get(&resource, id) else { continue };
            let pod = Resident::deserialize(pod).ok()?;
            if pod.has_ended() {
                continue;
            }
            if is_awaited(&pod, &rollout.spec.pod_non_interrupt_labels) {
                return None;
            }
            match rules.judge(&pod) {
                Verdict::Stays => {}
                Verdict::Evict if !self.protected.contains(id) => evicted.push(id.clone()),
                Verdict::Evict | Verdict::Leaving | Verdict::Blocks(_) => return None,
            }
        }
        for id in &evicted {
            sim.delete(&resource, id);
        }
        Some(evicted)
    }
}
