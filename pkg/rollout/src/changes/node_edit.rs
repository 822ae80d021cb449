//! Collects all changes to one Node into one conditional write.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::Taint, jiff::Timestamp};
use serde_json::{Value, json};
use shoal_runtime::{Item, Write};

use crate::{
    api::{
        own::record::{RECORD_PREFIX, Record},
        peer::kind::Kind,
    },
    observe::node::ObservedNode,
    syntax::time::whole_seconds,
};

/// `None` removes the key.
type Changes = BTreeMap<String, Option<String>>;

#[derive(Clone)]
pub(crate) struct NodeCondition {
    pub holds: bool,
    pub reason: &'static str,
    pub message: String,
}

/// Setting something to what it already is leaves no trace.
#[derive(Clone)]
pub(crate) struct NodeEdit<'a> {
    node: &'a ObservedNode,
    annotations: Changes,
    labels: Changes,
    conditions: BTreeMap<String, Option<NodeCondition>>,
    pub unschedulable: bool,
    taints: Option<Vec<Taint>>,
}

fn set(changes: &mut Changes, stored: &BTreeMap<String, String>, key: &str, value: Option<&str>) {
    if stored.get(key).map(String::as_str) == value {
        changes.remove(key);
    } else {
        changes.insert(key.into(), value.map(Into::into));
    }
}

fn merged(stored: &BTreeMap<String, String>, changes: &Changes) -> BTreeMap<String, String> {
    let kept = stored.iter().filter(|(key, _)| !changes.contains_key(*key));
    let added = changes.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
    kept.chain(added).filter(|(key, _)| !key.starts_with(RECORD_PREFIX)).map(|(k, v)| (k.clone(), v.clone())).collect()
}

impl<'a> NodeEdit<'a> {
    pub fn new(node: &'a ObservedNode) -> Self {
        let (annotations, labels, conditions) = Default::default();
        Self { node, annotations, labels, conditions, unschedulable: node.unschedulable, taints: None }
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map_or_else(|| self.node.annotations.get(key), Option::as_ref).map(String::as_str)
    }

    pub fn annotate(&mut self, key: &str, value: Option<&str>) {
        set(&mut self.annotations, &self.node.annotations, key, value);
    }

    pub fn label(&mut self, key: &str, value: Option<&str>) {
        set(&mut self.labels, &self.node.labels, key, value);
    }

    /// The labels and annotations that the node will have, without shoal's own.
    pub fn metadata(&self) -> [BTreeMap<String, String>; 2] {
        [merged(&self.node.labels, &self.labels), merged(&self.node.annotations, &self.annotations)]
    }

    /// Takes a rollout off the holders of the cordon, under either prefix.
    pub fn drop_cordon_holder(&mut self, rollout: &str) {
        Kind::ALL.iter().for_each(|kind| self.annotate(&kind.key(&format!("cordon_{rollout}")), None));
    }

    /// Whether some rollout will hold a cordon, under either prefix.
    pub fn has_cordon_holder(&self) -> bool {
        let is_cordon = |key: &&String| Kind::split(key).is_some_and(|(_, suffix)| suffix.starts_with("cordon_"));
        self.node
            .annotations
            .keys()
            .chain(self.annotations.keys())
            .filter(is_cordon)
            .any(|key| self.annotation(key).is_some())
    }

    pub fn record(&mut self, rollout: &str, record: Option<&Record>) {
        if self.node.records.get(rollout) != record {
            let text = record.and_then(|record| serde_json::to_string(record).ok());
            self.annotations.insert([RECORD_PREFIX, rollout].concat(), text);
        }
    }

    /// A condition is rewritten only when its reason changes.
    pub fn condition(&mut self, kind: &str, condition: Option<NodeCondition>) {
        if self.node.conditions.get(kind).map(String::as_str) == condition.as_ref().map(|one| one.reason) {
            self.conditions.remove(kind);
        } else {
            self.conditions.insert(kind.into(), condition);
        }
    }

    pub fn changes(&self) -> usize {
        self.annotations.len() + self.labels.len() + self.conditions.len()
    }

    pub fn changes_condition(&self, kind: &str) -> bool {
        self.conditions.contains_key(kind)
    }

    pub fn taints(&self) -> &[Taint] {
        self.taints.as_deref().unwrap_or(&self.node.taints)
    }

    pub fn set_taints(&mut self, taints: Vec<Taint>) {
        self.taints = Some(taints).filter(|taints| *taints != self.node.taints);
    }

    /// One patch can change metadata with the spec or with conditions, but not with both.
    /// The spec goes first, and the conditions are left to the pass that follows.
    pub fn write(self, item: Item<'_, ObservedNode>, now: Timestamp) -> Option<Write> {
        let mut patch = json!({"metadata": {}});
        for (field, changes) in [("annotations", &self.annotations), ("labels", &self.labels)] {
            if !changes.is_empty() {
                patch["metadata"][field] = json!(changes);
            }
        }
        if self.unschedulable != self.node.unschedulable {
            patch["spec"]["unschedulable"] = json!(self.unschedulable.then_some(true));
        }
        if let Some(taints) = &self.taints {
            patch["spec"]["taints"] = json!(taints);
        }
        if patch["spec"].is_null() && !self.conditions.is_empty() {
            let conditions = self.conditions.iter().map(|(kind, condition)| render(kind, condition.as_ref(), now));
            patch["status"]["conditions"] = conditions.collect();
            return Some(item.strategic_patch(patch).status());
        }
        (patch != json!({"metadata": {}})).then(|| item.patch(patch))
    }
}

fn render(kind: &str, condition: Option<&NodeCondition>, now: Timestamp) -> Value {
    let Some(NodeCondition { holds, reason, message }) = condition else {
        return json!({"type": kind, "$patch": "delete"});
    };
    json!({
        "type": kind,
        "status": if *holds { "True" } else { "False" },
        "reason": reason,
        "message": message,
        "lastHeartbeatTime": whole_seconds(now),
        "lastTransitionTime": whole_seconds(now),
    })
}
