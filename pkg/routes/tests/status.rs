//! Statuses and Events, with no cluster.

use serde_json::{Value, json};
use shoal_routes::{Settings, world};
use shoal_runtime::{
    ObjectId, Sim,
    kube::api::{ApiResource, GroupVersionKind},
};

fn resource(kind: &str) -> ApiResource {
    let group = match kind {
        "Ingress" => "networking.k8s.io",
        "Service" | "Namespace" | "Event" => "",
        _ => "gateway.networking.k8s.io",
    };
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind))
}

fn id(key: &str) -> ObjectId {
    key.split_once('/').map_or(ObjectId::cluster(key), |(namespace, name)| ObjectId::namespaced(namespace, name))
}

fn object(kind: &str, key: &str, rest: &str) -> Value {
    let mut object: Value = serde_saphyr::from_str(rest).unwrap();
    object["apiVersion"] = json!(resource(kind).api_version);
    object["kind"] = json!(kind);
    object["metadata"]["name"] = json!(id(key).name());
    object["metadata"]["namespace"] = json!(id(key).namespace());
    object
}

fn status(sim: &Sim, kind: &str, key: &str) -> Value {
    sim.get(&resource(kind), &id(key)).unwrap()["status"].take()
}

fn reasons(holder: &Value) -> String {
    let conditions = holder["conditions"].as_array().unwrap();
    let reasons: Vec<_> = conditions.iter().map(|condition| condition["reason"].as_str().unwrap()).collect();
    reasons.join(" ")
}

fn sim() -> Sim {
    let mut settings = Settings::default();
    settings.publish_service = Some(id("edge/proxy"));
    let listeners = "spec:
      gatewayClassName: ours
      listeners:
        - {name: same, port: 443, protocol: TLS, tls: {mode: Passthrough}, hostname: '*.a.test'}
        - name: picked
          port: 444
          protocol: TLS
          tls: {mode: Passthrough}
          allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {x: z}}}}
        - {name: ending, port: 445, protocol: TLS, tls: {mode: Terminate}}
        - {name: plain, port: 80, protocol: HTTP, allowedRoutes: {kinds: [{kind: HTTPRoute}]}}";
    [
        object("GatewayClass", "ours", "spec: {controllerName: shoal.dev/routes}"),
        object("GatewayClass", "theirs", "spec: {controllerName: example.com/other}"),
        object("Gateway", "edge/gate", listeners),
        object("Gateway", "edge/foreign", "spec: {gatewayClassName: theirs}"),
        object("Namespace", "shop", "{}"),
        object(
            "Service",
            "edge/proxy",
            "{spec: {ports: [{port: 443}]}, status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}}",
        ),
        object("Service", "shop/web", "spec: {ports: [{port: 80}]}"),
    ]
    .into_iter()
    .fold(Sim::sharded(world(settings), 4.try_into().unwrap()), Sim::with)
}

#[test]
fn a_route_is_told_why_it_is_not_attached_or_has_no_backend() {
    let mut sim = sim();
    let good = "{name: proxy, port: 443}";
    for (key, parent, host, backend, expected) in [
        ("edge/a", "sectionName: same", "x.y.a.test", good, "Accepted ResolvedRefs"),
        ("edge/b", "port: 443", "'*.test'", good, "Accepted ResolvedRefs"),
        ("edge/c", "sectionName: none", "x.a.test", good, "NoMatchingParent ResolvedRefs"),
        ("edge/d", "sectionName: ending", "x.a.test", good, "NotAllowedByListeners ResolvedRefs"),
        ("edge/e", "port: 443", "a.test", good, "NoMatchingListenerHostname ResolvedRefs"),
        ("edge/f", "port: 443", "'x;y.a.test'", "{name: proxy, port: 1}", "NoMatchingListenerHostname BackendNotFound"),
        ("edge/g", "port: 443", "g.a.test", "{name: proxy, kind: Bucket}", "Accepted InvalidKind"),
        (
            "shop/h",
            "namespace: edge",
            "h.a.test",
            "{name: proxy, namespace: edge, port: 443}",
            "NotAllowedByListeners RefNotPermitted",
        ),
    ] {
        let spec = format!(
            "spec: {{parentRefs: [{{name: gate, {parent}}}], hostnames: [{host}], rules: [{{backendRefs: [{backend}]}}]}}"
        );
        sim.update(object("TLSRoute", key, &spec));
        assert_eq!(reasons(&status(&sim, "TLSRoute", key)["parents"][0]), expected, "{key}");
    }
    sim.update(object("Namespace", "shop", "metadata: {labels: {x: z}}"));
    let grant = "spec:
      from: [{group: gateway.networking.k8s.io, kind: TLSRoute, namespace: shop}]
      to: [{group: '', kind: Service}]";
    sim.update(object("ReferenceGrant", "edge/g", grant));
    assert_eq!(reasons(&status(&sim, "TLSRoute", "shop/h")["parents"][0]), "Accepted ResolvedRefs");
    sim.delete(&resource("ReferenceGrant"), &id("edge/g"));
    sim.settle();
    assert_eq!(reasons(&status(&sim, "TLSRoute", "shop/h")["parents"][0]), "Accepted RefNotPermitted");

    let gateway = status(&sim, "Gateway", "edge/gate");
    assert_eq!(reasons(&gateway), "ListenersNotValid Programmed");
    assert_eq!(gateway["addresses"][0]["value"], "192.0.2.1");
    let listeners = gateway["listeners"]
        .as_array()
        .unwrap()
        .iter()
        .map(|listener| format!("{} {}", listener["attachedRoutes"], reasons(listener)));
    let expected = [
        "3 Accepted Programmed ResolvedRefs",
        "1 Accepted Programmed ResolvedRefs",
        "0 UnsupportedValue Invalid ResolvedRefs",
        "0 UnsupportedProtocol Invalid InvalidRouteKinds",
    ];
    assert_eq!(listeners.collect::<Vec<_>>(), expected);
    assert_eq!(reasons(&status(&sim, "GatewayClass", "ours")), "Accepted");
    assert_eq!(
        [status(&sim, "GatewayClass", "theirs"), status(&sim, "Gateway", "edge/foreign")],
        [Value::Null, Value::Null]
    );
}

