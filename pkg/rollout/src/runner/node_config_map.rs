//! The ConfigMap that tells a node's packages about the node and about each other.

use serde_json::{Value, json};
use shoal_runtime::{Item, Write};

use crate::{
    changes::node_edit::NodeEdit,
    observe::{
        context::Context,
        node::ObservedNode,
        node_config_map::{DIGEST, LABEL, NodeConfigMap},
        rollout::RolloutView,
    },
    syntax::names::safe_name,
};

pub(crate) fn name(rollout: &str, node: &str) -> String {
    safe_name(253, &[rollout, node, "metadata"])
}

/// The write that brings it up to date, if any. The rollouts' own keys on the node do not count
/// as a change, or every stage would cost another write.
pub(crate) fn ensure(
    cx: &Context<'_>,
    rollout: &RolloutView<'_>,
    node: Item<'_, ObservedNode>,
    edit: &NodeEdit<'_>,
    existing: Option<Item<'_, NodeConfigMap>>,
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
    let [labels, annotations] = [edit.labels(), edit.annotations()].map(|map| json!(map).to_string());
    let data = json!({"labels.json": labels, "annotations.json": annotations, "packages.json": packages});
    let Some(existing) = existing else {
        return Some(Write::create(&cx.inputs.node_configs, json!({"metadata": metadata, "data": data})));
    };
    metadata["labels"][old.key(LABEL)] = Value::Null;
    ["name", "Node.name"].iter().for_each(|suffix| metadata["annotations"][old.key(suffix)] = Value::Null);
    Some(existing.patch(json!({"metadata": metadata, "data": data})))
}
