//! Runs a package's steps on a host, as the init containers of a package pod ask.
//!
//! It changes its root to the host's, so every path below means what it means there.

#![warn(missing_docs)]

mod config;
mod files;
mod host;
mod interrupt;
mod state;
mod steps;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use self::{config::Mode, host::Host};

/// Whether `word` is a mode that a package pod may pass as its first argument.
pub fn is_mode(word: &str) -> bool {
    word == "interrupt" || Mode::parse(word).is_some() || is_refused(word)
}

fn is_refused(mode: &str) -> bool {
    matches!(mode.trim_end_matches("-check"), "preflight" | "assess")
}

/// Runs one mode. `root` is where the host's root is mounted, and `dir` the package's directory
/// on the host. Only `interrupt` takes a payload.
///
/// It changes the root directory of the whole process.
pub fn run(mode: &str, root: &Path, dir: &Path, payload: Option<&str>) -> Result<()> {
    if is_refused(mode) || mode == "run" {
        bail!("mode {mode} belongs to package artifacts (config.json schema v2), which shoal does not support");
    }
    if mode == "interrupt" {
        let interrupt =
            interrupt::Interrupt::decode(payload.context("an interrupt needs its payload as a fourth argument")?)?;
        return interrupt.run(&Host::enter(root)?);
    }
    let Some(mode) = Mode::parse(mode) else {
        println!("nothing to do for mode {mode}");
        return Ok(());
    };
    let on_host = |path: &Path| root.join(path.strip_prefix("/").unwrap_or(path));
    let own_copy = std::env::var_os("SKYHOOK_DATA_DIR").map_or(PathBuf::from("/skyhook-package"), PathBuf::from);
    if !on_host(dir).exists() && own_copy.join("config.json").exists() {
        config::Config::load(&own_copy)?;
        files::copy_tree(&own_copy, &on_host(dir))?;
    }
    let resolver = host::is_on("COPY_RESOLV", true).then(|| std::fs::read("/etc/resolv.conf").ok()).flatten();
    steps::run(&Host::enter(root)?, mode, dir, resolver)
}
