//! Requests as data, and the fenced way of sending them.

use std::{error::Error as _, fmt::Display, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use http::Method;
use k8s_openapi::jiff::Timestamp;
use kube::{Client, api::ApiResource, core::Status};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep_until, timeout},
};

use crate::{Config, Error, ObjectId, Query, Verb, Write, lease::permit::Permit, shard::Shard, write::Seen};

pub(crate) const LAPSED: &str = "the shard's permit has lapsed";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a pass waits for a watch to show the shard's own write, before it reads instead.
const WATCH_GRACE: Duration = Duration::from_millis(150);

/// Why a step failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// The HTTP status, if the API server answered.
    pub code: Option<u16>,
    /// What went wrong.
    pub message: String,
    /// The write that failed, if it was one.
    pub write: Option<Box<Write>>,
    /// When the pass that planned it began.
    pub at: Timestamp,
    pub(crate) fenced: bool,
}

impl Failure {
    pub(crate) fn other(message: impl Display) -> Self {
        Self { code: None, message: message.to_string(), write: None, at: Timestamp::UNIX_EPOCH, fenced: false }
    }

    pub(crate) fn http(code: u16, message: impl Display) -> Self {
        Self { code: Some(code), ..Self::other(message) }
    }

    /// The message without what it quotes from the request, which may be a secret.
    pub fn redacted(&self) -> String {
        let Some(write) = &self.write else { return self.message.clone() };
        let (mut message, mut values) = (self.message.clone(), vec![&write.body["spec"], &write.body["data"]]);
        while let Some(value) = values.pop() {
            match value {
                Value::String(text) if !text.is_empty() => message = message.replace(&value.to_string(), "\"…\""),
                Value::Array(items) => values.extend(items),
                Value::Object(fields) => values.extend(fields.values()),
                Value::String(_) | Value::Number(_) | Value::Bool(_) | Value::Null => {}
            }
        }
        message
    }

    /// The plan was made from a stale object, which is an outcome rather than an error.
    pub(crate) fn is_race(&self) -> bool {
        matches!(self.code, Some(404 | 409))
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        let causes = status.details.iter().flat_map(|details| &details.causes).map(|cause| cause.message.as_str());
        let unsaid = causes.filter(|cause| !status.message.contains(cause));
        Self::http(status.code, [status.message.as_str()].into_iter().chain(unsaid).collect::<Vec<_>>().join(" "))
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        status(&error).map_or_else(|| Self::other(describe(&error)), |status| status.clone().into())
    }
}

pub(crate) fn status(error: &kube::Error) -> Option<&Status> {
    if let kube::Error::Api(status) = error { Some(status) } else { None }
}

/// The root cause of a client's error, which kube's own message often leaves out.
pub fn describe(error: &kube::Error) -> String {
    let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    status(error).map_or_else(|| cause.map_or_else(|| error.to_string(), ToString::to_string), |s| s.message.clone())
}

/// A client that never retries on its own, since a retry would skip the deadline check.
pub(crate) fn client(mut config: kube::Config) -> Result<Client, Error> {
    config.default_retry = false;
    Client::try_from(config).map_err(|error| Error::Client(error.into()))
}

pub(crate) fn query_string<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let given = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
}

/// A request with its preconditions in place.
#[derive(Clone, Debug)]
pub(crate) enum Call {
    List(Query),
    Write { write: Write, body: Value },
}

impl Call {
    pub fn list(query: &Query) -> Self {
        Self::List(query.clone())
    }

    /// `label` is the shard label to add, where the request can carry one.
    pub fn write(write: &Write, seen: Option<&Seen>, label: Option<(&str, String)>) -> Result<Self, Failure> {
        let mut body = Value::clone(&write.body);
        let malformed = || Failure::other("the body is not an object with an object as its metadata");
        if !body.is_object() || !(body["metadata"].is_object() || body["metadata"].is_null()) {
            return Err(malformed());
        }
        if let Some((key, value)) = label {
            json_patch::merge(&mut body, &json!({"metadata": {"labels": {key: value}}}));
        }
        let seen = || seen.ok_or_else(|| Failure::other("it follows a create that was not made"));
        match write.verb {
            Verb::Create => {}
            Verb::Merge | Verb::Strategic => body["metadata"]["resourceVersion"] = json!(seen()?.version.to_string()),
            Verb::Set => {
                let version = seen()?.version.to_string();
                let fields = body.as_object().into_iter().flatten();
                let adds =
                    fields.map(|(field, value)| json!({"op": "add", "path": format!("/{field}"), "value": value}));
                let check = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version});
                body = adds.chain([check]).collect();
            }
            Verb::Delete => body["preconditions"] = json!({"uid": seen()?.uid}),
            Verb::Post => {
                body["metadata"] = json!({"name": write.id.name(), "uid": seen()?.uid});
                if let Some(options) = body.get_mut("deleteOptions").and_then(Value::as_object_mut) {
                    options.insert("preconditions".into(), json!({"uid": seen()?.uid}));
                }
            }
        }
        Ok(Self::Write { write: write.clone(), body })
    }

    pub fn request(&self, extra: &str) -> Result<http::Request<Vec<u8>>, Failure> {
        let request = match self {
            Self::List(query) => {
                let limit = query.limit.map(|limit| limit.to_string()).unwrap_or_default();
                let (labels, fields) = (query.labels.join(","), query.fields.join(","));
                let options =
                    query_string([("labelSelector", &*labels), ("fieldSelector", &fields), ("limit", &limit)]);
                let scope = ObjectId::namespaced(query.namespace.as_deref().unwrap_or_default(), "");
                let options = [&options, extra].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>();
                http::Request::get(format!("{}?{}", collection(&query.resource, &scope), options.join("&")))
                    .body(vec![])
            }
            Self::Write { write, body } => {
                let mut path = collection(write.resource(), &write.id);
                if write.verb != Verb::Create {
                    if matches!(write.id.name(), "" | "." | "..") {
                        return Err(Failure::other("the object has no name"));
                    }
                    path = format!("{path}/{}", escape(write.id.name()));
                }
                path.extend(write.subresource.into_iter().flat_map(|subresource| ["/", subresource]));
                let (method, content_type) = match write.verb {
                    Verb::Create | Verb::Post => (Method::POST, "application/json"),
                    Verb::Delete => (Method::DELETE, "application/json"),
                    Verb::Merge => (Method::PATCH, "application/merge-patch+json"),
                    Verb::Strategic => (Method::PATCH, "application/strategic-merge-patch+json"),
                    Verb::Set => (Method::PATCH, "application/json-patch+json"),
                };
                let request = http::Request::builder().method(method).uri(format!("{path}?fieldManager=shoal"));
                request
                    .header(http::header::CONTENT_TYPE, content_type)
                    .body(serde_json::to_vec(body).map_err(Failure::other)?)
            }
        };
        request.map_err(Failure::other)
    }
}

