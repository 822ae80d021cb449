//! The ConfigMap that tells a node's packages about the node and about each other.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use shoal_runtime::{Item, Write};

use super::{edit::Edit, info::NodeInfo};
use crate::{
    Settings,
    api::values::{Image, safe_name},
    model::{Context, Rollout},
    objects::either,
};

const DIGEST: &str = "shoal.dev/digest";
const LABEL: &str = "skyhook-node-meta";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NodeConfig {
    pub rollout: String,
    /// Of what it was made from; `None` if the peer made it.
    pub digest: Option<String>,
}

impl NodeConfig {
    pub fn key(config: &ConfigMap) -> Option<String> {
        either(&config.metadata.labels, LABEL).and(either(&config.metadata.annotations, "Node.name")).cloned()
    }
}

impl From<ConfigMap> for NodeConfig {
    fn from(config: ConfigMap) -> Self {
        let rollout = either(&config.metadata.labels, LABEL).cloned().unwrap_or_default();
        Self { rollout, digest: config.metadata.annotations.and_then(|mut all| all.remove(DIGEST)) }
    }
}

pub(crate) fn name(rollout: &str, node: &str) -> String {
    safe_name(253, &[rollout, node, "metadata"])
}

/// The text of `packages.json`.
pub(crate) fn packages(settings: &Settings, rollout: &Rollout<'_>) -> String {
    let describe = rollout.spec.packages.iter().map(|(name, package)| {
        let mut one = json!({"name": name, "version": package.version, "image": package.repository()});
        let optional = [
            ("agentImageOverride", json!(package.agent_image_override), package.agent_image_override.is_empty()),
            ("interrupt", json!(package.interrupt), package.interrupt.is_none()),
            ("configInterrupts", json!(package.config_interrupts), package.config_interrupts.is_empty()),
        ];
        optional.into_iter().filter(|(.., unset)| !unset).for_each(|(field, value, _)| one[field] = value);
        (name, one)
    });
    let agent = Image::parse(settings.agent_image(rollout.kind)).tag.unwrap_or_default();
    json!({"agentVersion": agent, "packages": describe.collect::<BTreeMap<_, Value>>()}).to_string()
}

/// The write that brings it up to date, if any. The rollouts' own keys on the node do not count
/// as a change, or every stage would cost another write.
pub(crate) fn ensure(
    cx: &Context<'_>,
    rollout: &Rollout<'_>,
    node: Item<'_, NodeInfo>,
    edit: &Edit<'_>,
    existing: Option<Item<'_, NodeConfig>>,
) -> Option<Write> {
    let (packages, packages_digest) = rollout.packages_json(cx.settings);
    let digest = [&node.foreign, "-", packages_digest].concat();
    if existing.is_some_and(|existing| existing.digest.as_ref() == Some(&digest)) {
        return None;
    }
    let mut metadata = rollout.owned_metadata(cx.settings, &name(rollout.name, node.name()));
    let (kind, old) = (rollout.kind, rollout.kind.other());
    metadata["labels"][kind.key(LABEL)] = json!(rollout.name);
    metadata["annotations"] =
        json!({kind.key("name"): rollout.name, kind.key("Node.name"): node.name(), DIGEST: digest});
    let [labels, annotations] = edit.metadata().map(|map| json!(map).to_string());
    let data = json!({"labels.json": labels, "annotations.json": annotations, "packages.json": packages});
    let Some(existing) = existing else {
        return Some(Write::create(&cx.inputs.node_configs, json!({"metadata": metadata, "data": data})));
    };
    metadata["labels"][old.key(LABEL)] = Value::Null;
    ["name", "Node.name"].iter().for_each(|suffix| metadata["annotations"][old.key(suffix)] = Value::Null);
    Some(existing.patch(json!({"metadata": metadata, "data": data})))
}