#[test]
fn other_controllers_entries_stay_and_times_change_only_on_a_flip() {
    let mut sim = sim();
    let route = "
        spec: {parentRefs: [{name: foreign}, {name: gate}], hostnames: [x.a.test]}
        status: {parents: [{controllerName: example.com/other}]}";
    sim.update(object("TLSRoute", "edge/a", route));
    let first = status(&sim, "TLSRoute", "edge/a");
    assert!(sim.advance(std::time::Duration::from_secs(3600)).writes().is_empty());
    sim.update(object("TLSRoute", "edge/younger", route));
    assert_eq!(sim.list(&resource("Event"))[0]["involvedObject"]["name"], "younger");
    sim.update(object("TLSRoute", "edge/a", "spec: {hostnames: [b.test]}"));
    let second = status(&sim, "TLSRoute", "edge/a");
    let before = &first["parents"][1]["conditions"];
    let after = &second["parents"][1]["conditions"];
    assert_ne!(before[0]["lastTransitionTime"], after[0]["lastTransitionTime"]);
    assert_eq!(before[1]["lastTransitionTime"], after[1]["lastTransitionTime"]);
    assert_eq!(after[1]["observedGeneration"], 2);

    sim.update(object("TLSRoute", "edge/a", "spec: {parentRefs: [{name: foreign}]}"));
    assert_eq!(status(&sim, "TLSRoute", "edge/a")["parents"], json!([{"controllerName": "example.com/other"}]));
}

#[test]
fn the_oldest_ingress_owns_a_host_and_each_problem_is_told_once() {
    let mut sim = sim();
    let rule = |host: &str, path: &str, service: &str| {
        let backend = json!({"service": {"name": service, "port": {"number": 80}}});
        json!({"host": host, "http": {"paths": [{"path": path, "pathType": "Prefix", "backend": backend}]}}).to_string()
    };
    for (key, more, rules) in [
        ("shop/z-first", "", vec![rule("a.test", "/", "web")]),
        ("shop/loser", "", vec![rule("a.test", "/b", "web")]),
        (
            "shop/mixed",
            "tls: [{secretName: none}],",
            vec![rule("a.test", "/", "web"), rule("b.test", "/../x", "web"), rule("c.test", "/", "none")],
        ),
    ] {
        sim.advance(std::time::Duration::from_secs(2));
        sim.update(object(
            "Ingress",
            key,
            &format!("spec: {{ingressClassName: shoal, {more} rules: [{}]}}", rules.join(", ")),
        ));
    }
    sim.update(object("Ingress", "shop/z-first", "metadata: {annotations: {nginx.org/rewrites: a, team: b}}"));
    sim.advance(std::time::Duration::from_secs(3600));
    let events = sim.list(&resource("Event"));
    let mut told: Vec<_> = events
        .iter()
        .map(|event| format!("{} {}", event["involvedObject"]["name"], event["reason"]).replace('"', ""))
        .collect();
    told.sort();
    let expected = [
        "loser HostConflict",
        "loser Rejected",
        "mixed BackendNotFound",
        "mixed HostConflict",
        "mixed InvalidPath",
        "mixed InvalidSecret",
        "mixed InvalidSecret",
        "mixed InvalidSecret",
        "z-first UnsupportedAnnotation",
    ];
    assert_eq!(told, expected);

    let address = |sim: &Sim, key| status(sim, "Ingress", key)["loadBalancer"]["ingress"][0]["ip"].clone();
    assert_eq!([address(&sim, "shop/mixed"), address(&sim, "shop/loser")], [json!("192.0.2.1"), Value::Null]);
    sim.delete(&resource("Ingress"), &id("shop/z-first"));
    sim.settle();
    assert_eq!(address(&sim, "shop/loser"), "192.0.2.1");
    sim.update(object("Ingress", "shop/loser", "spec: {ingressClassName: other}"));
    assert_eq!(address(&sim, "shop/loser"), Value::Null);
}
