//! A scratch directory and a process group, which a janitor process removes.

use std::{
    env,
    fs::{self, File},
    io::{self, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Context, Result};
use nix::sys::statvfs::statvfs;

use super::child::{Process, end};

/// Waits for its input to close, which also happens if the lab is killed, and then cleans up.
const JANITOR: &str = r#"read -r verdict; kill -s KILL -- "-$1"; sleep 0.1
if [ "$verdict" = keep-logs ]; then rm -rf "$2/state"; else rm -rf "$2"; fi"#;
const ROOM_NEEDED_BYTES: u64 = 4 << 30;

/// A scratch directory and a process group.
pub struct Sandbox {
    root: PathBuf,
    /// Holds the group open.
    anchor: Child,
    janitor: Child,
    keep_logs: AtomicBool,
}

impl Sandbox {
    pub fn new() -> Result<Self> {
        let root = tempfile::Builder::new().prefix("shoal-lab-").tempdir_in(parent_directory())?.keep();
        fs::create_dir(root.join("state"))?;
        fs::create_dir(root.join("logs"))?;

        let anchor = spawn_in_own_group(Command::new("sleep").arg("2000000").stdin(Stdio::null()))?;
        let mut janitor = Command::new("sh");
        janitor.args(["-c", JANITOR, "janitor", &anchor.id().to_string()]).arg(&root).stdin(Stdio::piped());
        let janitor = spawn_in_own_group(&mut janitor)?;
        Ok(Self { root, anchor, janitor, keep_logs: AtomicBool::new(false) })
    }

    /// A path that is always removed in the end.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join("state").join(name)
    }

    pub fn logs(&self) -> PathBuf {
        self.root.join("logs")
    }

    /// Leaves the logs in place when the lab ends.
    pub fn keep_logs(&self) -> PathBuf {
        self.keep_logs.store(true, Ordering::Relaxed);
        self.logs()
    }

    /// Starts a process whose output is appended to `<name>.log`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        let log = self.logs().join(format!("{name}.log"));
        let file = File::options().create(true).append(true).open(&log)?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        command.process_group(self.anchor.id().try_into()?);
        let child = command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Process::new(child, log))
    }

    fn logs_are_wanted(&self) -> bool {
        let is_asked = self.keep_logs.load(Ordering::Relaxed) || env::var_os("SHOAL_LAB_KEEP_LOGS").is_some();
        is_asked || std::thread::panicking()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if self.logs_are_wanted()
            && let Some(mut input) = self.janitor.stdin.take()
        {
            eprintln!("logs are kept in {}", self.logs().display());
            input.write_all(b"keep-logs\n").ok();
        }
        // Waiting closes its input, which sets it to work.
        self.janitor.wait().ok();
        end(&mut self.anchor);
    }
}

/// Memory if there is room: etcd syncs every write, which a shared disk makes slow and erratic.
fn parent_directory() -> PathBuf {
    let memory = Path::new("/dev/shm");
    let has_room = statvfs(memory).is_ok_and(|fs| fs.blocks_available() * fs.fragment_size() > ROOM_NEEDED_BYTES);
    if has_room && env::var_os("TMPDIR").is_none() { memory.into() } else { env::temp_dir() }
}

/// So that a Ctrl-C for the lab does not reach it.
fn spawn_in_own_group(command: &mut Command) -> io::Result<Child> {
    command.stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()
}
