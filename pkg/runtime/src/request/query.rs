//! Live reads, for what no cache holds or what must be fresh.

use kube::api::{ApiResource, ListParams};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::reply::Page;
use crate::object::id::ObjectId;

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
        self.namespace = id.scope().map(str::to_owned);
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

    /// Whether a selector may leave out some of the objects in its namespace.
    pub(crate) fn has_selectors(&self) -> bool {
        !self.labels.is_empty() || !self.fields.is_empty()
    }

    /// Whether it is confined to another namespace than the object's.
    pub(crate) fn excludes_namespace_of(&self, id: &ObjectId) -> bool {
        self.namespace.as_ref().is_some_and(|namespace| namespace != id.namespace())
    }

    pub(crate) fn list_params(&self) -> ListParams {
        let all_of = |selectors: &[String]| Some(selectors.join(",")).filter(|joined| !joined.is_empty());
        ListParams {
            label_selector: all_of(&self.labels),
            field_selector: all_of(&self.fields),
            limit: self.limit,
            ..ListParams::default()
        }
    }
}

fn field_equals(path: &str, value: &str) -> String {
    format!("{path}={}", value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\="))
}

/// What a [`Query`] found.
#[derive(Debug)]
pub struct Answer {
    pub(crate) query: Query,
    /// When it arrived.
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
