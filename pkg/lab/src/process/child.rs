//! Running programs, to their end or in the background.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::usage::Usage;

const TAIL_BYTES: usize = 2000;

/// Runs a program to its end, and returns what it printed. If it fails, the error has that.
pub fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} ended with {}:\n{printed}{errors}", output.status);
    Ok(printed.into())
}

/// A Go program that spends memory to save CPU, which is what the lab is short of.
pub(crate) fn go(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env("GOGC", "400").env("GOMEMLIMIT", "4GiB");
    command
}

/// A child process, killed when dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub(super) fn new(child: Child, log: PathBuf) -> Self {
        Self { child, log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        // Once it has been waited for, its ID may be someone else's.
        if self.exited().is_none() {
            kill(Pid::from_raw(self.id().try_into()?), signal)?;
        }
        Ok(())
    }

    pub fn exited(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into()
    }

    pub fn log_tail(&self) -> String {
        let log = self.log();
        let start = log.ceil_char_boundary(log.len().saturating_sub(TAIL_BYTES));
        log[start..].into()
    }

    pub fn usage(&self) -> Result<Usage> {
        Usage::of(self.id())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        end(&mut self.child);
    }
}

/// Kills a child and reaps it. It may have ended already.
pub(super) fn end(child: &mut Child) {
    child.kill().ok();
    child.wait().ok();
}