fn escape(segment: &str) -> String {
    form_urlencoded::byte_serialize(segment.as_bytes()).collect()
}

fn collection(resource: &ApiResource, id: &ObjectId) -> String {
    let root = if resource.group.is_empty() { "api" } else { "apis" };
    match id.namespace() {
        "" => format!("/{root}/{}/{}", resource.api_version, resource.plural),
        namespace => format!("/{root}/{}/namespaces/{}/{}", resource.api_version, escape(namespace), resource.plural),
    }
}

/// What a pass needs from outside: the API server, or the simulator.
pub(crate) trait Transport: Send + Sync {
    /// The reply's body.
    fn send<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<String, Failure>>;
    /// Fails unless the shard may act now.
    fn check_permit(&self) -> Result<(), Failure>;
    /// Waits for a turn to work on one subject.
    fn slot(&self) -> BoxFuture<'_, Option<OwnedSemaphorePermit>>;
    /// Gives the watches a moment to show the shard's own writes.
    fn await_watch<'a>(&'a self, shard: &'a Shard) -> BoxFuture<'a, ()>;
    fn now(&self) -> Instant;
}

/// The limits that a controller's shards share.
pub(crate) struct Throttle {
    slots: Arc<Semaphore>,
    gap: Option<Duration>,
    next_write: Mutex<Instant>,
}

impl Throttle {
    pub fn new(config: &Config) -> Self {
        let slots = Arc::new(Semaphore::new(config.concurrency.get() as usize));
        let gap = config.write_rate.map(|rate| Duration::from_secs(1) / rate.get());
        Self { slots, gap, next_write: Mutex::new(Instant::now()) }
    }

    pub async fn pace(&self) {
        if let Some(gap) = self.gap {
            let turn = {
                let mut next = self.next_write.lock();
                let turn = Instant::now().max(*next);
                *next = turn + gap;
                turn
            };
            sleep_until(turn).await;
        }
    }
}

/// Sends a write only while the shard's permit is valid.
pub(crate) struct Fenced {
    pub client: Client,
    pub permit: Arc<Permit>,
    pub throttle: Arc<Throttle>,
}

impl Transport for Fenced {
    fn send<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<String, Failure>> {
        async move {
            let request = call.request("")?;
            if matches!(call, Call::Write { .. }) {
                tokio::select! {
                    () = self.throttle.pace() => {}
                    () = self.permit.closed() => {}
                }
            }
            // Last, so that nothing waits between the check and the send.
            self.check_permit()?;
            let reply = timeout(REQUEST_TIMEOUT, self.client.request_text(request)).await;
            let reply = reply.map_err(|_| Failure::other("no answer in time"))??;
            if matches!(call, Call::Write { .. }) {
                self.permit.note_progress();
            }
            Ok(reply)
        }
        .boxed()
    }

    fn check_permit(&self) -> Result<(), Failure> {
        self.permit.is_valid().then_some(()).ok_or_else(|| Failure { fenced: true, ..Failure::other(LAPSED) })
    }

    fn slot(&self) -> BoxFuture<'_, Option<OwnedSemaphorePermit>> {
        async {
            tokio::select! {
                slot = self.throttle.slots.clone().acquire_owned() => slot.ok(),
                () = self.permit.closed() => None,
            }
        }
        .boxed()
    }

    fn await_watch<'a>(&'a self, shard: &'a Shard) -> BoxFuture<'a, ()> {
        let cleared = async {
            loop {
                let news = shard.news.notified();
                if !shard.awaits_watch() {
                    return;
                }
                news.await;
            }
        };
        timeout(WATCH_GRACE, cleared).map(drop).boxed()
    }

    fn now(&self) -> Instant {
        Instant::now()
    }
}
