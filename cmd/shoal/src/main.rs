//! The `shoal` binary: a replica, and the commands that operate one.

mod commands;
mod connect;
mod run;
mod telemetry;

use std::{io::Write, path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand, error::ErrorKind};

/// Kubernetes controllers that scale out.
#[derive(Parser)]
#[command(name = "shoal", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a replica
    Run(Box<run::Args>),
    /// Print every CustomResourceDefinition as YAML
    Crds,
    /// Run one mode of a package on this host, as its pod does
    #[command(version)]
    Agent {
        /// Such as apply, apply-check or interrupt
        mode: String,
        /// Where the host's root is mounted
        root: PathBuf,
        /// The package's directory on the host
        dir: PathBuf,
        /// For interrupt: what to do, as base64 of JSON
        payload: Option<String>,
    },
    /// Change the shard count in force. Work pauses for one Lease duration
    Reshard(commands::shards::Reshard),
}

fn main() -> ExitCode {
    // A package pod gives its agent image only arguments, so the image's entry point must take them.
    let mut arguments: Vec<_> = std::env::args_os().collect();
    if arguments.get(1).and_then(|first| first.to_str()).is_some_and(shoal_agent::is_mode) {
        arguments.insert(1, "agent".into());
    }
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(error) if matches!(error.kind(), ErrorKind::ValueValidation | ErrorKind::InvalidValue) => {
            eprintln!("{}", run::bad_setting::<Cli>(&error));
            return ExitCode::from(2);
        }
        Err(error) => error.exit(),
    };
    match execute(cli.command) {
        Ok(code) => code,
        // The reader has all that it wants, as with `shoal crds | head`.
        Err(error)
            if error.downcast_ref::<std::io::Error>().is_some_and(|e| e.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {}", format!("{error:#}").replace('\n', " "));
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Run(args) => block_on(run::run(*args))?,
        Command::Agent { mode, root, dir, payload } => shoal_agent::run(&mode, &root, &dir, payload.as_deref())?,
        Command::Reshard(args) => block_on(commands::shards::reshard(args))?,
        Command::Crds => {
            let mut out = std::io::stdout().lock();
            for crd in shoal_rollout::crds() {
                write!(out, "---\n{}", serde_saphyr::to_string(&crd)?)?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    // A replica mostly waits for the API server. More threads would only add memory.
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let result = runtime.block_on(work);
    // A plan that is stuck on its thread must not keep the process alive.
    runtime.shutdown_background();
    result
}
