//! Requests for Leases, each with a deadline.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api, Client,
    api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
    core::{Request, Selector},
};
use serde_json::Value;
use tokio::time::timeout;

use crate::request::failure::Failure;

pub(super) struct LeaseApi {
    pub leases: Api<Lease>,
    client: Client,
    deadline: Duration,
}

impl LeaseApi {
    pub fn new(client: Client, namespace: &str, deadline: Duration) -> Self {
        Self { leases: Api::namespaced(client.clone(), namespace), client, deadline }
    }

    async fn in_time<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
        Ok(timeout(self.deadline, request).await.map_err(|_| Failure::timed_out())??)
    }

    pub async fn list(&self, selector: &Selector) -> Result<Vec<Lease>, Failure> {
        Ok(self.in_time(self.leases.list(&ListParams::default().labels_from(selector))).await?.items)
    }

    /// Whether it is certain that there is no such Lease.
    pub async fn is_absent(&self, name: &str) -> bool {
        matches!(self.in_time(self.leases.get_opt(name)).await, Ok(None))
    }

    pub async fn create(&self, lease: &Lease) -> Result<Lease, Failure> {
        self.in_time(self.leases.create(&PostParams::default(), lease)).await
    }

    pub async fn merge(&self, name: &str, patch: Value) -> Result<Lease, Failure> {
        self.in_time(self.leases.patch(name, &PatchParams::default(), &Patch::Merge(patch))).await
    }

    pub async fn delete(&self, name: &str, uid: String, resource_version: Option<String>) -> Result<(), Failure> {
        let params = DeleteParams::default().preconditions(Preconditions { uid: Some(uid), resource_version });
        self.in_time(self.leases.delete(name, &params)).await?;
        Ok(())
    }

    /// The headers of the reply to reading a Lease, whether or not it exists.
    pub async fn reply_headers(&self, name: &str) -> Option<http::HeaderMap> {
        let request = Request::new(self.leases.resource_url()).get(name, &GetParams::default()).ok()?;
        let (head, body) = self.client.send(request.map(Into::into)).await.ok()?.into_parts();
        // A connection is used again only once its reply has been read.
        body.collect_bytes().await.ok()?;
        Some(head.headers)
    }
}
