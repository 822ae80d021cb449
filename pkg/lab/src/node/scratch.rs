//! Moves the running program onto a scratch machine, where a kubelet can do no harm.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anyhow::{Context, Result, ensure};

use super::{API_ADDRESS, CALLS, NODE_ADDRESS};
use crate::{
    assets::{KUBERNETES, Sources},
    process::{Sandbox, run},
    workspace,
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
    let (sources, sandbox, program) = (Sources::from_env()?, Sandbox::new()?, env::current_exe()?);
    let mut tools = sources.control_plane()?.to_vec();
    for name in ["kubelet", "kube-scheduler"] {
        tools.push(sources.conda_program(name, &format!("kubernetes-server={KUBERNETES}"))?);
    }
    tools.extend([sources.helm()?, sources.conda_program("buildah", "buildah")?]);
    let sysroot = PathBuf::from(run(Command::new("rustc").args(["--print", "sysroot"]))?.trim());
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
    let cargo_home = cargo_home.context("set CARGO_HOME")?;
    let target = program.ancestors().nth(3).context("no target directory")?;

    let (fakes, root, script) = (sandbox.path("fakes"), sandbox.path("root"), sandbox.path("scratch.sh"));
    for fake in FAKES.map(|name| fakes.join(name)) {
        fs::create_dir_all(fake.parent().unwrap_or(&fakes))?;
        fs::write(&fake, format!("#!/bin/sh\necho \"${{0##*/}}\" \"$@\" >> {CALLS}\n"))?;
        fs::set_permissions(fake, fs::Permissions::from_mode(0o755))?;
    }
    fs::write(sandbox.logs().join(CALLS.trim_start_matches("/var/log/")), "")?;
    fs::create_dir(&root)?;
    fs::write(&script, include_str!("scratch.sh"))?;

    let debian = sources.debian(&PACKAGES)?;
    let bins = tools.iter().filter_map(|tool| tool.parent());
    // A conda program finds its libraries beside its directory.
    let beside =
        |bin: &'_ Path| bin.parent().filter(|prefix| prefix.join("conda-meta").exists()).unwrap_or(bin).to_owned();
    let own = [workspace().into(), target.into(), sysroot.clone(), cargo_home.clone(), debian.clone()];
    let status = Command::new("bash")
        .arg(script)
        .arg(&program)
        .args(env::args_os().skip(1))
        .env_clear()
        .envs([("HOME", Path::new("/root")), ("ROOT", &root), ("LOGS", &sandbox.logs())])
        .envs([("SYSROOT", &*sysroot), ("CARGO_HOME", &cargo_home), ("CARGO_TARGET_DIR", target)])
        .env("PATH", env::join_paths(["/usr/sbin", "/usr/bin"].map(Path::new).into_iter().chain(bins.clone()))?)
        .env("BUSYBOX", debian.join("bin/busybox"))
        .env("LAYERS", env::join_paths([fakes, debian.join("usr")])?)
        .env("SHARED", env::join_paths(bins.map(beside).chain(own))?)
        .env("ADDRESSES", format!("{NODE_ADDRESS} {}", API_ADDRESS.ip()))
        .status()?;
    if !status.success() {
        sandbox.keep_logs();
    }
    Ok(Some(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }))
}
