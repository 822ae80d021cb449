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
use shoal_runtime::{Config, Input, Lookup, ObjectId, Replica, View, World};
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

/// What the controller keeps of a widget of its own shard.
#[derive(PartialEq)]
struct Widget {
    data: Data,
    seen: Option<String>,
}

impl From<Stored> for Widget {
    fn from(stored: Stored) -> Self {
        Self { data: stored.data, seen: stored.metadata.annotations.unwrap_or_default().remove("seen") }
    }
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
    pub replica: Replica,
    pub proxy: Proxy,
    task: JoinHandle<Result<(), shoal_runtime::Error>>,
}

impl Member {
    pub fn metrics(&self) -> Metrics {
        Metrics(self.replica.metrics().render())
    }

    pub fn has_ended(&self) -> bool {
        self.task.is_finished()
    }

    pub async fn leave(self) -> Result<()> {
        self.replica.leave();
        Ok(self.task.await??)
    }
}

impl Widgets {
    pub async fn new(namespace: &'static str) -> Result<Self> {
        Self::of_kind(namespace, ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Widget"))).await
    }

    /// Widgets that are stored as another kind with a `data` field.
    pub async fn of_kind(namespace: &'static str, resource: ApiResource) -> Result<Self> {
        let api = cluster().await?.api().await?;
        api.namespace(namespace).await?;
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
        let namespace = self.namespace;
        let own = Input::<Stored>::labelled_as(self.resource.clone()).namespace(namespace).optional();
        let own = world.input(own.project(Widget::from));
        let everyones = Input::broadcast_as(self.resource.clone()).namespace(namespace);
        let everyones = self.with_dependencies.then(|| world.input(everyones.project(|stored: Stored| stored.data)));

        let hook = self.hook.clone();
        let probes = self.probes.clone();
        world.plan(move |view, plan| {
            hook(view);
            let probe = match view.get(&own, &ObjectId::namespaced(namespace, "probe")) {
                Lookup::Found(_) => "found",
                Lookup::Absent => "absent",
                Lookup::Elsewhere => "elsewhere",
                Lookup::Undecodable => "undecodable",
            };
            probes.lock().unwrap().insert(view.shard().0, probe);

            let original = |name: &str| view.get(everyones.as_ref()?, &ObjectId::namespaced(namespace, name)).found();
            for widget in view.iter(&own) {
                let value = match widget.data.copies.as_deref().and_then(original) {
                    Some(original) => &original.value().value,
                    None => &widget.data.value,
                };
                if widget.seen.as_ref() != Some(value) {
                    plan.push(widget.patch(json!({"metadata": {"annotations": {"seen": value}}})));
                }
            }
        });
        world
    }

    /// A replica with 8 shards, behind a proxy.
    pub async fn join(&self, identity: &str, adjust: impl FnOnce(&mut Config)) -> Result<Member> {
        let world = self.world();
        self.join_with(identity, adjust, |replica| async move { replica.run(world).await }).await
    }

    pub async fn join_with<F>(
        &self,
        identity: &str,
        adjust: impl FnOnce(&mut Config),
        run: impl FnOnce(Replica) -> F,
    ) -> Result<Member>
    where
        F: Future<Output = Result<(), shoal_runtime::Error>> + Send + 'static,
    {
        let cluster = cluster().await?;
        let proxy = Proxy::start(cluster.config(&cluster.server.url, User::Admin).await?, 0).await?;
        let mut config = Config::default();
        config.namespace = Some(self.namespace.into());
        config.identity = identity.into();
        config.shards = 8.try_into()?;
        config.lease_duration = Duration::from_secs(4);
        adjust(&mut config);
        let replica = Replica::new(kube::Config::new(proxy.url.parse()?), "test", config)?;
        Ok(Member { task: tokio::spawn(run(replica.clone())), replica, proxy })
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

pub async fn until(what: &str, check: impl Fn() -> bool) -> Result<()> {
    eventually(what, async || {
        ensure!(check(), "it is not so");
        Ok(())
    })
    .await
}

/// Waits until the members share the 8 shards evenly, and returns each one's.
pub async fn balanced(members: &[Member]) -> Result<Vec<BTreeSet<u16>>> {
    eventually("the shards to be balanced", async || {
        let held: Vec<_> = members.iter().map(|member| member.metrics().working()).collect();
        let fair_share = 8 / held.len()..=8_usize.div_ceil(held.len());
        let is_even = held.iter().all(|own| fair_share.contains(&own.len()));
        let distinct: BTreeSet<_> = held.iter().flatten().collect();
        let each_has_one_owner = distinct.len() == 8 && held.iter().flatten().count() == 8;
        ensure!(is_even && each_has_one_owner, "{held:?}");
        Ok(held)
    })
    .await
}
