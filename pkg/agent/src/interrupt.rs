//! Reboots and service restarts. Each command runs once for a resource ID.

use std::{
    fs,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;

use crate::{config::stays_inside, files, host::Host, state};

/// A host that is still up this long after `reboot` returned is not rebooting.
const REBOOT_TAKES_HOLD: Duration = Duration::from_secs(10);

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
        let decoded = BASE64_STANDARD.decode(payload).context("the interrupt's payload is not base64")?;
        let interrupt = serde_json::from_slice(&decoded).context("cannot read the interrupt's payload")?;
        if let Self::ServiceRestart { services } = &interrupt {
            ensure!(
                services.iter().all(|name| !name.is_empty() && !name.starts_with('-')),
                "a service's name must not be empty or begin with a dash"
            );
        }
        Ok(interrupt)
    }

    fn commands(&self) -> (&'static str, Vec<Vec<&str>>) {
        match self {
            Self::NodeRestart => ("node_restart", vec![vec!["reboot"]]),
            Self::ServiceRestart { services } => {
                let restarts = services.iter().map(|service| vec!["systemctl", "restart", service]);
                ("service_restart", [vec!["systemctl", "daemon-reload"]].into_iter().chain(restarts).collect())
            }
            Self::RestartAllServices => ("restart_all_services", vec![vec!["service", "procps", "force-reload"]]),
            Self::NoOp => ("no_op", Vec::new()),
        }
    }

    pub fn run(&self, host: &Host) -> Result<()> {
        let id = std::env::var("SKYHOOK_RESOURCE_ID").ok().filter(|id| stays_inside(id));
        let flags =
            state::root().join("interrupts/flags").join(id.context("SKYHOOK_RESOURCE_ID must be set, to a file name")?);
        let (name, commands) = self.commands();
        for (index, words) in commands.iter().enumerate() {
            let done = flags.join(format!("{name}_{index}.complete"));
            let execute = || {
                let mut command = Command::new(words[0]);
                command.args(&words[1..]);
                let status = host.run(command, true, &Path::new("interrupts").join(name))?;
                ensure!(status.success(), "`{}` ended with {status}", words.join(" "));
                Ok(())
            };
            if done.exists() {
                println!("`{}` has run before", words.join(" "));
            } else if host.is_terminated() {
                bail!("told to stop before `{}`", words.join(" "));
            } else if matches!(self, Self::NodeRestart) {
                reboot(host, &done, execute)?;
            } else {
                // First, because the command may restart the very service that runs this container.
                files::write(&done, "")?;
                execute().inspect_err(|_| drop(fs::remove_file(&done)))?;
            }
        }
        Ok(())
    }
}

/// Only a later run, under a new boot ID, can know that the host has rebooted.
fn reboot(host: &Host, done: &Path, execute: impl Fn() -> Result<()>) -> Result<()> {
    let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").context("cannot read the host's boot ID")?;
    let pending = done.with_extension("pending");
    if fs::read_to_string(&pending).is_ok_and(|before| before.trim() != boot_id.trim()) {
        files::write(done, "")?;
        return Ok(fs::remove_file(pending)?);
    }
    files::write(&pending, &boot_id)?;
    // The marker stays whatever happens: a shutdown may well kill `reboot` itself.
    execute()?;
    let start = Instant::now();
    while !host.is_terminated() {
        ensure!(start.elapsed() < REBOOT_TAKES_HOLD, "the host is still up {REBOOT_TAKES_HOLD:?} after `reboot`");
        std::thread::sleep(Duration::from_millis(50));
    }
    bail!("the host is going down; the next run will confirm the reboot")
}
