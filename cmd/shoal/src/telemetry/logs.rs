//! Log lines, and the flags that choose them.

use std::{
    fmt,
    io::{self, IsTerminal},
};

use opentelemetry::trace::TraceContextExt;
use tracing::{Event, Subscriber};
use tracing_subscriber::{
    EnvFilter, Layer,
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
};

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

pub(super) fn layer<S>(args: &Args) -> impl Layer<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr);
    let lines = match args.log_encoder {
        Encoder::Json => lines.json().flatten_event(true).map_event_format(WithTraceIds).boxed(),
        Encoder::Console => lines.with_ansi(io::stderr().is_terminal()).boxed(),
    };
    lines.with_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| own_logs(args.log_level)))
}

/// Dependencies log whole objects below `error`, and objects may hold secrets.
fn own_logs(level: Level) -> EnvFilter {
    EnvFilter::new(match level {
        Level::Debug => "off,shoal=debug",
        Level::Info => "off,shoal=info",
        Level::Warn => "off,shoal=warn",
        Level::Error => "off,shoal=error",
    })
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
