//! Receives OTLP traces on loopback, by gRPC and by HTTP on one port.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{KeyValue, any_value::Value},
};
use parking_lot::Mutex;
use prost::Message;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;

/// A compression flag and a length come before each gRPC message.
const GRPC_PREFIX: usize = 5;

#[derive(Clone, Debug)]
pub struct Span {
    pub name: String,
    /// These three are in hex. A root's parent is empty.
    pub trace: String,
    pub id: String,
    pub parent: String,
    /// Its own and its resource's.
    pub attributes: BTreeMap<String, String>,
    pub by_grpc: bool,
    /// Everything in it, events included.
    pub dump: String,
}

pub struct Collector {
    pub url: String,
    spans: Arc<Mutex<Vec<Span>>>,
    _server: AbortOnDropHandle<()>,
}

impl Collector {
    pub async fn start() -> Result<Self> {
        let (listener, spans) = (TcpListener::bind("127.0.0.1:0").await?, Arc::new(Mutex::new(Vec::new())));
        let (url, store) = (format!("http://{}", listener.local_addr()?), spans.clone());
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let store = store.clone();
                let service = service_fn(move |request| receive(request, store.clone()));
                connections.spawn(async move {
                    auto::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await
                });
            }
        });
        Ok(Self { url, spans, _server: AbortOnDropHandle::new(server) })
    }

    pub fn spans(&self) -> Vec<Span> {
        self.spans.lock().clone()
    }
}

fn texts(attributes: &[KeyValue]) -> impl Iterator<Item = (String, String)> {
    attributes.iter().filter_map(|one| match one.value.as_ref()?.value.as_ref()? {
        Value::StringValue(text) => Some((one.key.clone(), text.clone())),
        Value::IntValue(number) => Some((one.key.clone(), number.to_string())),
        _ => None,
    })
}

async fn receive(
    request: Request<Incoming>,
    store: Arc<Mutex<Vec<Span>>>,
) -> Result<Response<impl hyper::body::Body<Data = Bytes, Error = std::convert::Infallible>>> {
    let by_grpc = request.uri().path().ends_with("TraceService/Export");
    anyhow::ensure!(by_grpc || request.uri().path() == "/v1/traces", "no such path");
    let (prefix, body) = (GRPC_PREFIX * usize::from(by_grpc), request.into_body().collect().await?.to_bytes());
    for batch in ExportTraceServiceRequest::decode(body.get(prefix..).unwrap_or_default())?.resource_spans {
        let resource = batch.resource.unwrap_or_default().attributes;
        store.lock().extend(batch.scope_spans.iter().flat_map(|scope| &scope.spans).map(|span| Span {
            name: span.name.clone(),
            trace: hex::encode(&span.trace_id),
            id: hex::encode(&span.span_id),
            parent: hex::encode(&span.parent_span_id),
            attributes: texts(&resource).chain(texts(&span.attributes)).collect(),
            by_grpc,
            dump: format!("{span:?}"),
        }));
    }
    let trailers = by_grpc
        .then(|| Ok(HeaderMap::from_iter([(http::HeaderName::from_static("grpc-status"), HeaderValue::from(0))])));
    let response =
        Response::builder().header("content-type", if by_grpc { "application/grpc" } else { "application/x-protobuf" });
    Ok(response.body(Full::new(Bytes::from(vec![0; prefix])).with_trailers(std::future::ready(trailers)))?)
}
