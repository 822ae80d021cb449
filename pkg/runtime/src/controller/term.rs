//! What a reconciler is given for as long as this replica owns a shard.

use std::sync::Arc;

use kube::{Client, client::Body};
use tower::BoxError;

use crate::{client::permit::Permit, request::failure::LAPSED, ring::ShardId};

/// One replica's unbroken ownership of one shard, from winning it to losing it.
pub struct Term {
    client: Client,
    pub(super) permit: Arc<Permit>,
}

impl Term {
    pub(super) fn new(unfenced: Client, permit: Arc<Permit>) -> Self {
        let namespace = unfenced.default_namespace().to_owned();
        let fence = permit.clone();
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let client = unfenced.clone();
            let fence = fence.clone();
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
