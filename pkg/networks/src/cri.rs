//! Asks the container runtime for a pod's sandbox. The messages have only the fields that this needs.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, anyhow};
use prost::Message;
use serde_json::Value;
use tonic::{
    client::Grpc,
    transport::{Channel, Endpoint},
};

pub(crate) struct Sandbox {
    pub id: String,
    /// The path of its network namespace, on the host.
    pub netns: String,
}

#[derive(Message)]
struct ListRequest {
    #[prost(message, optional, tag = "1")]
    filter: Option<Filter>,
}

#[derive(Message)]
struct Filter {
    /// Present and empty, it selects the ready ones.
    #[prost(message, optional, tag = "2")]
    state: Option<()>,
    #[prost(btree_map = "string, string", tag = "3")]
    labels: BTreeMap<String, String>,
}

#[derive(Message)]
struct ListReply {
    #[prost(message, repeated, tag = "1")]
    items: Vec<Listed>,
}

#[derive(Message)]
struct Listed {
    #[prost(string, tag = "1")]
    id: String,
}

#[derive(Message)]
struct StatusRequest {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(bool, tag = "2")]
    verbose: bool,
}

#[derive(Message)]
struct StatusReply {
    #[prost(btree_map = "string, string", tag = "2")]
    info: BTreeMap<String, String>,
}

async fn call<R: Message + Default + 'static>(
    grpc: &mut Grpc<Channel>,
    method: &str,
    request: impl Message + 'static,
) -> Result<R> {
    grpc.ready().await?;
    let path = format!("/runtime.v1.RuntimeService/{method}").try_into()?;
    let reply = grpc.unary(tonic::Request::new(request), path, tonic_prost::ProstCodec::default()).await;
    Ok(reply.map_err(|status| anyhow!("{method}: {}", status.message()))?.into_inner())
}

pub(crate) async fn sandbox(socket: &Path, pod_uid: &str) -> Result<Sandbox> {
    let mut grpc = Grpc::new(Endpoint::from_shared(format!("unix://{}", socket.display()))?.connect().await?);
    let filter = Filter { state: Some(()), labels: [("io.kubernetes.pod.uid".into(), pod_uid.into())].into() };
    let mut listed: ListReply = call(&mut grpc, "ListPodSandbox", ListRequest { filter: Some(filter) }).await?;
    let id = listed.items.pop().context("none is ready")?.id;
    let status: StatusReply =
        call(&mut grpc, "PodSandboxStatus", StatusRequest { id: id.clone(), verbose: true }).await?;
    let info: Value = serde_json::from_str(status.info.get("info").context("the runtime gives no details of it")?)?;
    let mut namespaces = info["runtimeSpec"]["linux"]["namespaces"].as_array().into_iter().flatten();
    let netns = namespaces.find(|one| one["type"] == "network").and_then(|one| one["path"].as_str());
    Ok(Sandbox { id, netns: netns.context("it has no network namespace")?.into() })
}
