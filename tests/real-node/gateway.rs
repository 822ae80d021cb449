//! The Gateway that the proxy serves, and its routes.

use anyhow::Result;
use serde_json::{Value, json};
use shoal_lab::{Lab, api};

use crate::traffic::backend;

pub const GATEWAYS: &str = "gateway.networking.k8s.io/v1";

/// An object in `default`.
pub fn object(version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": "default"}, "spec": spec})
}

/// Each backend is a Service and its weight.
pub fn route(name: &str, hosts: &[&str], backends: &[(&str, u32)]) -> Value {
    let backends: Value =
        backends.iter().map(|(name, weight)| json!({"name": name, "port": 80, "weight": weight})).collect();
    object(
        GATEWAYS,
        "TLSRoute",
        name,
        json!({"parentRefs": [{"name": "gate"}], "hostnames": hosts, "rules": [{"backendRefs": backends}]}),
    )
}

/// Minimal CRDs, a class, the Gateway `gate`, and the backends `a` and `b`.
pub async fn prepare(lab: &Lab) -> Result<()> {
    let kinds = ["GatewayClass", "Gateway", "TLSRoute", "ReferenceGrant"];
    lab.api.apply_all(&kinds.map(|kind| api::open_crd(GATEWAYS, kind, kind != "GatewayClass"))).await?;

    let class = json!({
        "apiVersion": GATEWAYS,
        "kind": "GatewayClass",
        "metadata": {"name": "shoal"},
        "spec": {"controllerName": "shoal.dev/routes"},
    });
    let listener = json!({"name": "tls", "port": 443, "protocol": "TLS", "tls": {"mode": "Passthrough"}});
    let gate = object(GATEWAYS, "Gateway", "gate", json!({"gatewayClassName": "shoal", "listeners": [listener]}));
    lab.api.apply_all(&[class, gate]).await?;

    backend(lab, "a").await?;
    backend(lab, "b").await
}
