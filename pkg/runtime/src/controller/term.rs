//! One shard's reconciles, for as long as this replica owns it.

use std::{borrow::Cow, convert::Infallible, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, TryFuture, TryFutureExt, channel::mpsc};
use kube::{
    Client, Resource,
    api::ObjectMeta,
    client::Body,
    runtime::{
        controller::{self, Action, applier},
        reflector::{ObjectRef, store::Writer},
        watcher,
    },
};
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;
use tracing::{Instrument, error, warn};

use crate::{ShardId, lease::permit::Permit, transport::LAPSED};

const AFTER_PANIC: Duration = Duration::from_secs(30);

/// One replica's ownership of one shard, from winning it to losing it.
pub struct Term {
    client: Client,
    permit: Arc<Permit>,
}

impl Term {
    pub(super) fn new(unfenced: Client, permit: Arc<Permit>) -> Self {
        let (namespace, fence) = (unfenced.default_namespace().to_owned(), permit.clone());
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let (client, fence) = (unfenced.clone(), fence.clone());
            async move {
                if !request.method().is_safe() && !fence.is_exclusive() {
                    return Err(BoxError::from(LAPSED));
                }
                Ok(client.send(request).await?)
            }
        });
        Self { client: Client::new(service, namespace), permit }
    }

    /// A client that sends a write only while no other replica can own the shard, and never after
    /// the term. It does not retry by itself.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The shard.
    pub fn shard(&self) -> ShardId {
        self.permit.shard
    }
}

/// An object that the cache and kube's store have one copy of.
pub(super) struct Shared<K>(Arc<K>);

impl<K> Shared<K> {
    pub fn new(object: K) -> Self {
        Self(object.into())
    }
}

impl<K> Clone for Shared<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// As in kube, every new version is a change.
impl<K: Resource> PartialEq for Shared<K> {
    fn eq(&self, other: &Self) -> bool {
        self.0.meta().resource_version == other.0.meta().resource_version
    }
}

impl<K: Resource<DynamicType = ()> + Clone> Resource for Shared<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind(unit: &()) -> Cow<'_, str> {
        K::kind(unit)
    }

    fn group(unit: &()) -> Cow<'_, str> {
        K::group(unit)
    }

    fn version(unit: &()) -> Cow<'_, str> {
        K::version(unit)
    }

    fn plural(unit: &()) -> Cow<'_, str> {
        K::plural(unit)
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.meta()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        Arc::make_mut(&mut self.0).meta_mut()
    }
}

pub(super) enum News<K> {
    /// It, or something that it depends on.
    Changed(Shared<K>),
    Gone(Shared<K>),
}

pub(super) struct Reconciler<R, P> {
    pub reconcile: R,
    pub error_policy: P,
    pub config: controller::Config,
    /// How long a handover waits for reconciles that are under way.
    pub grace: Duration,
}

impl<R, P> Reconciler<R, P> {
    /// Ends once the term is closed and nothing runs.
    pub async fn serve<K, Ctx, Fut>(
        self: Arc<Self>,
        term: Term,
        context: Arc<Ctx>,
        news: mpsc::UnboundedReceiver<News<K>>,
    ) where
        K: Resource<DynamicType = ()> + Clone + Send + Sync + 'static,
        R: Fn(Arc<K>, Arc<Ctx>) -> Fut + Send + Sync + 'static,
        P: Fn(Arc<K>, &Fut::Error, Arc<Ctx>) -> Action + Send + Sync + 'static,
        Fut: TryFuture<Ok = Action> + Send + 'static,
        Fut::Error: std::error::Error + Send + 'static,
        Ctx: Send + Sync + 'static,
    {
        let (permit, mut writer) = (term.permit, Writer::<Shared<K>>::default());
        // The world hands nothing over until its caches are whole.
        [watcher::Event::Init, watcher::Event::InitDone].iter().for_each(|event| writer.apply_watcher_event(event));
        let store = writer.as_reader();
        let queue = news.take_until(permit.closed()).filter_map(move |news| {
            let (event, wanted) = match news {
                News::Changed(object) => (watcher::Event::Apply(object.clone()), Some(ObjectRef::from_obj(&object))),
                News::Gone(object) => (watcher::Event::Delete(object), None),
            };
            writer.apply_watcher_event(&event);
            std::future::ready(wanted.map(Ok::<_, Infallible>))
        });
        let once = |object: Arc<Shared<K>>, context: Arc<Ctx>| {
            let (this, permit, object) = (self.clone(), permit.clone(), object.0.clone());
            let work = async move {
                tokio::select! {
                    biased;
                    () = permit.closed() => return Action::await_change(),
                    () = permit.valid() => {}
                }
                let result = tokio::select! {
                    result = TryFutureExt::into_future((this.reconcile)(object.clone(), context.clone())) => result,
                    // It starts over if the shard turns out to be ours still.
                    () = permit.lapsed() => return Action::requeue(Duration::ZERO),
                };
                result.unwrap_or_else(|error| {
                    warn!(object = %ObjectRef::from_obj(&*object), %error, "a reconcile failed");
                    (this.error_policy)(object, &error, context)
                })
            };
            AbortOnDropHandle::new(tokio::spawn(work.in_current_span())).boxed()
        };
        let panicked = |object: Arc<Shared<K>>, _: &_, _| {
            error!(object = %ObjectRef::from_obj(&*object), "a reconcile panicked, and will be retried");
            Action::requeue(AFTER_PANIC)
        };
        let run =
            applier(once, panicked, context, store, queue, self.config.clone()).for_each(|_| std::future::ready(()));
        tokio::select! {
            () = run => {}
            () = permit.closed().then(|()| tokio::time::sleep(self.grace)) => {}
        }
    }
}
