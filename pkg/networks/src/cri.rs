//! Asks the container runtime for a pod's sandbox. The messages have only the fields that this needs.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, anyhow};
use prost::Message;
use serde_json::Value;
use tonic::{
    client::Grpc,
    transport::{Channel, Endpoint},
};

const POD_UID_LABEL: &str = "io.kubernetes.pod.uid";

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

pub(crate) async fn sandbox(socket: &Path, pod_uid: &str) -> Result<Sandbox> {
    let channel = Endpoint::from_shared(format!("unix://{}", socket.display()))?.connect().await?;
    let mut runtime = Grpc::new(channel);

    let filter = Filter { state: Some(()), labels: [(POD_UID_LABEL.into(), pod_uid.into())].into() };
    let mut ready: ListReply = call(&mut runtime, "ListPodSandbox", ListRequest { filter: Some(filter) }).await?;
    let id = ready.items.pop().context("none is ready")?.id;

    let request = StatusRequest { id: id.clone(), verbose: true };
    let status: StatusReply = call(&mut runtime, "PodSandboxStatus", request).await?;
    let details = status.info.get("info").context("the runtime gives no details of it")?;
    let netns = network_namespace(&serde_json::from_str(details)?).context("it has no network namespace")?;
    Ok(Sandbox { id, netns })
}

fn network_namespace(details: &Value) -> Option<String> {
    let namespaces = details["runtimeSpec"]["linux"]["namespaces"].as_array()?;
    let network = namespaces.iter().find(|namespace| namespace["type"] == "network")?;
    network["path"].as_str().map(Into::into)
}

async fn call<R: Message + Default + 'static>(
    runtime: &mut Grpc<Channel>,
    method: &str,
    request: impl Message + 'static,
) -> Result<R> {
    runtime.ready().await?;
    let path = format!("/runtime.v1.RuntimeService/{method}").try_into()?;
    match runtime.unary(tonic::Request::new(request), path, tonic_prost::ProstCodec::default()).await {
        Ok(reply) => Ok(reply.into_inner()),
        Err(status) => Err(anyhow!("{method}: {}", status.message())),
    }
}
