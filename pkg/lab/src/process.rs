//! Child processes and scratch files that cannot outlive the lab, however it ends.

use std::{
    fs::{self, File},
    net::TcpListener,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
pub use nix::sys::signal::Signal;
use nix::{sys::signal::kill, unistd::Pid};

/// Waits for its input to close, which also happens if the lab is killed, and then cleans up.
const JANITOR: &str = r#"read -r verdict; kill -s KILL -- "-$1"; sleep 0.1
if [ "$verdict" = keep-logs ]; then rm -rf "$2/state"; else rm -rf "$2"; fi"#;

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
        // etcd syncs every write, which a shared disk makes slow and erratic.
        let shm = Path::new("/dev/shm");
        let roomy =
            nix::sys::statvfs::statvfs(shm).is_ok_and(|fs| fs.blocks_available() * fs.fragment_size() > 4 << 30);
        let parent = if roomy && std::env::var_os("TMPDIR").is_none() { shm.into() } else { std::env::temp_dir() };
        let root = tempfile::Builder::new().prefix("shoal-lab-").tempdir_in(parent)?.keep();
        ["state", "logs"].iter().try_for_each(|part| fs::create_dir(root.join(part)))?;
        let quiet =
            |command: &mut Command| command.stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn();
        let anchor = quiet(Command::new("sleep").arg("2000000").stdin(Stdio::null()))?;
        let janitor = quiet(
            Command::new("sh")
                .args(["-c", JANITOR, "janitor", &anchor.id().to_string()])
                .arg(&root)
                .stdin(Stdio::piped()),
        )?;
        Ok(Self { root, anchor, janitor, keep_logs: false.into() })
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
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).process_group(self.anchor.id().try_into()?);
        let child = command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Process { child, log })
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let keep =
            std::thread::panicking() || *self.keep_logs.get_mut() || std::env::var_os("SHOAL_LAB_KEEP_LOGS").is_some();
        if let Some(mut input) = self.janitor.stdin.take().filter(|_| keep) {
            eprintln!("logs are kept in {}", self.logs().display());
            let _ = std::io::Write::write_all(&mut input, b"keep-logs\n");
        }
        let _ = (self.janitor.wait(), self.anchor.kill(), self.anchor.wait());
    }
}

/// A child process, killed when dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

/// What a process has used so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub cpu: Duration,
    pub rss_mib: f64,
    pub peak_rss_mib: f64,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        // Once it has been waited for, its ID may be someone else's.
        if self.exited().is_none() {
            kill(Pid::from_raw(self.child.id().try_into()?), signal)?;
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
        log[log.ceil_char_boundary(log.len().saturating_sub(2000))..].into()
    }

    /// From `/proc`, so on Linux only.
    pub fn usage(&self) -> Result<Usage> {
        let read = |file: &str| fs::read_to_string(format!("/proc/{}/{file}", self.id()));
        let (stat, status) = (read("stat")?, read("status")?);
        let fields = stat.rsplit_once(") ").context("a short stat")?.1.split(' ');
        let ticks: u64 = fields.skip(11).take(2).filter_map(|field| field.parse::<u64>().ok()).sum();
        let mib = |name| {
            let kib = status
                .lines()
                .find_map(|line| line.strip_prefix(name)?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
            kib.unwrap_or(0.0) / 1024.0
        };
        Ok(Usage { cpu: Duration::from_millis(ticks * 10), rss_mib: mib("VmRSS:"), peak_rss_mib: mib("VmHWM:") })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// Runs a program to its end, and returns what it printed. If it fails, the error has that.
pub fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let [out, errors] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    ensure!(output.status.success(), "{program} ended with {}:\n{out}{errors}", output.status);
    Ok(out.into())
}

/// A free loopback port, from below the range that the kernel gives to outgoing connections.
pub fn free_port() -> Result<u16> {
    static NEXT: std::sync::LazyLock<parking_lot::Mutex<u16>> =
        std::sync::LazyLock::new(|| fastrand::u16(..20_000).into());
    let mut next = NEXT.lock();
    let mut candidates = std::iter::repeat_with(|| {
        *next = (*next + 1) % 20_000;
        11_000 + *next
    });
    candidates.by_ref().take(1000).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).context("no free port")
}
