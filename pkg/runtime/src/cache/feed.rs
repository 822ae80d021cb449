//! Lists and watches one selection of one kind, for ever.
//!
//! A broken or silent watch resumes from its last version, and misses nothing. If that version
//! has expired it lists again: states in between are missed, but never the latest. The cache keeps
//! its old contents until the new list is whole.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures::AsyncBufReadExt;
use kube::Client;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::{debug, warn};

use super::decode::{Envelope, Page};
use crate::{
    Failure, Query,
    replica::{FeedId, RingCache},
    transport::{Call, query_string},
};

/// Small, because every shard may have a page in memory at once.
const PAGE_SIZE: u32 = 100;
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(2);
const MISSING_KIND_RETRY: Duration = Duration::from_secs(5);

/// A running feed; dropping it stops it.
pub(crate) struct Feed {
    wanted: watch::Sender<u64>,
    listed: watch::Receiver<u64>,
    _task: AbortOnDropHandle<()>,
}

impl Feed {
    pub fn spawn(client: Client, replica: &Arc<RingCache>, id: FeedId, silence: Duration) -> Self {
        let (wanted, wants) = watch::channel(0);
        let (done, listed) = watch::channel(0);
        let runner = Runner { client, query: replica.query(id), replica: Arc::downgrade(replica), id, silence };
        Self { wanted, listed, _task: AbortOnDropHandle::new(tokio::spawn(runner.run(wants, done))) }
    }

    /// Ends once a list that began after this call is in the cache.
    pub fn refresh(&self) -> impl Future<Output = ()> + use<> {
        let mut ticket = 0;
        self.wanted.send_modify(|wanted| {
            *wanted += 1;
            ticket = *wanted;
        });
        let mut listed = self.listed.clone();
        async move {
            if listed.wait_for(|listed| *listed >= ticket).await.is_err() {
                // The feed has stopped. An unsynced cache must never pass for a synced one.
                std::future::pending::<()>().await;
            }
        }
    }
}

struct Runner {
    client: Client,
    replica: Weak<RingCache>,
    id: FeedId,
    query: Query,
    silence: Duration,
}

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// A watch event's type and object.
fn split(line: &str) -> serde_json::Result<(&str, &str)> {
    // The API server's own layout needs no reading of the whole object.
    let plain = || line.strip_prefix(r#"{"type":""#)?.strip_suffix("}}\n")?.split_once(r#"","object":"#);
    match plain().filter(|(kind, _)| kind.bytes().all(|byte| byte.is_ascii_uppercase())) {
        Some((kind, object)) => Ok((kind, &line[line.len() - object.len() - 3..line.len() - 2])),
        None => serde_json::from_str::<Line<'_>>(line).map(|line| (line.kind, line.object.get())),
    }
}

impl Runner {
    async fn run(self, mut wanted: watch::Receiver<u64>, listed: watch::Sender<u64>) {
        let mut retry = FIRST_RETRY;
        let _ = wanted.wait_for(|wanted| *wanted > 0).await;
        loop {
            let ticket = *wanted.borrow_and_update();
            let Some(replica) = self.replica.upgrade() else { return };
            match self.list(&replica).await {
                Ok(version) => {
                    listed.send_replace(ticket);
                    let started = Instant::now();
                    tokio::select! {
                        biased;
                        _ = wanted.changed() => {}
                        () = self.follow(&replica, version) => self.pause(&mut retry, started).await,
                    }
                }
                Err(failure) if failure.code == Some(404) && replica.source(self.id.input).optional => {
                    replica.kind_missing(self.id);
                    listed.send_replace(ticket);
                    let _ = timeout(MISSING_KIND_RETRY, wanted.changed()).await;
                }
                Err(failure) => {
                    // The first tries are routine: a new CRD answers 429 while its cache warms up.
                    if retry == FIRST_RETRY * 8 {
                        warn!(kind = self.query.kind(), error = failure.message, "cannot list; retrying");
                    }
                    self.pause(&mut retry, Instant::now()).await;
                }
            }
        }
    }

    /// Backs off, unless the last attempt ran for a good while.
    async fn pause(&self, retry: &mut Duration, started: Instant) {
        if started.elapsed() > self.silence.min(LONGEST_RETRY * 2) / 2 {
            *retry = FIRST_RETRY;
        } else {
            sleep(retry.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            *retry = (*retry * 2).min(LONGEST_RETRY);
        }
    }

    async fn list(&self, replica: &RingCache) -> Result<u64, Failure> {
        let (mut entries, mut next_page) = (Vec::new(), String::new());
        let call = Call::list(&self.query.clone().limit(PAGE_SIZE));
        loop {
            let request = call.request(&query_string([("continue", next_page.as_str())]))?;
            let text = timeout(LIST_TIMEOUT, self.client.request_text(request)).await.map_err(Failure::other)??;
            let page: Page<'_> = serde_json::from_str(&text).map_err(Failure::other)?;
            for item in &page.items {
                let entry = replica.decode(self.id.input, self.id.shard, item.get())?;
                entries.extend(replica.keep(self.id, entry));
            }
            replica.metrics.received(text.len());
            if page.metadata.next_page.is_empty() {
                replica.listed(self.id, entries, page.metadata.version());
                return Ok(page.metadata.version());
            }
            next_page = page.metadata.next_page;
        }
    }

    /// Ends when only a new list can catch up.
    async fn follow(&self, replica: &RingCache, mut version: u64) {
        let mut retry = FIRST_RETRY;
        loop {
            let started = Instant::now();
            if let Err(failure) = self.watch(replica, &mut version).await {
                debug!(kind = self.query.kind(), error = failure.message, "a watch ended");
                if matches!(failure.code, Some(400..=428 | 504)) {
                    return;
                }
            }
            self.pause(&mut retry, started).await;
        }
    }

    async fn watch(&self, replica: &RingCache, version: &mut u64) -> Result<(), Failure> {
        let from = version.to_string();
        let extra = query_string([("watch", "true"), ("allowWatchBookmarks", "true"), ("resourceVersion", &from)]);
        let request = Call::list(&self.query).request(&extra)?;
        let silent = |_| {
            replica.metrics.silent_watch();
            Failure::other("the watch fell silent")
        };
        let stream = timeout(self.silence, self.client.request_stream(request)).await.map_err(silent)??;
        let mut stream = std::pin::pin!(stream);
        loop {
            let mut text = String::new();
            if timeout(self.silence, stream.read_line(&mut text)).await.map_err(silent)?.map_err(Failure::other)? == 0 {
                return Ok(());
            }
            replica.metrics.received(text.len());
            let (kind, json) = split(&text).map_err(Failure::other)?;
            *version = match kind {
                "ERROR" => {
                    return Err(serde_json::from_str::<kube::core::Status>(json).map_err(Failure::other)?.into());
                }
                "BOOKMARK" => serde_json::from_str::<Envelope<'_>>(json).map_err(Failure::other)?.metadata.version(),
                kind => {
                    let entry = replica.decode(self.id.input, self.id.shard, json)?;
                    let version = entry.version;
                    if kind == "DELETED" {
                        replica.left(self.id, &entry)
                    } else {
                        replica.arrived(self.id, entry)
                    }
                    version
                }
            };
            replica.advance(self.id, *version);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_event_is_split_in_any_layout() {
        for line in ["{\"type\":\"ADDED\",\"object\":{\"a\":{}}}\n", "{\"object\": {\"a\":{}}, \"type\": \"ADDED\"}"] {
            assert_eq!(super::split(line).unwrap(), ("ADDED", r#"{"a":{}}"#));
        }
    }
}
