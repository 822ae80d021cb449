//! Logs and traces.

mod logs;
mod traces;

use anyhow::Result;
use tracing_subscriber::{layer::SubscriberExt, util::SubscriberInitExt};

pub use self::{
    logs::Args,
    traces::{Traces, join_trace},
};

/// Call it inside a Tokio runtime. Dropping the result sends the last spans.
pub fn start(args: &Args, identity: &str) -> Result<Option<Traces>> {
    let traces = Traces::from_env(identity)?;
    tracing_subscriber::registry().with(traces.as_ref().map(Traces::layer)).with(logs::layer(args)).init();
    Ok(traces)
}
