//! Logs and traces.

mod traces;

use std::{fmt, io::IsTerminal};

use anyhow::Result;
use opentelemetry::trace::TraceContextExt;
use tracing::{Event, Subscriber};
use tracing_subscriber::{
    EnvFilter, Layer,
    filter::Targets,
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    layer::SubscriberExt,
    registry::LookupSpan,
    util::SubscriberInitExt,
};

pub use self::traces::{Traces, join_trace};

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Logs")]
#[group(skip)]
pub struct Args {
    /// The least severe level to log. RUST_LOG overrides it
    #[arg(long, env = "LOG_LEVEL", default_value = "info", ignore_case = true)]
    log_level: Level,
    /// The format of log lines
    #[arg(long, env = "LOG_ENCODER", default_value = "json", ignore_case = true)]
    log_encoder: Encoder,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Level {
    Debug,
    Info,
    Warn,
    #[value(alias = "panic", alias = "fatal")]
    Error,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Encoder {
    Json,
    Console,
}

/// Call it inside a Tokio runtime. Dropping the result sends the last spans.
pub fn start(args: &Args, identity: &str) -> Result<Option<Traces>> {
    let traces = Traces::from_env(identity)?;
    let level = format!("{:?}", args.log_level).to_lowercase();
    // Dependencies log whole objects below `error`, and objects may hold secrets.
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(format!("off,shoal={level}")));
    let logs = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let logs = match args.log_encoder {
        Encoder::Json => logs.json().flatten_event(true).map_event_format(WithTraceIds).boxed(),
        Encoder::Console => logs.with_ansi(std::io::stderr().is_terminal()).boxed(),
    };
    let spans = traces.as_ref().map(|traces| {
        let layer = tracing_opentelemetry::layer().with_tracer(traces.tracer());
        let layer = layer.with_location(false).with_threads(false).with_tracked_inactivity(false).with_target(false);
        layer.with_filter(Targets::new().with_target("shoal", tracing::Level::INFO))
    });
    tracing_subscriber::registry().with(spans).with(logs.with_filter(filter)).init();
    Ok(traces)
}

/// Adds `trace_id` and `span_id` to a JSON line that is logged inside a span.
struct WithTraceIds<F>(F);

impl<S, N, F> FormatEvent<S, N> for WithTraceIds<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(&self, cx: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let span = opentelemetry::Context::map_current(|current| current.span().span_context().clone());
        if !span.is_valid() {
            return self.0.format_event(cx, writer, event);
        }
        let mut line = String::new();
        self.0.format_event(cx, Writer::new(&mut line), event)?;
        let fields = line.trim_end().strip_suffix('}').ok_or(fmt::Error)?;
        writeln!(writer, r#"{fields},"trace_id":"{}","span_id":"{}"}}"#, span.trace_id(), span.span_id())
    }
}
