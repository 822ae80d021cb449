//! Receives OTLP traces on loopback, by gRPC and by HTTP on one port.

use std::{collections::BTreeMap, convert::Infallible, future::ready, sync::Arc};

use anyhow::{Result, bail};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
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

type Store = Arc<Mutex<Vec<Span>>>;
type Reply = BoxBody<Bytes, Infallible>;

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
    spans: Store,
    _server: AbortOnDropHandle<()>,
}

impl Collector {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let spans = Store::default();
        let server = tokio::spawn(serve(listener, spans.clone()));
        Ok(Self { url, spans, _server: AbortOnDropHandle::new(server) })
    }

    pub fn spans(&self) -> Vec<Span> {
        self.spans.lock().clone()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Protocol {
    Grpc,
    Http,
}

impl Protocol {
    fn of(path: &str) -> Result<Self> {
        match path {
            "/v1/traces" => Ok(Self::Http),
            _ if path.ends_with("TraceService/Export") => Ok(Self::Grpc),
            _ => bail!("no such path"),
        }
    }

    /// A compression flag and a length come before each gRPC message.
    fn prefix_bytes(self) -> usize {
        match self {
            Self::Grpc => 5,
            Self::Http => 0,
        }
    }

    /// An empty message, which says that all was accepted.
    fn acceptance(self) -> Result<Response<Reply>> {
        let message = Full::new(Bytes::from(vec![0; self.prefix_bytes()]));
        let response = match self {
            Self::Grpc => {
                let trailers = HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), HeaderValue::from(0))]);
                let body = message.with_trailers(ready(Some(Ok(trailers))));
                Response::builder().header(CONTENT_TYPE, "application/grpc").body(body.boxed())
            }
            Self::Http => Response::builder().header(CONTENT_TYPE, "application/x-protobuf").body(message.boxed()),
        };
        Ok(response?)
    }
}

async fn serve(listener: TcpListener, store: Store) {
    // Dropping the set closes every connection.
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let store = store.clone();
        let service = service_fn(move |request| receive(request, store.clone()));
        connections.spawn(async move {
            auto::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await
        });
    }
}

async fn receive(request: Request<Incoming>, store: Store) -> Result<Response<Reply>> {
    let protocol = Protocol::of(request.uri().path())?;
    let body = request.into_body().collect().await?.to_bytes();
    let export = ExportTraceServiceRequest::decode(body.get(protocol.prefix_bytes()..).unwrap_or_default())?;

    for batch in export.resource_spans {
        let resource = batch.resource.unwrap_or_default().attributes;
        let spans = batch.scope_spans.iter().flat_map(|scope| &scope.spans).map(|span| Span {
            name: span.name.clone(),
            trace: hex::encode(&span.trace_id),
            id: hex::encode(&span.span_id),
            parent: hex::encode(&span.parent_span_id),
            attributes: resource.iter().chain(&span.attributes).filter_map(as_text).collect(),
            by_grpc: protocol == Protocol::Grpc,
            dump: format!("{span:?}"),
        });
        store.lock().extend(spans);
    }
    protocol.acceptance()
}

/// The key and value of an attribute that is a string or an integer.
fn as_text(attribute: &KeyValue) -> Option<(String, String)> {
    let text = match attribute.value.as_ref()?.value.as_ref()? {
        Value::StringValue(text) => text.clone(),
        Value::IntValue(number) => number.to_string(),
        _ => return None,
    };
    Some((attribute.key.clone(), text))
}
