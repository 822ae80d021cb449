//! Work outside the API server, such as reloading a proxy.

use std::{any::Any, marker::PhantomData, sync::Arc};

use futures::{FutureExt, future::BoxFuture};

pub(crate) type EffectRequest = Box<dyn Any + Send>;
pub(crate) type EffectResult = Box<dyn Any + Send + Sync>;
/// `None` for a request of another world's effect.
pub(crate) type Performer = Arc<dyn Fn(EffectRequest) -> Option<BoxFuture<'static, EffectResult>> + Send + Sync>;

/// What an effect gave.
pub(crate) struct Performed {
    /// The effect's place among its world's effects.
    pub effect: usize,
    pub result: EffectResult,
}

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
        let erased = move |request: EffectRequest| {
            let request = request.downcast::<E>().ok()?;
            Some(perform(*request).map(|result| Box::new(result) as EffectResult).boxed())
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
