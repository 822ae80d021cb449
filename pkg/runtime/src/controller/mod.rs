//! Shards a kube-rs reconciler.
//!
//! A world does the caching and labelling. Its passes write nothing: they hand each changed object
//! to the shard's `term`, where kube's own scheduler calls the reconciler.

mod term;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{TryFuture, channel::mpsc};
use kube::{
    Api, Resource,
    api::ObjectMeta,
    runtime::{
        controller::{self, Action},
        reflector::ObjectRef,
        watcher,
    },
};
use parking_lot::Mutex;
use serde::{Deserialize, de::DeserializeOwned};

pub use self::term::Term;
use self::term::{News, Reconciler, Shared};
use crate::{Error, Handle, Input, ObjectId, Replica, View, World};

/// kube's `Controller`, sharded. [`Replica::controller`] makes one.
#[must_use]
pub struct Controller<K> {
    shards: Replica,
    world: World,
    objects: Handle<Shared<K>>,
    config: controller::Config,
}

/// All that is kept of a child.
#[derive(Deserialize)]
struct Child {
    metadata: ObjectMeta,
}

/// The same objects that kube would watch.
fn select<T, K, P>(input: Input<K, P>, api: &Api<T>, config: watcher::Config) -> Input<K, P>
where
    T: Resource,
{
    let input = api.namespace().into_iter().fold(input, Input::namespace);
    config.field_selector.into_iter().fold(config.label_selector.into_iter().fold(input, Input::labels), Input::fields)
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
        Controller { shards: self.clone(), world, objects, config: controller::Config::default() }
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
        let namespaced =
            std::any::TypeId::of::<K::Scope>() != std::any::TypeId::of::<kube::core::ClusterResourceScope>();
        let owner = move |child: &Child| {
            let owners = child.metadata.owner_references.iter().flatten();
            let owners = owners.filter(|owner| owner.kind == K::kind(&()) && owner.api_version == K::api_version(&()));
            let owner = owners.min_by_key(|owner| owner.controller != Some(true))?;
            Some(key_of(child.metadata.namespace.as_deref().filter(|_| namespaced), &owner.name))
        };
        let children = select(Input::filtered_as(kube::api::ApiResource::erase::<C>(&())), &api, config).key(owner);
        self.world.input(children.project(|child| child.metadata.resource_version).targeted());
        self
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
            let keys: Vec<_> =
                mapper(other).into_iter().map(|one| key_of(one.namespace.as_deref(), &one.name)).collect();
            (version, keys)
        });
        self.world
            .input(others.wakes(|change, wake| change.both().flat_map(|(_, keys)| keys).for_each(|key| wake.key(key))));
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
        let terms = Arc::new(Mutex::new(BTreeMap::<_, mpsc::UnboundedSender<News<K>>>::new()));
        let (inboxes, objects, mut handed) = (terms.clone(), self.objects, Handed::new());
        self.world.plan(move |view, _| {
            let inbox = inboxes.lock().get(&view.shard()).cloned();
            for news in changes(view, &objects, &mut handed) {
                // A term that has ended needs no news.
                let _ = inbox.as_ref().map(|inbox| inbox.unbounded_send(news));
            }
        });
        let grace = self.shards.config.lease_duration / 2;
        let reconciler = Arc::new(Reconciler { reconcile, error_policy, config: self.config, grace });
        let run = self.shards.run_with(self.world, |permit| {
            let (inbox, news) = mpsc::unbounded();
            terms.lock().insert(permit.shard, inbox);
            let term = Term::new(self.shards.client(), permit);
            let context = context(&term);
            reconciler.clone().serve(term, context, news)
        });
        run.await
    }
}

/// The objects that a term knows of, by key.
type Handed<K> = BTreeMap<String, Shared<K>>;

/// What the term must hear of: the keys that were woken, and in a whole pass all that differs too.
fn changes<K: Resource + 'static>(
    view: &View<'_>,
    objects: &Handle<Shared<K>>,
    handed: &mut Handed<K>,
) -> Vec<News<K>> {
    let mut keys = view.trigger.keys.clone();
    if view.trigger.whole {
        let changed =
            view.iter(objects).filter(|one| handed.get(one.key()) != Some(one.value())).map(|one| one.key().to_owned());
        keys.extend(changed.chain(handed.keys().filter(|key| view.under(objects, key).next().is_none()).cloned()));
    }
    let news = keys.into_iter().filter_map(|key| match view.under(objects, &key).next() {
        Some(object) => {
            handed.insert(key, object.value().clone());
            Some(News::Changed(object.value().clone()))
        }
        None => handed.remove(&key).map(News::Gone),
    });
    news.collect()
}
