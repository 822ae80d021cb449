//! Has the Multus daemon run a CNI plugin for a pod.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde_json::{Value, json};
use shoal_runtime::ObjectId;
use tokio::net::UnixStream;

use crate::{
    annotation::{Attachment, Attributes, Request},
    cri::Sandbox,
};

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum Command {
    Add,
    Del,
}

pub(crate) struct Delegate<'a> {
    pub socket: &'a Path,
    pub sandbox: &'a Sandbox,
    pub pod: &'a ObjectId,
    pub uid: &'a str,
}

impl Delegate<'_> {
    pub async fn call(
        &self,
        command: Command,
        interface: &str,
        config: &Value,
        attributes: Option<&Attributes>,
    ) -> Result<Bytes> {
        let arguments = format!(
            "K8S_POD_NAMESPACE={};K8S_POD_NAME={};K8S_POD_UID={}",
            self.pod.namespace(),
            self.pod.name(),
            self.uid
        );
        let env = json!({
            "CNI_COMMAND": command,
            "CNI_CONTAINERID": self.sandbox.id,
            "CNI_NETNS": self.sandbox.netns,
            "CNI_IFNAME": interface,
            "CNI_ARGS": arguments,
        });
        let body = json!({"env": env, "config": BASE64_STANDARD.encode(config.to_string()), "interfaceAttributes": attributes});
        let request =
            http::Request::post("/delegate").header("host", "multus").header("content-type", "application/json");
        let request = request.body(Full::new(Bytes::from(body.to_string())))?;

        let stream = UnixStream::connect(self.socket)
            .await
            .with_context(|| format!("cannot reach Multus at {}", self.socket.display()))?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let exchange = async move {
            let response = sender.send_request(request).await?;
            let (status, reply) = (response.status(), response.into_body().collect().await?.to_bytes());
            ensure!(status.is_success(), "Multus says {status}: {}", String::from_utf8_lossy(&reply).trim());
            Ok(reply)
        };
        tokio::join!(exchange, connection).0
    }

    pub async fn add(&self, request: &Request, config: &Value) -> Result<Attachment> {
        let reply = self.call(Command::Add, &request.interface, config, Some(&request.attributes)).await?;
        let result = &serde_json::from_slice::<Value>(&reply).context("cannot read Multus's reply")?["Result"];
        let all = |field: &str| result[field].as_array().into_iter().flatten();
        let own = all("interfaces")
            .enumerate()
            .find(|(_, one)| one["name"] == *request.interface && one["sandbox"].is_string());
        let ips =
            all("ips").filter(|ip| ip["interface"].is_null() || own.is_none_or(|(index, _)| ip["interface"] == index));
        let ips: Value = ips.filter_map(|ip| ip["address"].as_str()?.split('/').next()).collect();
        let fields = [
            ("ips", ips),
            ("mac", own.map(|(_, one)| one["mac"].clone()).unwrap_or_default()),
            ("dns", result["dns"].clone()),
        ];
        let rest = fields.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.to_owned(), value));
        Ok(Attachment { name: request.network(), interface: request.interface.clone(), rest: rest.collect() })
    }
}
