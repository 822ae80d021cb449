//! A toy controller on the runtime's public API, and replicas of it inside the test process.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Result, ensure};
use kube::api::{ApiResource, GroupVersionKind, ObjectMeta};
use serde::Deserialize;
use serde_json::{Value, json};
use shoal_lab::{
    api::{self, Api},
    cluster::{Cluster, User},
    eventually,
    proxy::Proxy,
    replica::Metrics,
};
use shoal_runtime::{Config, Input, Lookup, ObjectId, Shards, View, World};
use tokio::{sync::OnceCell, task::JoinHandle};

pub const CRD: &str = "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}";

/// One for all of these tests; each has a namespace of its own.
pub async fn cluster() -> Result<&'static Cluster> {
    static CLUSTER: OnceCell<Cluster> = OnceCell::const_new();
    let start = async || {
        let cluster = Cluster::start().await?;
        cluster.api().await?.apply_yaml(CRD).await?;
        Ok(cluster)
    };
    CLUSTER.get_or_try_init(start).await
}

#[derive(Deserialize)]
struct Stored {
    metadata: ObjectMeta,
    data: Data,
}

#[derive(Clone, Deserialize, PartialEq)]
struct Data {
    value: String,
    /// Copy this widget's value instead.
    copies: Option<String>,
}

type Hook = Arc<dyn Fn(&View<'_>) + Send + Sync>;

/// The controller copies each widget's value into its `seen` annotation.
pub struct Widgets {
    pub api: Api,
    pub namespace: &'static str,
    pub resource: ApiResource,
    /// Runs at the start of every pass.
    pub hook: Hook,
    /// What each shard's last pass found of the widget named `probe`.
    pub probes: Arc<Mutex<BTreeMap<u16, &'static str>>>,
    pub with_dependencies: bool,
}

pub struct Member {
    pub shards: Shards,
    pub proxy: Proxy,
    task: JoinHandle<Result<(), shoal_runtime::Error>>,
}

impl Member {
    pub fn metrics(&self) -> Metrics {
        Metrics(self.shards.metrics().render())
    }

    pub async fn leave(self) -> Result<()> {
        self.shards.leave();
        Ok(self.task.await??)
    }
}

impl Widgets {
    pub async fn new(namespace: &'static str) -> Result<Self> {
        let api = cluster().await?.api().await?;
        api.namespace(namespace).await?;
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Widget"));
        Ok(Self { api, namespace, resource, hook: Arc::new(|_| {}), probes: Arc::default(), with_dependencies: false })
    }

    pub fn widget(&self, name: &str, value: impl Into<Value>) -> Value {
        let metadata = json!({"name": name, "namespace": self.namespace});
        json!({"apiVersion": self.resource.api_version, "kind": self.resource.kind, "metadata": metadata, "data": {"value": value.into()}})
    }

    pub async fn fill(&self, count: usize) -> Result<()> {
        self.api.create_all((0..count).map(|index| self.widget(&format!("w{index}"), "first"))).await
    }

    pub async fn all(&self) -> Result<Vec<Value>> {
        self.api.list(&api::collection(&self.widget("", ""))).await
    }

    fn world(&self) -> World {
        let mut world = World::new("widgets");
        let seen = |stored: Stored| (stored.data, stored.metadata.annotations.and_then(|mut all| all.remove("seen")));
        let own =
            world.input(Input::labelled_as(self.resource.clone()).namespace(self.namespace).optional().project(seen));
        let everyones =
            Input::broadcast_as(self.resource.clone()).namespace(self.namespace).project(|stored: Stored| stored.data);
        let everyones = self.with_dependencies.then(|| world.input(everyones));
        let (hook, probes, namespace) = (self.hook.clone(), self.probes.clone(), self.namespace);
        world.plan(move |view, plan| {
            hook(view);
            let probe = match view.get(&own, &ObjectId::namespaced(namespace, "probe")) {
                Lookup::Found(_) => "found",
                Lookup::Absent => "absent",
                Lookup::Elsewhere => "elsewhere",
                Lookup::Undecodable => "undecodable",
            };
            probes.lock().unwrap().insert(view.shard().0, probe);
            for widget in view.iter(&own) {
                let (data, seen) = widget.value();
                let source = everyones.as_ref().zip(data.copies.as_ref());
                let source =
                    source.and_then(|(all, name)| view.get(all, &ObjectId::namespaced(namespace, name)).found());
                let value = source.map_or(&data.value, |source| &source.value().value);
                if seen.as_ref() != Some(value) {
                    plan.push(widget.patch(json!({"metadata": {"annotations": {"seen": value}}})));
                }
            }
        });
        world
    }

    /// A replica with 8 shards, behind a proxy.
    pub async fn join(&self, identity: &str, adjust: impl FnOnce(&mut Config)) -> Result<Member> {
        let world = self.world();
        self.join_with(identity, adjust, |shards| async move { shards.run(world).await }).await
    }

    pub async fn join_with<F>(
        &self,
        identity: &str,
        adjust: impl FnOnce(&mut Config),
        run: impl FnOnce(Shards) -> F,
    ) -> Result<Member>
    where
        F: Future<Output = Result<(), shoal_runtime::Error>> + Send + 'static,
    {
        let cluster = cluster().await?;
        let proxy = Proxy::start(cluster.config(&cluster.server.url, User::Admin).await?, 0).await?;
        let mut config = Config::default();
        (config.namespace, config.identity) = (Some(self.namespace.into()), identity.into());
        (config.shards, config.lease_duration) = (8.try_into()?, Duration::from_secs(4));
        adjust(&mut config);
        let shards = Shards::new(kube::Config::new(proxy.url.parse()?), "test", config)?;
        Ok(Member { task: tokio::spawn(run(shards.clone())), shards, proxy })
    }

    pub async fn settled(&self) -> Result<()> {
        eventually("every widget to be seen", async || {
            let is_behind = |one: &&Value| {
                one["data"]["value"].is_string() && one["metadata"]["annotations"]["seen"] != one["data"]["value"]
            };
            let behind = self.all().await?.iter().filter(is_behind).count();
            ensure!(behind == 0, "{behind} are not");
            Ok(())
        })
        .await
    }

    /// How often shards have been claimed.
    pub async fn claims(&self) -> Result<i32> {
        let rings = shoal_runtime::rings(&self.api.client, self.namespace).await?;
        Ok(rings[0].shards.iter().map(|shard| shard.epoch).sum())
    }
}

pub async fn balanced(members: &[Member]) -> Result<Vec<BTreeSet<u16>>> {
    eventually("the shards to be balanced", async || {
        let held: Vec<_> = members.iter().map(|member| member.metrics().working()).collect();
        let even = held.iter().all(|own| (8 / held.len()..=8_usize.div_ceil(held.len())).contains(&own.len()));
        ensure!(
            even && held.iter().flatten().count() == 8 && held.iter().flatten().collect::<BTreeSet<_>>().len() == 8,
            "{held:?}"
        );
        Ok(held)
    })
    .await
}
