//! Work outside the API server, such as reloading a proxy.

use std::{any::Any, marker::PhantomData, sync::Arc};

use futures::{FutureExt, future::BoxFuture};

pub(crate) type Request = Box<dyn Any + Send>;
pub(crate) type Reply = Box<dyn Any + Send + Sync>;
/// `None` for a request of another world's effect.
pub(crate) type Performer = Arc<dyn Fn(Request) -> Option<BoxFuture<'static, Reply>> + Send + Sync>;

/// Names an [effect](crate::World::effect) that takes an `E` and gives an `R`.
pub struct Effect<E, R> {
    pub(crate) index: usize,
    marker: PhantomData<fn(E) -> R>,
}

impl<E: 'static, R: Send + Sync + 'static> Effect<E, R> {
    pub(crate) fn new<F>(index: usize, perform: impl Fn(E) -> F + Send + Sync + 'static) -> (Self, Performer)
    where
        F: Future<Output = R> + Send + 'static,
    {
        let erased = move |request: Request| {
            Some(perform(*request.downcast().ok()?).map(|reply| Box::new(reply) as Reply).boxed())
        };
        (Self { index, marker: PhantomData }, Arc::new(erased))
    }
}

impl<E, R> Clone for Effect<E, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<E, R> Copy for Effect<E, R> {}
