//! Builds images with buildah, and hands them to containerd. Nothing is pulled: stand-ins for the
//! public base images are made from the machine's own files.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::{process::run, workspace};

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
    // buildah's default limits are above what an unprivileged machine may grant.
    let limits = ["--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"];
    run(buildah().args(["build", "--pull=never", "--network=host", "-t", name]).args(limits).args(flags).arg(context))
        .map(drop)
}

/// Makes a built image available to pods.
pub fn load(name: &str) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let archive = scratch.path().join("image.tar");
    run(buildah().args(["push", name, &format!("docker-archive:{}:{name}", archive.display())]))?;
    run(super::ctr().args(["images", "import"]).arg(archive)).map(drop)
}

pub fn tag(name: &str, other: &str) -> Result<()> {
    run(super::ctr().args(["images", "tag", name, other])).map(drop)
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

/// Builds [`BASE`] and [`PAUSE`].
pub(super) fn build_bases() -> Result<()> {
    fs::create_dir_all("/etc/containers")?;
    fs::write("/etc/containers/policy.json", r#"{"default": [{"type": "insecureAcceptAnything"}]}"#)?;
    fs::write("/etc/containers/containers.conf", "[engine]\nhelper_binaries_dir = ['/usr/lib/podman']\n")?;
    let program = PathBuf::from(env::var_os("BUSYBOX").context("BUSYBOX is not set")?);
    let busybox = |root: &Path| {
        fs::create_dir(root.join("bin"))?;
        fs::copy(&program, root.join("bin/busybox"))?;
        run(Command::new(&program).arg("--list"))?
            .lines()
            .filter(|applet| *applet != "busybox")
            .try_for_each(|applet| symlink("busybox", root.join("bin").join(applet)))?;
        anyhow::Ok(())
    };
    from_files(PAUSE, "scratch", busybox, r#"ENTRYPOINT ["/bin/sh", "-c", "trap exit TERM; sleep 1000000 & wait"]"#)?;
    let with_libc = |root: &Path| {
        busybox(root)?;
        // Debian's BusyBox has a cp that will not replace a link, which a package's second stage
        // needs, and a shell that prefers it to any other.
        for name in ["cp", "sh"] {
            let (own, copy) = (Path::new("/usr/bin").join(name), root.join("bin").join(name));
            fs::remove_file(&copy)?;
            fs::copy(&own, copy)?;
            copy_libraries(&own, root)?;
        }
        copy_libraries(&env::current_exe()?, root)
    };
    from_files(BASE, "scratch", with_libc, "")?;
    [PAUSE, BASE].into_iter().try_for_each(load)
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
    let [sysroot, home, target] = ["SYSROOT", "CARGO_HOME", "CARGO_TARGET_DIR"].map(env::var);
    let (sysroot, home, target) = (sysroot?, home?, target?);
    let skeleton = |root: &Path| {
        ["bin", "lib", "lib64"].into_iter().try_for_each(|link| symlink(format!("usr/{link}"), root.join(link)))?;
        ["tmp", "etc/ssl/certs"].into_iter().try_for_each(|directory| fs::create_dir_all(root.join(directory)))?;
        Ok(fs::write(root.join("etc/ssl/certs/ca-certificates.crt"), "")?)
    };
    let variables =
        format!("ENV PATH={sysroot}/bin:/usr/bin CARGO_HOME={home} CARGO_TARGET_DIR={target} CARGO_NET_OFFLINE=true");
    from_files(BUILDER, "scratch", skeleton, &variables)?;

    let borrowed =
        ["/usr/bin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/include", "/etc/alternatives", &sysroot, &home];
    let borrowed =
        borrowed.into_iter().filter(|path| Path::new(path).exists()).map(|path| format!("--volume={path}:{path}:ro"));
    let arguments = [("BUILD_IMAGE", BUILDER), ("RUN_IMAGE", BASE), ("PROFILE", "dev")];
    let arguments = arguments.map(|(name, value)| format!("--build-arg={name}={value}"));
    let flags: Vec<_> = borrowed.chain(arguments).chain([format!("--volume={target}:{target}:O")]).collect();
    build(name, workspace(), &flags)?;
    load(name)
}
