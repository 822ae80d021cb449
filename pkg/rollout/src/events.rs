//! Kubernetes Events. They are best effort: one that fails holds nothing up.

use k8s_openapi::{api::core::v1::Event, jiff::Timestamp};
use kube::api::ApiResource;
use serde_json::{Value, json};
use shoal_runtime::Write;

use crate::{api::values::whole_seconds, model::Rollout};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Severity {
    Normal,
    Warning,
}

/// What an Event is about.
#[derive(Clone, Copy)]
pub(crate) enum About<'a> {
    Rollout,
    Node { name: &'a str, uid: &'a str },
}

pub(crate) struct Note<'a> {
    pub severity: Severity,
    pub reason: &'static str,
    pub action: Option<&'static str>,
    pub message: &'a str,
}

impl<'a> Note<'a> {
    pub fn normal(reason: &'static str, message: &'a str) -> Self {
        Self { severity: Severity::Normal, reason, action: None, message }
    }

    pub fn warning(reason: &'static str, action: &'static str, message: &'a str) -> Self {
        Self { severity: Severity::Warning, reason, action: Some(action), message }
    }

    pub fn write(&self, rollout: &Rollout<'_>, about: About<'_>, now: Timestamp) -> Write {
        let resource = rollout.kind.resource();
        let (involved, name): (Value, _) = match about {
            About::Node { name, uid } => (json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}), name),
            About::Rollout => {
                let (name, uid) = (rollout.name, &rollout.intent.uid);
                (json!({"apiVersion": resource.api_version, "kind": resource.kind, "name": name, "uid": uid}), name)
            }
        };
        let source = format!("{}-controller", rollout.dialect().word);
        let event = json!({
            // Events about cluster-scoped objects must be in `default`.
            "metadata": {"generateName": format!("{name}-"), "namespace": "default"},
            "involvedObject": involved,
            "type": format!("{:?}", self.severity),
            "reason": self.reason,
            "action": self.action,
            "message": self.message[..self.message.floor_char_boundary(1000)],
            "source": {"component": source},
            "reportingComponent": source,
            "firstTimestamp": whole_seconds(now),
            "lastTimestamp": whole_seconds(now),
            "count": 1,
        });
        Write::create_uncached(&ApiResource::erase::<Event>(&()), event).optional()
    }
}
