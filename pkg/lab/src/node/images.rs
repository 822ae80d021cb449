//! Builds images with buildah, and hands them to containerd. Nothing is pulled: stand-ins for the
//! public base images are made from the machine's own files.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::machine::ctr;
use crate::{checkout::workspace, process::run};

/// BusyBox, with this machine's shell, cp and C library.
pub const BASE: &str = "localhost/base:1";
pub const PAUSE: &str = "localhost/pause:1";
const BUILDER: &str = "localhost/builder:1";

fn buildah() -> Command {
    let mut command = Command::new("buildah");
    command.args(["--root=/var/lib/buildah", "--runroot=/run/buildah", "--storage-driver=overlay"]);
    command.env("BUILDAH_ISOLATION", "chroot").env_remove("CARGO_HOME");
    command
}

/// Builds the Dockerfile in `context`.
pub fn build(name: &str, context: &Path, flags: &[String]) -> Result<()> {
    let mut command = buildah();
    command.args(["build", "--pull=never", "--network=host", "-t", name]);
    // buildah's default limits are above what an unprivileged machine may grant.
    command.args(["--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"]);
    run(command.args(flags).arg(context)).map(drop)
}

/// Makes a built image available to pods.
pub fn load(name: &str) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let archive = scratch.path().join("image.tar");
    run(buildah().args(["push", name, &format!("docker-archive:{}:{name}", archive.display())]))?;
    run(ctr().args(["images", "import"]).arg(archive)).map(drop)
}

pub fn tag(name: &str, other: &str) -> Result<()> {
    run(ctr().args(["images", "tag", name, other])).map(drop)
}

/// `base`, the files that `fill` puts into a directory, and some more lines of Dockerfile.
fn from_files(name: &str, base: &str, fill: impl FnOnce(&Path) -> Result<()>, more: &str) -> Result<()> {
    let context = tempfile::tempdir()?;
    let files = context.path().join("files");
    fs::create_dir(&files)?;
    fill(&files)?;
    fs::write(context.path().join("Dockerfile"), format!("FROM {base}\nCOPY files /\n{more}\n"))?;
    build(name, context.path(), &[])
}

/// Copies the libraries that a program needs to the same paths under `root`.
fn copy_libraries(file: &Path, root: &Path) -> Result<()> {
    let linked = run(Command::new("ldd").arg(file))?;
    let libraries = linked.split_whitespace().filter(|word| word.starts_with('/'));
    run(Command::new("cp").args(["--dereference", "--parents"]).args(libraries).arg(root)).map(drop)
}

/// Builds and loads [`BASE`] and [`PAUSE`].
pub(super) fn build_bases() -> Result<()> {
    fs::create_dir_all("/etc/containers")?;
    fs::write("/etc/containers/policy.json", r#"{"default": [{"type": "insecureAcceptAnything"}]}"#)?;
    fs::write("/etc/containers/containers.conf", "[engine]\nhelper_binaries_dir = ['/usr/lib/podman']\n")?;

    let wait_for_ever = r#"ENTRYPOINT ["/bin/sh", "-c", "trap exit TERM; sleep 1000000 & wait"]"#;
    from_files(PAUSE, "scratch", add_busybox, wait_for_ever)?;
    from_files(BASE, "scratch", add_busybox_and_libc, "")?;
    load(PAUSE)?;
    load(BASE)
}

fn add_busybox(root: &Path) -> Result<()> {
    let busybox = PathBuf::from(env::var_os("BUSYBOX").context("BUSYBOX is not set")?);
    let bin = root.join("bin");
    fs::create_dir(&bin)?;
    fs::copy(&busybox, bin.join("busybox"))?;
    for applet in run(Command::new(&busybox).arg("--list"))?.lines() {
        if applet != "busybox" {
            symlink("busybox", bin.join(applet))?;
        }
    }
    Ok(())
}

fn add_busybox_and_libc(root: &Path) -> Result<()> {
    add_busybox(root)?;
    // Debian's BusyBox has a cp that will not replace a link, which a package's second stage
    // needs, and a shell that prefers it to any other.
    for name in ["cp", "sh"] {
        let own = Path::new("/usr/bin").join(name);
        let copy = root.join("bin").join(name);
        fs::remove_file(&copy)?;
        fs::copy(&own, copy)?;
        copy_libraries(&own, root)?;
    }
    copy_libraries(&env::current_exe()?, root)
}

/// Builds and loads `base` with this machine's NGINX added.
pub fn add_nginx(name: &str, base: &str) -> Result<()> {
    let nginx = |root: &Path| {
        let files = ["/usr/sbin/nginx", "/usr/lib/nginx/modules/ngx_stream_module.so"];
        run(Command::new("cp").arg("--parents").args(files).arg(root))?;
        copy_libraries(Path::new(files[0]), root)
    };
    from_files(name, base, nginx, "")?;
    load(name)
}

/// Builds the project's Dockerfile. The stand-in for the Rust image borrows this machine's
/// toolchain, and the dependencies that it has already compiled.
pub fn build_shoal(name: &str) -> Result<()> {
    let sysroot = env::var("SYSROOT")?;
    let home = env::var("CARGO_HOME")?;
    let target = env::var("CARGO_TARGET_DIR")?;
    let variables =
        format!("ENV PATH={sysroot}/bin:/usr/bin CARGO_HOME={home} CARGO_TARGET_DIR={target} CARGO_NET_OFFLINE=true");
    from_files(BUILDER, "scratch", add_skeleton, &variables)?;

    let borrowed =
        ["/usr/bin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/include", "/etc/alternatives", &sysroot, &home];
    let mut flags = Vec::new();
    for path in borrowed.into_iter().filter(|path| Path::new(path).exists()) {
        flags.push(format!("--volume={path}:{path}:ro"));
    }
    flags.extend([
        format!("--build-arg=BUILD_IMAGE={BUILDER}"),
        format!("--build-arg=RUN_IMAGE={BASE}"),
        "--build-arg=PROFILE=dev".into(),
        // As an overlay, so that the build changes nothing in it.
        format!("--volume={target}:{target}:O"),
    ]);
    build(name, workspace(), &flags)?;
    load(name)
}

/// What the builder needs beside the directories that it borrows.
fn add_skeleton(root: &Path) -> Result<()> {
    for link in ["bin", "lib", "lib64"] {
        symlink(format!("usr/{link}"), root.join(link))?;
    }
    for directory in ["tmp", "etc/ssl/certs"] {
        fs::create_dir_all(root.join(directory))?;
    }
    Ok(fs::write(root.join("etc/ssl/certs/ca-certificates.crt"), "")?)
}
