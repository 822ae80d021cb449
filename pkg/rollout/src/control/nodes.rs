//! Reads the nodes that an order is about.

use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client, api::ListParams};

use crate::{
    lookup::error::{Error, failed},
    syntax::names::object_name,
};

pub(super) async fn named_node(client: &Client, name: &str) -> Result<Node, Error> {
    let name = object_name(name).map_err(Error::Refused)?;
    let mut found = list_nodes(client, ListParams::default().fields(&format!("metadata.name={name}"))).await?;
    found.pop().ok_or_else(|| Error::NotFound(format!("node named {name}")))
}

pub(super) async fn list_nodes(client: &Client, params: ListParams) -> Result<Vec<Node>, Error> {
    let listed = Api::<Node>::all(client.clone()).list(&params).await.map_err(failed("list nodes"))?;
    Ok(listed.items)
}
