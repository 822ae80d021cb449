//! The three files that tell a package about its node: the node's labels, its annotations, and the
//! rollout's packages.
//!
//! They change with every stage, since they include the operator's own keys. A pod of a small rollout
//! mounts the node's ConfigMap, as under the peer. In a larger one that would cost a write for each
//! stage, so the pod carries the files in its own annotations.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    ConfigMap, DownwardAPIVolumeFile, DownwardAPIVolumeSource, ObjectFieldSelector, Pod, Volume,
};
use serde_json::{Value, json};
use shoal_runtime::Write;

use super::pod::{config_map_volume, node_volume_name};
use crate::{
    api::own::ledger::Size,
    changes::node_edit::NodeEdit,
    observe::{
        node_config_map::{DIGEST, LABEL},
        rollout::RolloutView,
        situation::NodeAndPods,
    },
    syntax::{digest::digest, names::safe_name},
};

/// A quarter of what Kubernetes allows for all of an object's annotations.
const MOST_CARRIED_BYTES: usize = 64 * 1024;
const LONGEST_CONFIG_MAP_NAME: usize = 253;

pub(crate) struct NodeFiles<'a> {
    found: &'a NodeAndPods<'a>,
    rollout: &'a RolloutView<'a>,
    /// By file name.
    files: BTreeMap<String, String>,
}

impl<'a> NodeFiles<'a> {
    /// They describe the node as it will be after `edit`.
    pub fn new(found: &'a NodeAndPods<'a>, rollout: &'a RolloutView<'a>, edit: &NodeEdit<'_>) -> Self {
        let files = BTreeMap::from([
            ("labels.json".into(), json!(edit.labels()).to_string()),
            ("annotations.json".into(), json!(edit.annotations()).to_string()),
            ("packages.json".into(), rollout.packages_json(found.cx.settings).into()),
        ]);
        Self { found, rollout, files }
    }

    /// Otherwise pods carry the files.
    pub fn pods_mount_config_map(&self) -> bool {
        self.rollout.size() == Size::Small || self.files.values().map(String::len).sum::<usize>() > MOST_CARRIED_BYTES
    }

    /// Adds the volume that a stage pod's containers mount.
    pub fn attach_to(&self, pod: &mut Pod) {
        let name = node_volume_name(self.found.node.name());
        let volume = if self.pods_mount_config_map() {
            config_map_volume(name, self.config_map_name())
        } else {
            let annotations = self.files.iter().map(|(file, content)| (annotation(file), content.clone()));
            pod.metadata.annotations.get_or_insert_default().extend(annotations);
            let items = Some(self.files.keys().map(|file| from_annotation(file)).collect());
            let source = DownwardAPIVolumeSource { items, ..DownwardAPIVolumeSource::default() };
            Volume { name, downward_api: Some(source), ..Volume::default() }
        };
        pod.spec.get_or_insert_default().volumes.get_or_insert_default().push(volume);
    }

    /// The write that brings the node's ConfigMap up to date, unless it is.
    pub fn update_config_map(&self) -> Option<Write> {
        let NodeAndPods { cx, node, .. } = *self.found;
        let RolloutView { name, kind, intent, .. } = *self.rollout;
        // With the UID, so that a successor takes it over.
        let digest = digest(&(&self.files, &intent.uid));
        let existing = self.found.config_map(self.rollout);
        if existing.is_some_and(|existing| existing.digest.as_ref() == Some(&digest)) {
            return None;
        }

        let mut metadata = self.rollout.owned_meta(cx.settings, &self.config_map_name());
        metadata.labels.get_or_insert_default().insert(kind.key(LABEL), name.into());
        metadata.annotations = Some(BTreeMap::from([
            (kind.key("name"), name.into()),
            (kind.key("Node.name"), node.name().into()),
            (DIGEST.into(), digest),
        ]));
        let Some(existing) = existing else {
            let config_map = ConfigMap { metadata, data: Some(self.files.clone()), ..ConfigMap::default() };
            return Some(Write::create(&cx.inputs.node_configs, config_map));
        };

        let mut patch = json!({"metadata": metadata, "data": self.files});
        let other = kind.other();
        patch["metadata"]["labels"][other.key(LABEL)] = Value::Null;
        patch["metadata"]["annotations"][other.key("name")] = Value::Null;
        patch["metadata"]["annotations"][other.key("Node.name")] = Value::Null;
        Some(existing.patch(patch))
    }

    fn config_map_name(&self) -> String {
        safe_name(LONGEST_CONFIG_MAP_NAME, &[self.rollout.name, self.found.node.name(), "metadata"])
    }
}

/// The pod annotation that holds a file.
fn annotation(file: &str) -> String {
    format!("shoal.dev/{file}")
}

fn from_annotation(file: &str) -> DownwardAPIVolumeFile {
    let field_path = format!("metadata.annotations['{}']", annotation(file));
    DownwardAPIVolumeFile {
        path: file.into(),
        field_ref: Some(ObjectFieldSelector { field_path, api_version: None }),
        ..DownwardAPIVolumeFile::default()
    }
}
