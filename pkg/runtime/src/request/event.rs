//! Kubernetes Events. They are best effort: one that fails holds nothing up.

use k8s_openapi::{api::core::v1, apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::api::{ApiResource, ObjectMeta};

use super::write::Write;
use crate::object::{id::ObjectId, item::Item};

const LONGEST_MESSAGE: usize = 1000;

/// Something to [tell](crate::Steps::tell) the people who look after an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[must_use]
pub struct Event {
    api_version: String,
    kind: String,
    object: ObjectId,
    uid: String,
    severity: &'static str,
    reason: &'static str,
    message: String,
    action: Option<&'static str>,
    source: Option<String>,
}

impl Event {
    /// An Event of type `Normal`. `reason` is one word in CamelCase.
    pub fn normal<P>(about: Item<'_, P>, reason: &'static str, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        Self {
            api_version: about.kind.resource.api_version.clone(),
            kind: about.kind.resource.kind.clone(),
            object: about.id().clone(),
            uid: about.uid().into(),
            severity: "Normal",
            reason,
            message,
            action: None,
            source: None,
        }
    }

    /// An Event of type `Warning`.
    pub fn warning<P>(about: Item<'_, P>, reason: &'static str, message: impl Into<String>) -> Self {
        Self { severity: "Warning", ..Self::normal(about, reason, message) }
    }

    /// Says what was being done.
    pub fn action(self, action: &'static str) -> Self {
        Self { action: Some(action), ..self }
    }

    /// Names its source. Default: the world's name.
    pub fn source(self, component: impl Into<String>) -> Self {
        Self { source: Some(component.into()), ..self }
    }

    pub(crate) fn write(&self, world: &str, now: Timestamp) -> Write {
        let source = self.source.as_deref().unwrap_or(world);
        let event = v1::Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{}-", self.object.name())),
                // Events about cluster-scoped objects must be in `default`.
                namespace: Some(self.object.scope().unwrap_or("default").into()),
                ..ObjectMeta::default()
            },
            involved_object: v1::ObjectReference {
                api_version: Some(self.api_version.clone()),
                kind: Some(self.kind.clone()),
                namespace: self.object.scope().map(str::to_owned),
                name: Some(self.object.name().into()),
                uid: Some(self.uid.clone()),
                ..v1::ObjectReference::default()
            },
            type_: Some(self.severity.into()),
            reason: Some(self.reason.into()),
            action: self.action.map(str::to_owned),
            message: Some(self.message.clone()),
            source: Some(v1::EventSource { component: Some(source.into()), host: None }),
            reporting_component: Some(source.into()),
            first_timestamp: Some(Time(now)),
            last_timestamp: Some(Time(now)),
            count: Some(1),
            ..v1::Event::default()
        };
        Write::create_uncached(&ApiResource::erase::<v1::Event>(&()), event).optional()
    }
}
