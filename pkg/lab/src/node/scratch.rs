//! Moves the running program onto a scratch machine, where a kubelet can do no harm.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anyhow::{Context, Result, ensure};

use super::machine::{API_ADDRESS, CALLS, NODE_ADDRESS};
use crate::{
    assets::{KUBERNETES, Sources},
    checkout::workspace,
    process::{Sandbox, run},
};

const PACKAGES: [&str; 7] =
    ["busybox-static", "containerd", "containernetworking-plugins", "libnginx-mod-stream", "netavark", "nginx", "runc"];
/// These note their arguments, and do nothing else.
const FAKES: [&str; 7] =
    ["bin/systemctl", "sbin/halt", "sbin/poweroff", "sbin/reboot", "sbin/service", "sbin/shutdown", "sbin/sysctl"];

/// On the real machine, runs this program again on a scratch one and returns how that ended.
/// On the scratch machine, returns `None`.
pub fn enter() -> Result<Option<ExitCode>> {
    if fs::read_to_string("/etc/os-release").is_ok_and(|text| text == "ID=scratch\n") {
        return Ok(None);
    }
    ensure!(nix::unistd::geteuid().is_root(), "a real kubelet needs root, to make namespaces and cgroups");

    let sandbox = Sandbox::new()?;
    let status = script(&sandbox, &Borrowed::gather()?)?.status()?;
    if status.success() {
        return Ok(Some(ExitCode::SUCCESS));
    }
    sandbox.keep_logs();
    Ok(Some(ExitCode::FAILURE))
}

/// What the scratch machine gets from the real one.
struct Borrowed {
    /// The running program.
    program: PathBuf,
    /// The directories of the control plane's programs, the kubelet, helm and buildah.
    bins: Vec<PathBuf>,
    /// Where [`PACKAGES`] are unpacked.
    debian: PathBuf,
    sysroot: PathBuf,
    cargo_home: PathBuf,
    target: PathBuf,
}

impl Borrowed {
    fn gather() -> Result<Self> {
        let sources = Sources::from_env()?;
        let mut tools = sources.control_plane()?.to_vec();
        for name in ["kubelet", "kube-scheduler"] {
            tools.push(sources.conda_program(name, &format!("kubernetes-server={KUBERNETES}"))?);
        }
        tools.push(sources.helm()?);
        tools.push(sources.conda_program("buildah", "buildah")?);

        let program = env::current_exe()?;
        let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
        Ok(Self {
            bins: tools.iter().filter_map(|tool| tool.parent()).map(Into::into).collect(),
            debian: sources.debian(&PACKAGES)?,
            sysroot: run(Command::new("rustc").args(["--print", "sysroot"]))?.trim().into(),
            cargo_home: cargo_home.context("set CARGO_HOME")?,
            target: program.ancestors().nth(3).context("no target directory")?.into(),
            program,
        })
    }

    /// The directories that it sees at their own paths.
    fn directories(&self) -> impl Iterator<Item = &Path> {
        let own = [workspace(), &self.target, &self.sysroot, &self.cargo_home, &self.debian];
        self.bins.iter().map(|bin| with_libraries(bin)).chain(own)
    }
}

/// A conda program finds its libraries beside its directory.
fn with_libraries(bin: &Path) -> &Path {
    bin.parent().filter(|prefix| prefix.join("conda-meta").exists()).unwrap_or(bin)
}

/// `scratch.sh`, ready to make the machine and run this program on it.
fn script(sandbox: &Sandbox, borrowed: &Borrowed) -> Result<Command> {
    let fakes = write_fakes(sandbox)?;
    let root = sandbox.path("root");
    fs::create_dir(&root)?;
    let script = sandbox.path("scratch.sh");
    fs::write(&script, include_str!("scratch.sh"))?;

    let system_bins = ["/usr/sbin", "/usr/bin"].map(PathBuf::from);
    let mut command = Command::new("bash");
    command.arg(script).arg(&borrowed.program).args(env::args_os().skip(1));
    command
        .env_clear()
        .env("HOME", "/root")
        .env("ROOT", root)
        .env("LOGS", sandbox.logs())
        .env("SYSROOT", &borrowed.sysroot)
        .env("CARGO_HOME", &borrowed.cargo_home)
        .env("CARGO_TARGET_DIR", &borrowed.target)
        .env("PATH", env::join_paths(system_bins.iter().chain(&borrowed.bins))?)
        .env("BUSYBOX", borrowed.debian.join("bin/busybox"))
        .env("LAYERS", env::join_paths([fakes, borrowed.debian.join("usr")])?)
        .env("SHARED", env::join_paths(borrowed.directories())?)
        .env("ADDRESSES", format!("{NODE_ADDRESS} {}", API_ADDRESS.ip()));
    Ok(command)
}

/// Writes [`FAKES`] and their empty log, and returns their directory.
fn write_fakes(sandbox: &Sandbox) -> Result<PathBuf> {
    let fakes = sandbox.path("fakes");
    for fake in FAKES.map(|name| fakes.join(name)) {
        fs::create_dir_all(fake.parent().unwrap_or(&fakes))?;
        fs::write(&fake, format!("#!/bin/sh\necho \"${{0##*/}}\" \"$@\" >> {CALLS}\n"))?;
        fs::set_permissions(fake, fs::Permissions::from_mode(0o755))?;
    }
    fs::write(sandbox.logs().join(CALLS.trim_start_matches("/var/log/")), "")?;
    Ok(fakes)
}
