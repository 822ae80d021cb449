//! Kubernetes Events. They are best effort: one that fails holds nothing up.

use k8s_openapi::{api::core::v1, jiff::Timestamp};
use kube::api::ApiResource;
use serde_json::json;

use crate::{Item, ObjectId, Write};

const LONGEST_MESSAGE: usize = 1000;

/// Something to [tell](crate::Steps::tell) the people who look after an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[must_use]
pub struct Event {
    /// The `apiVersion` and `kind` of the object.
    kind: (String, String),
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
        let (resource, mut message) = (&about.kind.resource, message.into());
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        let (kind, object, uid) =
            ((resource.api_version.clone(), resource.kind.clone()), about.id().clone(), about.uid().into());
        Self { kind, object, uid, severity: "Normal", reason, message, action: None, source: None }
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
        let (name, namespace, (api_version, kind)) = (self.object.name(), self.object.namespace(), &self.kind);
        let (source, now) = (self.source.as_deref().unwrap_or(world), now.strftime("%FT%TZ").to_string());
        let mut involved = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": self.uid});
        if !namespace.is_empty() {
            involved["namespace"] = json!(namespace);
        }
        let event = json!({
            // Events about cluster-scoped objects must be in `default`.
            "metadata": {"generateName": format!("{name}-"), "namespace": if namespace.is_empty() { "default" } else { namespace }},
            "involvedObject": involved,
            "type": self.severity,
            "reason": self.reason,
            "action": self.action,
            "message": self.message,
            "source": {"component": source},
            "reportingComponent": source,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        Write::create_uncached(&ApiResource::erase::<v1::Event>(&()), event).optional()
    }
}
