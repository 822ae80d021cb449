//! KEDA's ScaledObject.

use serde_json::{Value, json};
use shoal_runtime::kube::api::{ApiResource, GroupVersionKind};

use crate::{Canary, PRIMARY, Scaler, ScalerReconciler};

const PAUSED_REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";
/// KEDA sets it to each object's own name.
const NAME_LABEL: &str = "scaledobject.keda.sh/name";

pub(crate) struct ScaledObject;

impl ScalerReconciler for ScaledObject {
    fn resource(&self) -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk("keda.sh", "v1alpha1", "ScaledObject"))
    }

    fn make_primary(&self, canary: &Canary, copy: &mut Scaler) {
        // Nothing would ever resume a primary that was born paused.
        copy.annotations.retain(|key, _| !key.starts_with("autoscaling.keda.sh/paused"));
        copy.labels.remove(NAME_LABEL);
        canary.override_replicas(&mut copy.spec, "minReplicaCount", "maxReplicaCount");
        match copy.spec.pointer_mut("/advanced/horizontalPodAutoscalerConfig/name") {
            Some(Value::String(name)) if !name.is_empty() => name.push_str(PRIMARY),
            Some(_) | None => {}
        }
        for trigger in copy.spec.get_mut("triggers").and_then(Value::as_array_mut).into_iter().flatten() {
            let query = match canary.queries() {
                Some(queries) => trigger["name"].as_str().and_then(|name| queries.get(name)).cloned(),
                None => trigger["metadata"]["query"].as_str().map(|query| retarget(query, canary.target())),
            };
            let metadata = trigger.get_mut("metadata").and_then(Value::as_object_mut);
            metadata.zip(query).map(|(metadata, query)| metadata.insert("query".into(), query.into()));
        }
    }

    fn pause(&self, scaler: &Scaler) -> Option<Value> {
        let paused = scaler.annotations.get(PAUSED_REPLICAS).is_some_and(|replicas| replicas == "0");
        (!paused).then(|| json!({"metadata": {"annotations": {PAUSED_REPLICAS: "0"}}}))
    }

    fn resume(&self, scaler: &Scaler) -> Option<Value> {
        scaler
            .annotations
            .contains_key(PAUSED_REPLICAS)
            .then(|| json!({"metadata": {"annotations": {PAUSED_REPLICAS: null}}}))
    }
}

/// Both `<target>` and `<target>-canary` become `<target>-primary`.
fn retarget(query: &str, target: &str) -> String {
    let mut pieces = query.split(target);
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |done, piece| [&done, target, PRIMARY, piece.strip_prefix("-canary").unwrap_or(piece)].concat())
}
