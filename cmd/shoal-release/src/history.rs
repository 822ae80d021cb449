//! Builds a commit from git history, under `target/releases`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use shoal_lab::{cargo, process::run, workspace};

/// The start of the name of each of the workspace's packages.
const OWN_PACKAGES: &str = "shoal";

/// The target directory that the running program was built in.
pub fn target_directory() -> Result<PathBuf> {
    let program = std::env::current_exe()?;
    Ok(program.ancestors().nth(2).context("this program is in no target directory")?.into())
}

fn git() -> Command {
    let mut git = Command::new("git");
    git.current_dir(workspace());
    git
}

pub fn full_hash(commit: &str) -> Result<String> {
    let hash = run(git().args(["rev-parse", "--verify", "--end-of-options", &format!("{commit}^{{commit}}")]));
    Ok(hash
        .with_context(|| format!("there is no commit {commit}; in a shallow clone, run git fetch --unshallow"))?
        .trim()
        .into())
}

/// A commit's `shoal`. It is built once, and kept.
pub fn binary(commit: &str) -> Result<PathBuf> {
    let commit = full_hash(commit)?;
    let kept = releases_directory()?.join(format!("shoal-{commit}"));
    if kept.exists() {
        return Ok(kept);
    }

    println!("building {commit} from git history");
    let checkout = Checkout::new(&commit)?;
    let mut build = cargo();
    build.args(["build", "--locked", "--bin", "shoal", "--target-dir"]).arg(checkout.target());
    ensure!(
        build.current_dir(checkout.source()).status().context("cannot run cargo")?.success(),
        "cannot build {commit}"
    );
    fs::rename(checkout.target().join("debug/shoal"), &kept)?;
    Ok(kept)
}

fn releases_directory() -> Result<PathBuf> {
    let directory = target_directory()?.join("releases");
    fs::create_dir_all(&directory)?;
    Ok(directory)
}

/// A commit's files, and a target directory of their own. Both go when it is dropped.
///
/// In a shared target directory, cargo would take today's crates for the commit's: their names and versions are the
/// same, and the commit's files are older.
pub struct Checkout(tempfile::TempDir);

impl Checkout {
    pub fn new(commit: &str) -> Result<Self> {
        let checkout = Self(tempfile::tempdir_in(releases_directory()?)?);
        let archive = checkout.0.path().join("source.tar");
        run(git().args(["archive", "--prefix=source/", "--output"]).arg(&archive).arg(full_hash(commit)?))?;
        run(Command::new("tar").arg("-xf").arg(&archive).current_dir(checkout.0.path()))?;

        for part in [".fingerprint", "build", "deps"] {
            copy_dependencies(
                &target_directory()?.join("debug").join(part),
                &checkout.target().join("debug").join(part),
            )?;
        }
        Ok(checkout)
    }

    pub fn source(&self) -> PathBuf {
        self.0.path().join("source")
    }

    pub fn target(&self) -> PathBuf {
        self.0.path().join("target")
    }
}

/// Cargo uses such a copy only for the same version, features and compiler. Without their fingerprints, it builds
/// the workspace's own crates anew.
fn copy_dependencies(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    if !from.exists() {
        return Ok(());
    }
    let mut names = Vec::new();
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        if !name.to_string_lossy().trim_start_matches("lib").starts_with(OWN_PACKAGES) {
            names.push(name);
        }
    }
    // With their times, by which cargo judges what is fresh.
    for some in names.chunks(1000) {
        run(Command::new("cp").args(["--archive", "--reflink=auto", "--"]).args(some).arg(to).current_dir(from))?;
    }
    Ok(())
}
