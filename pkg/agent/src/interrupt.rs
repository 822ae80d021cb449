//! Reboots and service restarts. Each command runs once for a resource ID.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;

use crate::{
    environment, files, flags,
    host::{Host, Root},
    reboot,
};

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Interrupt {
    NodeRestart,
    ServiceRestart { services: Vec<String> },
    RestartAllServices,
    NoOp,
}

impl Interrupt {
    pub fn decode(payload: &str) -> Result<Self> {
        let json = BASE64_STANDARD.decode(payload).context("the interrupt's payload is not base64")?;
        let interrupt = serde_json::from_slice(&json).context("cannot read the interrupt's payload")?;
        if let Self::ServiceRestart { services } = &interrupt {
            ensure!(
                services.iter().all(|name| is_service_name(name)),
                "a service's name must not be empty or begin with a dash"
            );
        }
        Ok(interrupt)
    }

    pub fn run(&self, host: &Host) -> Result<()> {
        let resource_id = environment::resource_id()?;
        for (index, line) in self.commands().iter().enumerate() {
            let flag = flags::of_interrupt(&resource_id, self.name(), index);
            if flag.exists() {
                println!("`{line}` has run before");
                continue;
            }
            ensure!(!host.is_terminated(), "told to stop before `{line}`");

            let execute = || self.execute(host, line);
            match self {
                Self::NodeRestart => reboot::ensure_rebooted(host, &flag, execute)?,
                Self::ServiceRestart { .. } | Self::RestartAllServices | Self::NoOp => flag_and_run(&flag, execute)?,
            }
        }
        Ok(())
    }

    /// It names its flags and logs.
    fn name(&self) -> &'static str {
        match self {
            Self::NodeRestart => "node_restart",
            Self::ServiceRestart { .. } => "service_restart",
            Self::RestartAllServices => "restart_all_services",
            Self::NoOp => "no_op",
        }
    }

    fn commands(&self) -> Vec<CommandLine<'_>> {
        match self {
            Self::NodeRestart => vec![CommandLine::new("reboot", &[])],
            Self::ServiceRestart { services } => {
                let mut commands = vec![CommandLine::new("systemctl", &["daemon-reload"])];
                for service in services {
                    commands.push(CommandLine::new("systemctl", &["restart", service]));
                }
                commands
            }
            Self::RestartAllServices => vec![CommandLine::new("service", &["procps", "force-reload"])],
            Self::NoOp => Vec::new(),
        }
    }

    fn execute(&self, host: &Host, line: &CommandLine<'_>) -> Result<()> {
        let mut command = Command::new(line.program);
        command.args(&line.arguments);
        let status = host.run(command, Root::Host, &Path::new("interrupts").join(self.name()))?;
        ensure!(status.success(), "`{line}` ended with {status}");
        Ok(())
    }
}

/// `systemctl` would take a name with a leading dash for an option.
fn is_service_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('-')
}

/// The flag comes first, because the command may restart the very service that runs this container.
fn flag_and_run(flag: &Path, execute: impl FnOnce() -> Result<()>) -> Result<()> {
    files::touch(flag)?;
    let outcome = execute();
    if outcome.is_err() {
        // The command's error is the one to report.
        fs::remove_file(flag).ok();
    }
    outcome
}

struct CommandLine<'a> {
    program: &'static str,
    arguments: Vec<&'a str>,
}

impl<'a> CommandLine<'a> {
    fn new(program: &'static str, arguments: &[&'a str]) -> Self {
        Self { program, arguments: arguments.into() }
    }
}

impl std::fmt::Display for CommandLine<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.program)?;
        for argument in &self.arguments {
            write!(f, " {argument}")?;
        }
        Ok(())
    }
}
