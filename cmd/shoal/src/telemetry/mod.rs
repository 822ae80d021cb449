//! Logs.

use std::io::IsTerminal;

use anyhow::Result;
use tracing_subscriber::EnvFilter;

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

pub fn start(args: &Args) -> Result<()> {
    let level = format!("{:?}", args.log_level).to_lowercase();
    // Dependencies log whole objects below `error`, and objects may hold secrets.
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(format!("off,shoal={level}")));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    match args.log_encoder {
        Encoder::Json => logs.json().flatten_event(true).init(),
        Encoder::Console => logs.with_ansi(std::io::stderr().is_terminal()).init(),
    }
    Ok(())
}
