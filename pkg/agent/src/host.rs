//! Running programs on the host, with their output in the container's log and in a file.

use std::{
    fs::File,
    io::{self, PipeReader, Read, Write},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use nix::unistd::{chroot, fchdir};

use crate::{environment, logs, paths};

/// How long output may go on after its program has ended. A daemon that the program started may
/// hold the pipe open for ever.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

/// The root directory that a program runs under.
#[derive(Clone, Copy)]
pub enum Root {
    Host,
    Container,
}

pub struct Host {
    /// Where the container has the host's root.
    mount: PathBuf,
    container_root: File,
    host_root: File,
    terminated: Arc<AtomicBool>,
}

impl Host {
    /// Changes the root of this process to the host's.
    pub fn enter(mount: &Path) -> Result<Self> {
        let host = Self {
            host_root: File::open(mount).with_context(|| format!("the host's root is not at {}", mount.display()))?,
            container_root: File::open("/")?,
            mount: mount.canonicalize()?,
            terminated: Arc::default(),
        };
        signal_hook::flag::register(signal_hook::consts::SIGTERM, host.terminated.clone())?;
        host.change_root(Root::Host)
            .context("cannot change root to the host; the agent must run as root, privileged")?;
        Ok(host)
    }

    /// SIGTERM lets the running step end, and is acted on before the next.
    pub fn is_terminated(&self) -> bool {
        self.terminated.load(Ordering::Relaxed)
    }

    /// Where a program under `root` finds a path of the host.
    pub fn path_from(&self, root: Root, path: &Path) -> PathBuf {
        match root {
            Root::Host => path.into(),
            Root::Container => paths::under(&self.mount, path),
        }
    }

    /// Runs a program to its end. `log_name` is as for [`logs::open`].
    pub fn run(&self, mut command: Command, root: Root, log_name: &Path) -> Result<ExitStatus> {
        let log =
            if environment::writes_logs() { Some(logs::open(log_name).context("cannot open the log")?) } else { None };
        let (reader, writer) = io::pipe()?;
        command.stdout(writer.try_clone()?).stderr(writer);
        let mut child = self.spawn(command, root)?;

        let (report_end, output_ended) = mpsc::channel();
        thread::spawn(move || {
            relay(reader, log);
            report_end.send(())
        });

        let status = child.wait()?;
        output_ended.recv_timeout(LAST_OUTPUT).ok();
        Ok(status)
    }

    /// It takes the command in order to drop it: its ends of the pipe would keep the output from ending.
    fn spawn(&self, mut command: Command, root: Root) -> Result<Child> {
        self.change_root(root)?;
        let child = command.spawn();
        self.change_root(Root::Host)?;
        child.with_context(|| format!("cannot start {}; check its #! line", command.get_program().display()))
    }

    fn change_root(&self, root: Root) -> nix::Result<()> {
        fchdir(match root {
            Root::Host => &self.host_root,
            Root::Container => &self.container_root,
        })?;
        chroot(".")
    }
}

/// Copies a program's output to ours and to its log. A failed write is passed over: the program
/// would block if this stopped reading.
fn relay(mut output: PipeReader, mut log: Option<File>) {
    let mut stdout = io::stdout();
    let mut buffer = [0; 8192];
    while let Ok(length @ 1..) = output.read(&mut buffer) {
        let chunk = &buffer[..length];
        stdout.write_all(chunk).ok();
        stdout.flush().ok();
        if let Some(log) = &mut log {
            log.write_all(chunk).ok();
        }
    }
}
