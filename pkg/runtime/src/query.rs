//! Live reads, for what no cache holds or what must be fresh.

use kube::api::ApiResource;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::{ObjectId, cache::decode::Page};

/// A live list. A plan [asks](crate::Steps::ask) for it, and the next pass has the [`Answer`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Query {
    pub(crate) resource: ApiResource,
    pub(crate) namespace: Option<String>,
    pub(crate) labels: Vec<String>,
    pub(crate) fields: Vec<String>,
    pub(crate) limit: Option<u32>,
}

impl Query {
    /// Every object of a kind.
    pub fn all(resource: &ApiResource) -> Self {
        Self { resource: resource.clone(), namespace: None, labels: Vec::new(), fields: Vec::new(), limit: None }
    }

    /// Only this object, if it exists.
    pub fn object(mut self, id: &ObjectId) -> Self {
        self.namespace = Some(id.namespace().to_owned()).filter(|namespace| !namespace.is_empty());
        self.field("metadata.name", id.name())
    }

    /// Only objects that match a label selector.
    pub fn labels(mut self, selector: impl Into<String>) -> Self {
        self.labels.push(selector.into());
        self
    }

    /// Only objects whose field has exactly this value.
    pub fn field(mut self, path: &str, value: &str) -> Self {
        self.fields.push(field_equals(path, value));
        self
    }

    /// At most this many objects. Without selectors, [`Answer::total`] still counts them all.
    pub fn limit(self, limit: u32) -> Self {
        Self { limit: Some(limit), ..self }
    }

    pub(crate) fn kind(&self) -> &str {
        &self.resource.kind
    }
}

pub(crate) fn field_equals(path: &str, value: &str) -> String {
    format!("{path}={}", value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\="))
}

/// What a [`Query`] found.
#[derive(Debug)]
pub struct Answer {
    pub(crate) query: Query,
    pub(crate) at: Instant,
    items: Vec<Box<str>>,
    remaining: usize,
}

impl Answer {
    pub(crate) fn new(query: Query, page: &Page<'_>, at: Instant) -> Self {
        let items = page.items.iter().map(|item| item.get().into()).collect();
        Self { query, at, items, remaining: page.metadata.remaining_item_count }
    }

    /// The objects. One that does not fit `T` is an error, never an absence.
    pub fn items<T: DeserializeOwned>(&self) -> serde_json::Result<Vec<T>> {
        self.items.iter().map(|item| serde_json::from_str(item)).collect()
    }

    /// How many objects there are, those past the limit included.
    pub fn total(&self) -> usize {
        self.items.len() + self.remaining
    }
}
