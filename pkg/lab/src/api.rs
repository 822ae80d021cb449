//! A small client that speaks paths and JSON, as a person with `kubectl --raw` would.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt, stream};
use http::{Method, Request, header::CONTENT_TYPE};
use serde_json::{Value, json};

use crate::eventually;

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

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn version(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"]).parse().unwrap_or(0)
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The condition of this type in an object's status; null if there is none.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|one| one["type"] == kind).unwrap_or(&Value::Null)
}

/// The path of an object's collection.
pub fn collection(object: &Value) -> String {
    let (version, kind) = (text(&object["apiVersion"]), text(&object["kind"]).to_lowercase());
    let plural = match kind.strip_suffix('y').filter(|stem| !stem.ends_with('a')) {
        Some(stem) => format!("{stem}ies"),
        None if kind == "networkattachmentdefinition" => "network-attachment-definitions".into(),
        None => format!("{kind}{}", if kind.ends_with('s') { "es" } else { "s" }),
    };
    let root = if version.contains('/') { "apis" } else { "api" };
    match text(&object["metadata"]["namespace"]) {
        "" => format!("/{root}/{version}/{plural}"),
        namespace => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
    }
}

pub fn path(object: &Value) -> String {
    format!("{}/{}", collection(object), name(object))
}

/// A CRD that takes any object of its kind, to stand in for another project's.
pub fn open_crd(api_version: &str, kind: &str, namespaced: bool) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let path = collection(&json!({"kind": kind}));
    let plural = path.rsplit('/').next().unwrap_or_default();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}},
        "spec": {
            "group": group,
            "scope": if namespaced { "Namespaced" } else { "Cluster" },
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "subresources": {"status": {}}, "schema": schema}],
        },
    })
}

/// Every document of a YAML text.
pub fn documents(yaml: &str) -> Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple::<Value>(yaml)?.into_iter().filter(|one| !one.is_null()).collect())
}

impl Api {
    pub fn new(config: kube::Config) -> Result<Self> {
        Ok(Self { client: config.try_into()? })
    }

    pub async fn text(&self, path: &str) -> Result<String> {
        Ok(self.client.request_text(Request::get(path).body(Vec::new())?).await?)
    }

    async fn send(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<Value> {
        let request = Request::builder().method(&method).uri(path).header(CONTENT_TYPE, content_type);
        let reply = self.client.request_text(request.body(body.to_string().into_bytes())?).await;
        Ok(serde_json::from_str(&reply.with_context(|| format!("{method} {path}"))?)?)
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.text(path).await.with_context(|| format!("GET {path}"))?)?)
    }

    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(path).await?["items"].take())?)
    }

    pub async fn create(&self, object: &Value) -> Result<Value> {
        self.send(Method::POST, &collection(object), "application/json", object).await
    }

    pub async fn create_all(&self, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        stream::iter(objects)
            .map(Ok)
            .try_for_each_concurrent(8, async |object| self.create(&object).await.map(drop))
            .await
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
        for spec in objects.iter().filter(|one| one["kind"] == "CustomResourceDefinition").map(|crd| &crd["spec"]) {
            let group = format!("/apis/{}/{}", text(&spec["group"]), text(&spec["versions"][0]["name"]));
            eventually("a CRD to be served", async || {
                ensure!(
                    items(&self.get(&group).await?["resources"])
                        .iter()
                        .any(|one| one["name"] == spec["names"]["plural"])
                );
                Ok(())
            })
            .await?;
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
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).await?;
        let account =
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}});
        self.apply(&account).await.map(drop)
    }

    /// Waits until `check` accepts the object, and returns it.
    pub async fn until(&self, path: &str, what: &str, check: impl Fn(&Value) -> bool) -> Result<Value> {
        eventually(what, async || {
            let object = self.get(path).await?;
            ensure!(
                check(&object),
                "{path} has annotations {} and status {}",
                object["metadata"]["annotations"],
                object["status"]
            );
            Ok(object)
        })
        .await
    }

    pub async fn until_gone(&self, path: &str) -> Result<()> {
        eventually("a deletion", async || match self.get(path).await {
            Err(error) if code(&error) == Some(404) => Ok(()),
            found => anyhow::bail!("{path} is still there, with status {}", found?["status"]),
        })
        .await
    }

    /// Lists a collection, then calls `seen(deleted, object)` for that and every later change.
    /// The future fails rather than miss one.
    pub async fn follow<F>(&self, path: &str, mut seen: F) -> Result<impl Future<Output = Result<()>> + Send + use<F>>
    where
        F: FnMut(bool, Value) + Send,
    {
        let (api, path, mut list) = (self.clone(), path.to_owned(), self.get(path).await?);
        let mut at = version(&list);
        serde_json::from_value::<Vec<Value>>(list["items"].take())?.into_iter().for_each(|object| seen(false, object));
        Ok(async move {
            loop {
                let request = Request::get(format!("{path}?watch=true&allowWatchBookmarks=true&resourceVersion={at}"));
                let Ok(stream) = api.client.request_stream(request.body(Vec::new())?).await else {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let mut lines = std::pin::pin!(stream.lines());
                while let Some(mut event) =
                    lines.next().await.and_then(|line| serde_json::from_str::<Value>(&line.ok()?).ok())
                {
                    ensure!(event["type"] != "ERROR", "the watch of {path} lost events: {}", event["object"]);
                    at = version(&event["object"]);
                    if event["type"] != "BOOKMARK" {
                        seen(event["type"] == "DELETED", event["object"].take());
                    }
                }
            }
        })
    }
}
