//! The checkout that the lab was built from, and building in it.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

/// Where the manifests in `deploy/` install shoal.
pub const NAMESPACE: &str = "skyhook";

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR"));
    manifest.ancestors().nth(2).unwrap_or(manifest)
}

/// Cargo, to be run from a program that cargo runs.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    for (name, _) in env::vars() {
        // What cargo sets for its program would make build scripts run again.
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Builds `shoal` in the profile of the running program, and returns its path.
pub fn build_shoal() -> Result<PathBuf> {
    let directory = env::current_exe()?.parent().context("no directory")?.to_owned();
    let mut cargo = cargo();
    cargo.args(["build", "--quiet", "--bin", "shoal"]).current_dir(workspace());
    if directory.ends_with("release") {
        cargo.arg("--release");
    }
    ensure!(cargo.status().context("cannot run cargo")?.success(), "cannot build shoal");
    Ok(directory.join("shoal"))
}
