//! Running programs on the host, with their output in the container's log and in a file.

use std::{
    fs::{self, File},
    io::{Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, Result};
use nix::unistd::{chroot, fchdir};

const LOGS_KEPT: usize = 5;

pub fn is_on(variable: &str, default: bool) -> bool {
    std::env::var(variable).map_or(default, |value| value.eq_ignore_ascii_case("true"))
}

pub fn directory(variable: &str, default: &str) -> PathBuf {
    std::env::var_os(variable).map_or(default.into(), PathBuf::from)
}

pub struct Host {
    /// Where the container has the host's root.
    pub mount: PathBuf,
    container: File,
    host: File,
    terminated: Arc<AtomicBool>,
}

fn change_root(to: &File) -> nix::Result<()> {
    fchdir(to).and_then(|()| chroot("."))
}

impl Host {
    pub fn enter(mount: &Path) -> Result<Self> {
        let host = File::open(mount).with_context(|| format!("the host's root is not at {}", mount.display()))?;
        let (container, terminated, mount) =
            (File::open("/")?, Arc::new(AtomicBool::new(false)), mount.canonicalize()?);
        signal_hook::flag::register(signal_hook::consts::SIGTERM, terminated.clone())?;
        change_root(&host).context("cannot change root to the host; the agent must run as root, privileged")?;
        Ok(Self { mount, container, host, terminated })
    }

    /// SIGTERM lets the running step end, and is acted on before the next.
    pub fn is_terminated(&self) -> bool {
        self.terminated.load(Ordering::Relaxed)
    }

    /// `log` is the log file's path under the log directory, without its time and ending.
    pub fn run(&self, mut command: Command, on_host: bool, log: &Path) -> Result<ExitStatus> {
        let mut file = is_on("SKYHOOK_AGENT_WRITE_LOGS", true)
            .then(|| open_log(log))
            .transpose()
            .context("cannot open the log")?;
        let (mut output, input) = std::io::pipe()?;
        command.stdout(input.try_clone()?).stderr(input);
        change_root(if on_host { &self.host } else { &self.container })?;
        let child = command.spawn();
        change_root(&self.host)?;
        let mut child =
            child.with_context(|| format!("cannot start {}; check its #! line", command.get_program().display()))?;
        drop(command);
        let (done, copied) = std::sync::mpsc::channel::<()>();
        std::thread::spawn(move || {
            let (mut buffer, _done) = ([0; 8192], done);
            while let Ok(read @ 1..) = output.read(&mut buffer) {
                let mut stdout = std::io::stdout();
                let _ = (
                    stdout.write_all(&buffer[..read]),
                    stdout.flush(),
                    file.as_mut().map(|file| file.write_all(&buffer[..read])),
                );
            }
        });
        let status = child.wait()?;
        // A daemon that the step started may hold the pipe open for ever.
        let _ = copied.recv_timeout(std::time::Duration::from_secs(2));
        Ok(status)
    }
}

fn open_log(log: &Path) -> Result<File> {
    let stem = directory("SKYHOOK_LOG_DIR", "/var/log/skyhook").join(log);
    let (folder, prefix) =
        (stem.parent().unwrap_or(&stem), format!("{}-", stem.file_name().unwrap_or_default().display()));
    fs::create_dir_all(folder)?;
    let is_own = |name: &str| {
        name.strip_prefix(&prefix)
            .is_some_and(|time| time.trim_end_matches(".log").bytes().all(|b| b.is_ascii_digit() || b == b'-'))
    };
    let mut old: Vec<_> = fs::read_dir(folder)?
        .flatten()
        .filter(|one| is_own(&one.file_name().to_string_lossy()))
        .map(|one| one.path())
        .collect();
    old.sort();
    old.iter().rev().skip(LOGS_KEPT - 1).try_for_each(fs::remove_file)?;
    let name = format!("{prefix}{}.log", jiff::Timestamp::now().strftime("%Y-%m-%d-%H%M%S"));
    Ok(File::options().create(true).append(true).mode(0o600).open(folder.join(name))?)
}
