//! Shards a kube-rs reconciler.
//!
//! A world does the caching and labelling. Its passes write nothing: they hand each changed object
//! to the shard's `reconciler` as `news`, and kube's own scheduler does the rest.

mod news;
mod reconciler;
mod shared;
pub(crate) mod term;

use std::{any::TypeId, collections::BTreeMap, sync::Arc, time::Duration};

use futures::{TryFuture, channel::mpsc};
use kube::{
    Api, Resource,
    api::{ApiResource, ObjectMeta},
    core::ClusterResourceScope,
    runtime::{
        controller::{self, Action},
        reflector::ObjectRef,
        watcher,
    },
};
use parking_lot::Mutex;
use serde::{Deserialize, de::DeserializeOwned};

use self::{
    news::{Handed, News},
    reconciler::Reconciler,
    shared::Shared,
    term::Term,
};
use crate::{
    engine::replica::Replica,
    error::Error,
    object::{id::ObjectId, kind::Handle},
    ring::ShardId,
    world::{World, input::Input},
};

/// kube's `Controller`, sharded. [`Replica::controller`] makes one.
#[must_use]
pub struct Controller<K> {
    replica: Replica,
    world: World,
    objects: Handle<Shared<K>>,
    config: controller::Config,
}

/// All that is kept of a child.
#[derive(Deserialize)]
struct Child {
    metadata: ObjectMeta,
}

/// All that is kept of a watched object.
#[derive(PartialEq)]
struct Watched {
    /// As in kube, every new version is a change.
    version: Option<String>,
    /// The keys of the objects that it concerns.
    keys: Vec<String>,
}

/// The same objects that kube would watch.
fn select<T, K, P>(mut input: Input<K, P>, api: &Api<T>, config: watcher::Config) -> Input<K, P>
where
    T: Resource,
{
    if let Some(namespace) = api.namespace() {
        input = input.namespace(namespace);
    }
    if let Some(selector) = config.label_selector {
        input = input.labels(selector);
    }
    if let Some(selector) = config.field_selector {
        input = input.fields(selector);
    }
    input
}

fn key_of(namespace: Option<&str>, name: &str) -> String {
    ObjectId::namespaced(namespace.unwrap_or_default(), name).to_string()
}

impl Replica {
    /// In place of `Controller::new`. Its ring is `<operator>-<plural>`. Of `config`, only the
    /// selectors are used.
    pub fn controller<K>(&self, api: Api<K>, config: watcher::Config) -> Controller<K>
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Send + Sync + 'static,
    {
        let mut world = World::new(K::plural(&())).resync(Duration::MAX);
        let objects = world.input(select(Input::<K>::labelled(), &api, config).project(Shared::new).targeted());
        Controller { replica: self.clone(), world, objects, config: controller::Config::default() }
    }
}

impl<K> Controller<K>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Send + Sync + 'static,
    K::Scope: 'static,
{
    /// A change to a child reconciles its owner. Children follow their owner's shard, and are not
    /// written to. Of several owners of this kind, the controlling one counts, or else the first.
    pub fn owns<C: Resource<DynamicType = ()>>(mut self, api: Api<C>, config: watcher::Config) -> Self {
        let children = select(Input::filtered_as(ApiResource::erase::<C>(&())), &api, config).key(Self::owner_key);
        self.world.input(children.project(|child| child.metadata.resource_version).targeted());
        self
    }

    fn owner_key(child: &Child) -> Option<String> {
        let owners = child.metadata.owner_references.iter().flatten();
        let of_this_kind =
            owners.filter(|owner| owner.kind == K::kind(&()) && owner.api_version == K::api_version(&()));
        let owner = of_this_kind.min_by_key(|owner| owner.controller != Some(true))?;
        let is_cluster_scoped = TypeId::of::<K::Scope>() == TypeId::of::<ClusterResourceScope>();
        let namespace = if is_cluster_scoped { None } else { child.metadata.namespace.as_deref() };
        Some(key_of(namespace, &owner.name))
    }

    /// A change to another object reconciles those that `mapper` names, before and after it.
    /// Every replica watches all of that kind.
    pub fn watches<O, I>(
        mut self,
        api: Api<O>,
        config: watcher::Config,
        mapper: impl Fn(O) -> I + Send + Sync + 'static,
    ) -> Self
    where
        O: Resource<DynamicType = ()> + DeserializeOwned + 'static,
        I: IntoIterator<Item = ObjectRef<K>>,
    {
        let others = select(Input::<O>::broadcast(), &api, config).project(move |other| {
            let version = other.meta().resource_version.clone();
            let concerned = mapper(other).into_iter();
            Watched {
                version,
                keys: concerned.map(|object| key_of(object.namespace.as_deref(), &object.name)).collect(),
            }
        });
        self.world.input(others.wakes(|change, wake| {
            for key in change.both().flat_map(|watched| &watched.keys) {
                wake.key(key);
            }
        }));
        self
    }

    /// Takes the place of the plural in its ring's name. A second controller of one kind needs that.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.world.name = name.into();
        self
    }

    /// Sets kube's debounce and concurrency. They apply to each shard.
    pub fn with_config(self, config: controller::Config) -> Self {
        Self { config, ..self }
    }

    /// Reconciles the objects of the shards that this replica wins, until it leaves.
    ///
    /// `context` is called each time that a shard is won. Give the reconciler [`Term::client`].
    pub async fn run<Fut, Ctx>(
        mut self,
        reconcile: impl Fn(Arc<K>, Arc<Ctx>) -> Fut + Send + Sync + 'static,
        error_policy: impl Fn(Arc<K>, &Fut::Error, Arc<Ctx>) -> Action + Send + Sync + 'static,
        context: impl Fn(&Term) -> Arc<Ctx>,
    ) -> Result<(), Error>
    where
        Fut: TryFuture<Ok = Action> + Send + 'static,
        Fut::Error: std::error::Error + Send + 'static,
        Ctx: Send + Sync + 'static,
    {
        let inboxes = Arc::new(Mutex::new(BTreeMap::<ShardId, mpsc::UnboundedSender<News<K>>>::new()));
        self.world.plan({
            let inboxes = inboxes.clone();
            let mut handed = Handed::new(self.objects);
            move |view, _| {
                let Some(inbox) = inboxes.lock().get(&view.shard()).cloned() else { return };
                for news in handed.catch_up(view) {
                    // A term that has ended needs no news.
                    inbox.unbounded_send(news).ok();
                }
            }
        });

        let grace = self.replica.config.lease_duration / 2;
        let reconciler = Arc::new(Reconciler { reconcile, error_policy, config: self.config, grace });
        let run = self.replica.run_with(self.world, |permit| {
            let (inbox, news) = mpsc::unbounded();
            inboxes.lock().insert(permit.shard, inbox);
            let term = Term::new(self.replica.client(), permit);
            let context = context(&term);
            reconciler.clone().serve(term, context, news)
        });
        run.await
    }
}
