//! The `shoal` binary: a replica, and the commands that operate one.

mod commands;
mod connect;
mod run;
mod telemetry;

use std::{
    ffi::OsString,
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind};

/// It returns freed memory. The C library's keeps the most that each of its arenas ever held.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
    /// Serve Ingresses and TLSRoutes with the nginx on PATH
    Proxy(run::proxy::Args),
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
    /// Show what applying a file would do, and write nothing
    Plan(commands::plan::Plan),
    /// Show how far rollouts have got, and what their unfinished nodes wait for
    Status(commands::status::Status),
    /// Show what a node waits for, and since when
    Explain(commands::explain::Explain),
    /// Wait until a rollout is complete
    Wait(commands::status::Wait),
    /// Keep a rollout from starting anything
    Pause(commands::control::Order),
    /// Let a paused rollout go on
    Resume(commands::control::Order),
    /// Start failed stages over, and clear a halt
    Retry(commands::control::Retry),
    /// Show each shard's owner, and the replicas
    Shards(commands::shards::Shards),
    /// Print a script that completes commands in a shell
    Completion { shell: clap_complete::Shell },
    /// Change the shard count in force. Work pauses for one Lease duration
    Reshard(commands::shards::Reshard),
}

/// The command line as clap can take it.
fn arguments(mut words: Vec<OsString>) -> Vec<OsString> {
    let word =
        |words: &[OsString], at: usize| words.get(at).and_then(|word| word.to_str()).unwrap_or_default().to_owned();
    // A package pod gives its agent image only arguments, so the image's entry point must take them.
    if shoal_agent::is_mode(&word(&words, 1)) {
        words.insert(1, "agent".into());
    }
    // As with kubectl, the flags that find the cluster may come before the command.
    let (flags, mut at) = (["-n", "--namespace", "--kubeconfig", "--context"], 1);
    while let Some(flag) = flags.iter().find(|flag| word(&words, at).starts_with(*flag)) {
        at += 1 + usize::from(word(&words, at) == *flag);
    }
    if let Some(leading) = words.get_mut(1..=at) {
        leading.rotate_right(1);
    }
    words
}

fn main() -> ExitCode {
    let arguments = arguments(std::env::args_os().collect());
    let is_plugin = arguments.first().is_some_and(|program| Path::new(program).ends_with("kubectl-shoal"));
    let command = Cli::command().bin_name(if is_plugin { "kubectl shoal" } else { "shoal" });
    let cli = match command.try_get_matches_from(arguments).and_then(|matches| Cli::from_arg_matches(&matches)) {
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
            eprintln!("error: {}", format!("{error:#}").replace(char::is_control, " "));
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Run(args) => block_on(run::run(*args))?,
        Command::Proxy(args) => block_on(run::proxy::run(args))?,
        Command::Agent { mode, root, dir, payload } => shoal_agent::run(&mode, &root, &dir, payload.as_deref())?,
        Command::Reshard(args) => block_on(commands::shards::reshard(args))?,
        Command::Plan(args) => block_on(commands::plan::plan(args))?,
        Command::Status(args) => block_on(commands::status::status(args))?,
        Command::Explain(args) => block_on(commands::explain::explain(args))?,
        Command::Wait(args) => return block_on(commands::status::wait(args)),
        Command::Pause(args) => block_on(commands::control::set_paused(args, true))?,
        Command::Resume(args) => block_on(commands::control::set_paused(args, false))?,
        Command::Retry(args) => block_on(commands::control::retry(args))?,
        Command::Shards(args) => block_on(commands::shards::shards(args))?,
        Command::Completion { shell } => {
            // The generator panics if its reader goes away.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "shoal", &mut script);
            std::io::stdout().write_all(&script)?;
        }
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
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2).min(4));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let result = runtime.block_on(work);
    // A plan that is stuck on its thread must not keep the process alive.
    runtime.shutdown_background();
    result
}
