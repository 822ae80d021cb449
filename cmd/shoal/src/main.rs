//! The `shoal` binary: a replica, and the commands that operate one.

mod arguments;
mod cli;
mod commands;
mod connect;
mod run;
mod telemetry;
mod values;
mod variables;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use clap::CommandFactory;

use self::cli::{Cli, Command};

/// It returns freed memory. The C library's keeps the most that each of its arenas ever held.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A replica mostly waits for the API server. More threads would only add memory.
const MOST_THREADS: usize = 4;

fn main() -> ExitCode {
    let cli = Cli::parse_or_exit(std::env::args_os().collect());
    match execute(cli.command) {
        Ok(code) => code,
        // The reader has all that it wants, as with `shoal crds | head`.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", format!("{error:#}").replace(char::is_control, " "));
            ExitCode::FAILURE
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(args) => block_on(run::run(*args))?,
        Command::Proxy(args) => block_on(run::proxy::run(args))?,
        Command::Crds => print_crds()?,
        Command::Agent(args) => return commands::agent::agent(args),
        Command::Package(command) => return commands::package::package(command),
        Command::Validate(args) => return commands::validate::validate(args),
        Command::Plan(args) => return block_on(commands::plan::plan(args)),
        Command::Status(args) => block_on(commands::status::status(args))?,
        Command::Explain(args) => block_on(commands::explain::explain(args))?,
        Command::Nodes(args) => block_on(commands::nodes::nodes(args))?,
        Command::Ui(args) => block_on(commands::ui::ui(args))?,
        Command::Wait(args) => return block_on(commands::wait::wait(args)),
        Command::Logs(args) => block_on(commands::logs::logs(args))?,
        Command::History(args) => block_on(commands::history::history(args))?,
        Command::Report(args) => block_on(commands::report::report(args))?,
        Command::Verify(args) => return block_on(commands::verify::verify(args)),
        Command::Pause(args) => block_on(commands::control::pause(args))?,
        Command::Resume(args) => block_on(commands::control::resume(args))?,
        Command::Retry(args) => block_on(commands::control::retry(args))?,
        Command::Skip(args) => block_on(commands::control::skip(args))?,
        Command::Approve(args) => block_on(commands::control::approve(args))?,
        Command::Rollback(args) => block_on(commands::control::rollback(args))?,
        Command::Shards(args) => block_on(commands::shards::shards(args))?,
        Command::Completion { shell } => print_completion(shell)?,
        Command::Reshard(args) => block_on(commands::reshard::reshard(args))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn print_crds() -> Result<()> {
    let mut stdout = io::stdout().lock();
    for crd in shoal_rollout::crds() {
        write!(stdout, "---\n{}", serde_saphyr::to_string(&crd)?)?;
    }
    Ok(())
}

fn print_completion(shell: clap_complete::Shell) -> Result<()> {
    // Into a buffer, because the generator panics if its reader goes away.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "shoal", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

fn block_on<T>(task: impl Future<Output = Result<T>>) -> Result<T> {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2).min(MOST_THREADS));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let result = runtime.block_on(task);

    // A plan that is stuck on its thread must not keep the process alive.
    runtime.shutdown_background();
    result
}
