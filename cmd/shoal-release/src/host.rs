//! A scratch root for `shoal agent`. It has a shell and fakes, and no real system command.

use std::{
    collections::BTreeMap,
    fs,
    io::ErrorKind,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use shoal_lab::process::run;

/// Where the agent keeps flags and history, unless it is told otherwise.
const STATE: &str = "/etc/skyhook";
/// Each step and each fake appends a line to it.
const CALLS: &str = "/calls";
const STEP: &str = "#!/bin/sh\necho \"$*\" >> /calls\n";
const SYSTEMCTL: &str = "#!/bin/sh\necho \"systemctl $*\" >> /calls\n";
/// A shutdown sends the agent SIGTERM.
const REBOOT: &str = "#!/bin/sh\necho reboot >> /calls; kill $PPID\n";

/// File contents by their path on the host.
pub type Files = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Mode(&'static str),
    RestartService,
    Reboot,
}

/// What one run of the agent did.
#[derive(Debug, PartialEq, Eq)]
pub struct Outcome {
    pub succeeded: bool,
    /// The arguments of each step that ran, and each fake's command line.
    pub calls: Vec<String>,
}

pub struct Host {
    root: tempfile::TempDir,
    shoal: PathBuf,
}

impl Host {
    /// A host in its boot `first`, with version 1.0.0 of a package ready to run.
    pub fn new(shoal: &Path) -> Result<Self> {
        let host = Self { root: tempfile::tempdir()?, shoal: shoal.into() };
        let libraries = run(Command::new("ldd").arg("/bin/sh"))?;
        for file in libraries.split_whitespace().filter(|word| word.starts_with('/')).chain(["/bin/sh"]) {
            host.write(file, &fs::read(file)?)?;
        }
        for (path, script) in
            [("/fakes/systemctl", SYSTEMCTL), ("/fakes/reboot", REBOOT), ("/pkg/skyhook_dir/step.sh", STEP)]
        {
            host.write(path, script.as_bytes())?;
        }
        host.boot("first")?;
        host.offer("1.0.0")?;
        Ok(host)
    }

    pub fn boot(&self, boot_id: &str) -> Result<()> {
        self.write("/proc/sys/kernel/random/boot_id", boot_id.as_bytes())
    }

    /// Puts this version of the package on the host.
    pub fn offer(&self, version: &str) -> Result<()> {
        let step = |arguments: &[&str]| json!({"path": "step.sh", "arguments": arguments, "returncodes": [0, 3]});
        // A flag's name is made of its step's arguments: plain, quoted, and too long for a file name.
        let apply = [step(&["plain"]), step(&["it's", "two words"]), step(&[&"long".repeat(80)])];
        let modes = json!({
            "apply": apply,
            "apply-check": [],
            "post-interrupt": [step(&["after"])],
            "post-interrupt-check": [],
            "upgrade": [{"path": "step.sh", "upgrade_step": true}],
            "upgrade-check": [],
        });
        let config =
            json!({"schema_version": "v1", "package_name": "kernel", "package_version": version, "modes": modes});
        self.write("/pkg/config.json", config.to_string().as_bytes())
    }

    pub fn run(&self, action: Action) -> Result<Outcome> {
        let (mode, payload) = match action {
            Action::Mode(mode) => (mode, None),
            Action::RestartService => ("interrupt", Some(r#"{"type":"service_restart","services":["cron"]}"#)),
            Action::Reboot => ("interrupt", Some(r#"{"type":"node_restart"}"#)),
        };
        let mut agent = self.command_that_may_change_root();
        agent.args(["agent", mode]).arg(self.root.path()).arg("/pkg");
        if let Some(payload) = payload {
            agent.arg(BASE64_STANDARD.encode(payload));
        }
        agent.env_clear().env("PATH", "/fakes").env("COPY_RESOLV", "false");
        agent.env("SKYHOOK_RESOURCE_ID", "wright-1_kernel_1.0.0");

        let succeeded = agent.output().context("cannot run the agent")?.status.success();
        Ok(Outcome { succeeded, calls: self.take_calls()? })
    }

    /// All that the agent has stored.
    pub fn state(&self) -> Result<Files> {
        let mut files = Files::new();
        let mut directories = vec![STATE.to_owned()];
        while let Some(directory) = directories.pop() {
            for entry in fs::read_dir(self.path(&directory))? {
                let entry = entry?;
                let path = format!("{directory}/{}", entry.file_name().display());
                if entry.file_type()?.is_dir() {
                    directories.push(path);
                } else {
                    files.insert(path, fs::read_to_string(entry.path())?);
                }
            }
        }
        Ok(files)
    }

    pub fn restore(&self, state: &Files) -> Result<()> {
        state.iter().try_for_each(|(path, content)| self.write(path, content.as_bytes()))
    }

    fn command_that_may_change_root(&self) -> Command {
        if nix::unistd::geteuid().is_root() {
            return Command::new(&self.shoal);
        }
        let mut command = Command::new("/usr/bin/unshare");
        command.arg("--map-root-user").arg(&self.shoal);
        command
    }

    fn take_calls(&self) -> Result<Vec<String>> {
        let calls = match fs::read_to_string(self.path(CALLS)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            read => read?,
        };
        fs::remove_file(self.path(CALLS))?;
        Ok(calls.lines().map(String::from).collect())
    }

    fn path(&self, on_host: &str) -> PathBuf {
        self.root.path().join(on_host.trim_start_matches('/'))
    }

    fn write(&self, on_host: &str, content: &[u8]) -> Result<()> {
        let path = self.path(on_host);
        fs::create_dir_all(path.parent().context("a file has no directory")?)?;
        fs::write(&path, content)?;
        Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
    }
}
