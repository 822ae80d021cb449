//! Requests, and waiting for their effects.

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, Request, header::CONTENT_TYPE};
use k8s_openapi::{
    api::core::v1::{Namespace, ServiceAccount},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde_json::{Value, json};

use super::object::{collection, documents, items, path, text};
use crate::wait::eventually;

const CREATES_AT_ONCE: usize = 8;

#[derive(Clone)]
pub struct Api {
    pub client: kube::Client,
}

/// The HTTP status of an error from [`Api`], if the server gave one.
pub fn code(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    }
}

impl Api {
    pub fn new(config: kube::Config) -> Result<Self> {
        Ok(Self { client: config.try_into()? })
    }

    pub async fn text(&self, path: &str) -> Result<String> {
        Ok(self.client.request_text(Request::get(path).body(Vec::new())?).await?)
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        let reply = self.text(path).await.with_context(|| format!("GET {path}"))?;
        Ok(serde_json::from_str(&reply)?)
    }

    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(path).await?["items"].take())?)
    }

    async fn send(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<Value> {
        let request = Request::builder().method(&method).uri(path).header(CONTENT_TYPE, content_type);
        let request = request.body(body.to_string().into_bytes())?;
        let reply = self.client.request_text(request).await.with_context(|| format!("{method} {path}"))?;
        Ok(serde_json::from_str(&reply)?)
    }

    pub async fn create(&self, object: &Value) -> Result<Value> {
        self.send(Method::POST, &collection(object), "application/json", object).await
    }

    pub async fn create_all(&self, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        let create = async |object| self.create(&object).await.map(drop);
        stream::iter(objects).map(Ok).try_for_each_concurrent(CREATES_AT_ONCE, create).await
    }

    /// Server-side apply.
    pub async fn apply(&self, object: &Value) -> Result<Value> {
        let path = format!("{}?fieldManager=lab&force=true", path(object));
        self.send(Method::PATCH, &path, "application/apply-patch+yaml", object).await
    }

    /// Applies every document, and waits for CRDs among them to be served.
    pub async fn apply_yaml(&self, yaml: &str) -> Result<()> {
        self.apply_all(&documents(yaml)?).await
    }

    /// Like [`Api::apply_yaml`].
    pub async fn apply_all(&self, objects: &[Value]) -> Result<()> {
        for object in objects {
            self.apply(object).await?;
        }
        for crd in objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition") {
            self.until_served(crd).await?;
        }
        Ok(())
    }

    pub async fn merge(&self, path: &str, patch: Value) -> Result<Value> {
        self.send(Method::PATCH, path, "application/merge-patch+json", &patch).await
    }

    pub async fn strategic(&self, path: &str, patch: Value) -> Result<Value> {
        self.send(Method::PATCH, path, "application/strategic-merge-patch+json", &patch).await
    }

    pub async fn delete(&self, path: &str) -> Result<Value> {
        self.delete_with(path, json!({})).await
    }

    pub async fn delete_with(&self, path: &str, options: Value) -> Result<Value> {
        self.send(Method::DELETE, path, "application/json", &options).await
    }

    /// Makes a namespace that takes pods at once.
    pub async fn namespace(&self, name: &str) -> Result<()> {
        let metadata = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
        self.apply(&json!(Namespace { metadata, ..Namespace::default() })).await?;

        let metadata = ObjectMeta { name: Some("default".into()), namespace: Some(name.into()), ..Default::default() };
        self.apply(&json!(ServiceAccount { metadata, ..ServiceAccount::default() })).await?;
        Ok(())
    }

    /// Waits until `check` accepts the object, and returns it.
    pub async fn until(&self, path: &str, what: &str, check: impl Fn(&Value) -> bool) -> Result<Value> {
        eventually(what, async || {
            let object = self.get(path).await?;
            let annotations = &object["metadata"]["annotations"];
            ensure!(check(&object), "{path} has annotations {annotations} and status {}", object["status"]);
            Ok(object)
        })
        .await
    }

    pub async fn until_gone(&self, path: &str) -> Result<()> {
        eventually("a deletion", async || match self.get(path).await {
            Ok(object) => bail!("{path} is still there, with status {}", object["status"]),
            Err(error) if code(&error) == Some(404) => Ok(()),
            Err(error) => Err(error),
        })
        .await
    }

    async fn until_served(&self, crd: &Value) -> Result<()> {
        let spec = &crd["spec"];
        let discovery = format!("/apis/{}/{}", text(&spec["group"]), text(&spec["versions"][0]["name"]));
        let plural = &spec["names"]["plural"];
        eventually("a CRD to be served", async || {
            let served = self.get(&discovery).await?;
            let is_listed = items(&served["resources"]).iter().any(|resource| resource["name"] == *plural);
            ensure!(is_listed, "{discovery} does not list {plural}");
            Ok(())
        })
        .await
    }
}
