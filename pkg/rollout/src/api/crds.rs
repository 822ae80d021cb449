//! The CustomResourceDefinitions. The schemas are in `schema/`; this adds what differs by kind.

use kube::api::ApiResource;
use serde_json::{Value, json};

use super::{
    own::{ledger, limit, report},
    peer::kind::Kind,
};

/// The CRD of every kind that the rollout controller uses.
pub fn crds() -> Vec<Value> {
    let peers = Kind::ALL.into_iter().rev().flat_map(|kind| [rollout(kind), policy(kind)]);
    peers.chain([limit(), ledger(), report()]).collect()
}

/// One of the schemas in `schema/`, with each `include: NAME` filled in from `common.yaml`.
fn schema(yaml: &str) -> Value {
    fn fill(value: &mut Value, common: &Value) {
        if let Some(Value::String(name)) = value.as_object_mut().and_then(|fields| fields.remove("include")) {
            let own = std::mem::replace(value, common[name].clone());
            json_patch::merge(value, &own);
        }
        match value {
            Value::Object(fields) => fields.values_mut().for_each(|field| fill(field, common)),
            Value::Array(items) => items.iter_mut().for_each(|item| fill(item, common)),
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
        }
    }
    let parse = |yaml| serde_saphyr::from_str::<Value>(yaml).expect("a built-in schema is valid YAML");
    let mut schema = parse(yaml);
    fill(&mut schema, &parse(include_str!("schema/common.yaml")));
    schema
}

fn crd(resource: &ApiResource, scope: &str, schema: Value, columns: &[(&str, &str, &str)]) -> Value {
    let columns = columns.iter().map(|(name, kind, path)| json!({"name": name, "type": kind, "jsonPath": path}));
    let mut version = json!({"name": resource.version, "served": true, "storage": true});
    if !schema["properties"]["status"].is_null() {
        version["subresources"] = json!({"status": {}});
    }
    version["additionalPrinterColumns"] = columns.collect();
    version["schema"] = json!({"openAPIV3Schema": schema});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", resource.plural, resource.group)},
        "spec": {
            "group": resource.group,
            "scope": scope,
            "names": {
                "kind": resource.kind,
                "listKind": format!("{}List", resource.kind),
                "plural": resource.plural,
                "singular": resource.kind.to_lowercase(),
            },
            "conversion": {"strategy": "None"},
            "versions": [version],
        },
    })
}

const AGE: (&str, &str, &str) = ("Age", "date", ".metadata.creationTimestamp");

fn rollout(kind: Kind) -> Value {
    let mut root = schema(include_str!("schema/rollout.yaml"));
    if kind.dialect().strict_images {
        let package = &mut root["properties"]["spec"]["properties"]["packages"]["additionalProperties"]["properties"];
        json_patch::merge(package, &schema(include_str!("schema/strict-images.yaml")));
    }
    let columns = [
        ("Status", "string", ".status.status"),
        ("Priority", "integer", ".spec.priority"),
        AGE,
        ("Nodes In-Progress", "integer", ".status.nodesInProgress"),
        ("Complete Nodes", "string", ".status.completeNodes"),
        ("Packages", "string", ".status.packageList"),
        ("Policy", "string", ".spec.deploymentPolicy"),
    ];
    crd(&kind.resource(), "Cluster", root, &columns)
}

fn policy(kind: Kind) -> Value {
    crd(&kind.policy_resource(), "Cluster", schema(include_str!("schema/policy.yaml")), &[AGE])
}

fn limit() -> Value {
    let columns = [
        ("Max", "integer", ".spec.maxNodes"),
        ("Per", "string", ".spec.topologyKey"),
        ("Disrupted", "integer", ".status.disrupted"),
        AGE,
    ];
    crd(&limit::resource(), "Cluster", schema(include_str!("schema/limit.yaml")), &columns)
}

/// Only shoal writes these, so their fields are left open and can grow without a CRD upgrade.
fn internal(description: &str) -> Value {
    let spec =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-map-type": "atomic"});
    json!({"type": "object", "description": description, "properties": {"spec": spec}})
}

fn ledger() -> Value {
    let schema = internal("The ledger of one NodeWright or Skyhook: its tickets and batches. Written by shoal.");
    crd(&ledger::resource(), "Namespaced", schema, &[("Tickets Issued", "integer", ".spec.lastTicket"), AGE])
}

fn report() -> Value {
    let schema = internal("What one shard knows of its nodes, for one NodeWright or Skyhook. Written by shoal.");
    let columns = [("Nodes", "integer", ".spec.nodes"), ("Generation", "integer", ".spec.basis.generation"), AGE];
    crd(&report::resource(), "Namespaced", schema, &columns)
}
