//! Logs and traces.

mod logs;
mod traces;

use tracing::warn;
use tracing_subscriber::{layer::SubscriberExt, util::SubscriberInitExt};

pub use self::{
    logs::Args,
    traces::{Traces, join_trace},
};

/// Call it inside a Tokio runtime. Dropping the result sends the last spans.
pub fn start(args: &Args, identity: &str) -> Option<Traces> {
    let traces = Traces::from_env(identity);
    let layer = traces.as_ref().ok().and_then(Option::as_ref).map(Traces::layer);
    tracing_subscriber::registry().with(layer).with(logs::layer(args)).init();
    // As the OpenTelemetry specification asks, a bad value of its variables does not stop the program.
    traces.unwrap_or_else(|error| {
        warn!("no traces are exported: {error:#}");
        None
    })
}
