//! Takes nodes out of one rollout, and puts them back.

use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;

use super::nodes::named_node;
use crate::{
    api::own::record::skip_annotation,
    lookup::{
        error::{Error, failed},
        target::{StoredRollout, Target},
    },
    observe::{node::ObservedNode, rollout_object::RolloutObject},
};

/// Takes nodes out of a rollout, which frees their places under its budget. Returns a sentence for each.
pub async fn skip(client: &Client, target: &Target, nodes: &[String]) -> Result<Vec<String>, Error> {
    let rollout = target.find(client).await?;
    let nodes = named_nodes(client, nodes).await?;
    if let Some(stranger) = nodes.iter().find(|node| !selects(&rollout, node)) {
        return Err(Error::Refused(format!("{} does not select node {}", rollout.name(), stranger.name_any())));
    }

    let mut outcomes = Vec::new();
    for node in nodes {
        annotate(client, &rollout, &node, Some("true")).await?;
        let is_down = ObservedNode::of(&json!(node)).down_since.is_some();
        let note = if is_down { ". It is not Ready, so a cordon stays until it is" } else { "" };
        outcomes.push(format!("{} skips {}{note}", rollout.name(), node.name_any()));
    }
    Ok(outcomes)
}

/// Undoes [`skip`]. Returns a sentence for each node.
pub async fn unskip(client: &Client, target: &Target, nodes: &[String]) -> Result<Vec<String>, Error> {
    let rollout = target.find(client).await?;
    let mut outcomes = Vec::new();
    for node in named_nodes(client, nodes).await? {
        let outcome = if node.annotations().contains_key(&skip_annotation(rollout.name())) {
            annotate(client, &rollout, &node, None).await?;
            "no longer skips"
        } else {
            "did not skip"
        };
        outcomes.push(format!("{} {outcome} {}", rollout.name(), node.name_any()));
    }
    Ok(outcomes)
}

/// All are read before any is changed, so that a misspelt name changes nothing.
async fn named_nodes(client: &Client, names: &[String]) -> Result<Vec<Node>, Error> {
    let mut nodes = Vec::new();
    for name in names {
        nodes.push(named_node(client, name).await?);
    }
    Ok(nodes)
}

fn selects(rollout: &StoredRollout, node: &Node) -> bool {
    serde_json::from_value(rollout.object.clone())
        .is_ok_and(|raw| RolloutObject::new(rollout.kind, raw).intent.spec.node_selectors.matches(node.labels()))
}

async fn annotate(client: &Client, rollout: &StoredRollout, node: &Node, value: Option<&str>) -> Result<(), Error> {
    let name = node.name_any();
    let patch = Patch::Merge(json!({"metadata": {"annotations": {skip_annotation(rollout.name()): value}}}));
    let patched = Api::<Node>::all(client.clone()).patch(&name, &PatchParams::default(), &patch).await;
    patched.map(drop).map_err(failed(format!("patch node {name}")))
}
