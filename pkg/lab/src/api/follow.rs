//! A watch that never lists again, so that it shows every change or fails.

use std::{pin::pin, time::Duration};

use anyhow::{Result, ensure};
use futures::{AsyncBufReadExt, StreamExt};
use http::Request;
use serde_json::Value;

use super::{client::Api, object::version};

const RECONNECT_PAUSE: Duration = Duration::from_millis(100);

impl Api {
    /// Lists a collection, then calls `seen(deleted, object)` for that and every later change.
    /// The future fails rather than miss one.
    pub async fn follow<F>(&self, path: &str, mut seen: F) -> Result<impl Future<Output = Result<()>> + Send + use<F>>
    where
        F: FnMut(bool, Value) + Send,
    {
        let mut list = self.get(path).await?;
        for object in serde_json::from_value::<Vec<Value>>(list["items"].take())? {
            seen(false, object);
        }

        let mut watch = Watch { client: self.client.clone(), path: path.to_owned(), version: version(&list), seen };
        Ok(async move {
            loop {
                watch.read_one_connection().await?;
            }
        })
    }
}

struct Watch<F> {
    client: kube::Client,
    path: String,
    /// Of the last event, where the next connection goes on.
    version: u64,
    seen: F,
}

impl<F: FnMut(bool, Value)> Watch<F> {
    async fn read_one_connection(&mut self) -> Result<()> {
        let uri = format!("{}?watch=true&allowWatchBookmarks=true&resourceVersion={}", self.path, self.version);
        let client = self.client.clone();
        let Ok(stream) = client.request_stream(Request::get(uri).body(Vec::new())?).await else {
            tokio::time::sleep(RECONNECT_PAUSE).await;
            return Ok(());
        };

        let mut lines = pin!(stream.lines());
        while let Some(Ok(line)) = lines.next().await {
            // The connection broke in the middle of a line.
            let Ok(event) = serde_json::from_str(&line) else { break };
            self.deliver(event)?;
        }
        Ok(())
    }

    fn deliver(&mut self, mut event: Value) -> Result<()> {
        ensure!(event["type"] != "ERROR", "the watch of {} lost events: {}", self.path, event["object"]);
        self.version = version(&event["object"]);
        if event["type"] != "BOOKMARK" {
            (self.seen)(event["type"] == "DELETED", event["object"].take());
        }
        Ok(())
    }
}
