//! One shard's reconciles, on kube's own scheduler.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, TryFuture, TryFutureExt, channel::mpsc};
use kube::{
    Resource,
    runtime::{
        controller::{self, Action, applier},
        reflector::{ObjectRef, store::Writer},
        watcher,
    },
};
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, error, warn};

use super::{news::News, shared::Shared, term::Term};
use crate::client::permit::Permit;

const AFTER_PANIC: Duration = Duration::from_secs(30);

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
        let permit = term.permit;
        let mut writer = Writer::<Shared<K>>::default();
        // The world hands nothing over until its caches are whole.
        writer.apply_watcher_event(&watcher::Event::Init);
        writer.apply_watcher_event(&watcher::Event::InitDone);
        let store = writer.as_reader();
        let queue = news
            .take_until(permit.closed())
            .filter_map(move |news| std::future::ready(apply(&mut writer, news)))
            .map(Ok::<_, Infallible>);

        // Each on a task of its own, so that a panic harms only its object.
        let spawn = |object: Arc<Shared<K>>, context: Arc<Ctx>| {
            let work = self.clone().reconcile_once(permit.clone(), object.0.clone(), context);
            AbortOnDropHandle::new(tokio::spawn(work.in_current_span())).boxed()
        };
        let after_panic = |object: Arc<Shared<K>>, _: &_, _| {
            error!(object = %ObjectRef::from_obj(&*object), "a reconcile panicked, and will be retried");
            Action::requeue(AFTER_PANIC)
        };
        let reconciles = applier(spawn, after_panic, context, store, queue, self.config.clone());
        tokio::select! {
            _ = reconciles.count() => {}
            () = permit.closed().then(|()| tokio::time::sleep(self.grace)) => {}
        }
    }

    async fn reconcile_once<K, Ctx, Fut>(
        self: Arc<Self>,
        permit: Arc<Permit>,
        object: Arc<K>,
        context: Arc<Ctx>,
    ) -> Action
    where
        K: Resource<DynamicType = ()>,
        R: Fn(Arc<K>, Arc<Ctx>) -> Fut,
        P: Fn(Arc<K>, &Fut::Error, Arc<Ctx>) -> Action,
        Fut: TryFuture<Ok = Action>,
        Fut::Error: std::error::Error,
    {
        tokio::select! {
            biased;
            () = permit.closed() => return Action::await_change(),
            () = permit.valid() => {}
        }
        let result = tokio::select! {
            result = TryFutureExt::into_future((self.reconcile)(object.clone(), context.clone())) => result,
            // It starts over if the shard turns out to be ours still.
            () = permit.lapsed() => return Action::requeue(Duration::ZERO),
        };
        result.unwrap_or_else(|error| {
            warn!(object = %ObjectRef::from_obj(&*object), %error, "a reconcile failed");
            (self.error_policy)(object, &error, context)
        })
    }
}

/// Brings kube's store up to date. Returns the object to reconcile, if any.
fn apply<K>(store: &mut Writer<Shared<K>>, news: News<K>) -> Option<ObjectRef<Shared<K>>>
where
    K: Resource<DynamicType = ()> + Clone + 'static,
{
    match news {
        News::Changed(object) => {
            let reference = ObjectRef::from_obj(&object);
            store.apply_watcher_event(&watcher::Event::Apply(object));
            Some(reference)
        }
        News::Gone(object) => {
            store.apply_watcher_event(&watcher::Event::Delete(object));
            None
        }
    }
}
