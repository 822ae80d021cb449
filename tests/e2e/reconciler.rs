//! A kube-rs reconciler, sharded.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context as _, Result, ensure};
use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{controller::Action, reflector::ObjectRef, watcher},
};
use serde_json::{Value, json};
use shoal_lab::{api, eventually};
use shoal_runtime::{Replica, Term};

use crate::widgets::{Member, Widgets, balanced};

const NAMESPACE: &str = "reconciler";

#[derive(Default)]
struct Seen {
    /// By object, the replica of each reconcile.
    runs: BTreeMap<String, Vec<&'static str>>,
    running: BTreeSet<String>,
    overlapped: bool,
    errors: usize,
    clients: Vec<(&'static str, Client)>,
}

struct Context {
    identity: &'static str,
    client: Client,
    seen: Arc<Mutex<Seen>>,
}

async fn reconcile(source: Arc<ConfigMap>, context: Arc<Context>) -> kube::Result<Action> {
    let name = source.name_any();
    let runs = {
        let mut seen = context.seen.lock().unwrap();
        // The one that panics never gets to say that it has ended.
        if name != "panics" && !seen.running.insert(name.clone()) {
            seen.overlapped = true;
        }
        seen.runs.entry(name.clone()).or_default().push(context.identity);
        seen.runs[&name].len()
    };
    assert_ne!(name, "panics", "as asked");
    let mut child = Secret { string_data: source.data.clone(), ..Secret::default() };
    child.metadata.owner_references = Some(source.controller_owner_ref(&()).into_iter().collect());
    let secrets = Api::<Secret>::namespaced(context.client.clone(), NAMESPACE);
    let target = if name == "fails" { "no_such_name" } else { &name };
    child.metadata.name = Some(target.into());
    let written = secrets.patch(target, &PatchParams::apply("test"), &Patch::Apply(child)).await;
    context.seen.lock().unwrap().running.remove(&name);
    written.map(|_| {
        if name == "repeats" && runs < 20 { Action::requeue(Duration::from_millis(10)) } else { Action::await_change() }
    })
}

fn error_policy(_: Arc<ConfigMap>, _: &kube::Error, context: Arc<Context>) -> Action {
    let mut seen = context.seen.lock().unwrap();
    seen.errors += 1;
    if seen.errors < 10 { Action::requeue(Duration::from_millis(10)) } else { Action::await_change() }
}

fn object(kind: &str, name: &str) -> Value {
    let metadata = json!({"name": name, "namespace": NAMESPACE, "labels": {"mirror": ""}});
    json!({"apiVersion": "v1", "kind": kind, "metadata": metadata})
}

async fn join(widgets: &Widgets, identity: &'static str, seen: &Arc<Mutex<Seen>>) -> Result<Member> {
    let seen = seen.clone();
    let run = move |replica: Replica| async move {
        let client = replica.client();
        let all = watcher::Config::default;
        let context = |term: &Term| {
            seen.lock().unwrap().clients.push((identity, term.client()));
            Arc::new(Context { identity, client: term.client(), seen: seen.clone() })
        };
        let of_its_name = |account: ServiceAccount| Some(ObjectRef::new(&account.name_any()).within(NAMESPACE));
        replica
            .controller(Api::<ConfigMap>::namespaced(client.clone(), NAMESPACE), all().labels("mirror"))
            .owns(Api::<Secret>::namespaced(client.clone(), NAMESPACE), all())
            .watches(Api::namespaced(client, NAMESPACE), all(), of_its_name)
            .run(reconcile, error_policy, context)
            .await
    };
    widgets.join_with(identity, |_| {}, run).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kube_reconciler_keeps_its_habits_and_is_fenced() -> Result<()> {
    let widgets = Widgets::new(NAMESPACE).await?;
    let api = &widgets.api;
    let seen = Arc::new(Mutex::new(Seen::default()));
    let mut members = vec![join(&widgets, "a", &seen).await?, join(&widgets, "b", &seen).await?];
    balanced(&members).await?;
    let until = async |what: &str, check: &dyn Fn(&Seen) -> bool| {
        eventually(what, async || check(&seen.lock().unwrap()).then_some(()).context("not yet")).await
    };
    let mirrored = async |value: &str, encoded: &str| {
        for name in (0..20).map(|index| format!("c{index}")) {
            let mut source = object("ConfigMap", &name);
            source["data"] = json!({"key": value});
            api.apply(&source).await?;
        }
        for name in (0..20).map(|index| format!("c{index}")) {
            api.until(&api::path(&object("Secret", &name)), "a child", |one| one["data"]["key"] == encoded).await?;
        }
        anyhow::Ok(())
    };
    api.create_all(["panics", "fails", "repeats"].map(|name| object("ConfigMap", name))).await?;
    mirrored("a", "YQ==").await?;
    until("requeues", &|seen| {
        seen.runs["repeats"].len() >= 20 && seen.errors >= 10 && seen.runs.contains_key("panics")
    })
    .await?;
    let owners: BTreeSet<BTreeSet<_>> =
        seen.lock().unwrap().runs.values().map(|runs| runs.iter().copied().collect()).collect();
    assert_eq!(owners, [["a"].into(), ["b"].into()].into(), "each object has one owner, and each replica has objects");

    let child = api::path(&object("Secret", "c0"));
    api.delete(&child).await?;
    let child = api.until(&child, "the child to be made again", |_| true).await?;
    assert!(child["metadata"]["labels"].is_null(), "children are not labelled");
    let before = seen.lock().unwrap().runs["c1"].len();
    api.create(&object("ServiceAccount", "c1")).await?;
    until("a watched object to wake it", &|seen| seen.runs["c1"].len() > before).await?;

    let twice = members[0].replica.controller(Api::<ConfigMap>::all(api.client.clone()), watcher::Config::default());
    let twice = twice.run(reconcile, error_policy, |_| unreachable!("it must not start")).await;
    assert!(twice.unwrap_err().to_string().contains("test-configmaps is running already"));

    members.remove(0).leave().await?;
    mirrored("b", "Yg==").await?;
    assert!(!seen.lock().unwrap().overlapped);
    let refuses_writes = async |identity: &str| {
        let client = seen.lock().unwrap().clients.iter().rfind(|(own, _)| *own == identity).unwrap().1.clone();
        let written = Api::<Secret>::namespaced(client, NAMESPACE)
            .patch("c0", &PatchParams::default(), &Patch::Merge(json!({})))
            .await;
        ensure!(written.is_err_and(|error| shoal_runtime::describe(&error).contains("permit has lapsed")));
        Ok(())
    };
    refuses_writes("a").await?;
    assert!(refuses_writes("b").await.is_err());
    members[0].proxy.set(|faults| faults.errors = 1.0);
    eventually("the permit to lapse", async || refuses_writes("b").await).await
}
