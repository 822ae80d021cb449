//! The crates of the workspace that the current directory is in.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

/// A library, a binary, an example or a test.
pub struct Crate {
    pub package: String,
    /// Its root file.
    pub root: PathBuf,
    /// From top to bottom.
    pub rooms: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    targets: Vec<Target>,
    metadata: Value,
}

#[derive(Deserialize)]
struct Target {
    kind: Vec<String>,
    src_path: PathBuf,
}

pub fn crates() -> Result<Vec<Crate>> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["metadata", "--quiet", "--no-deps", "--format-version=1"]).stderr(Stdio::inherit());
    let output = cargo.output().context("cannot run cargo")?;
    ensure!(output.status.success(), "cargo metadata ended with {}", output.status);
    let metadata: Metadata = serde_json::from_slice(&output.stdout)?;

    let mut crates = Vec::new();
    for package in metadata.packages {
        let rooms = Option::<Vec<String>>::deserialize(&package.metadata["shoal"]["rooms"])
            .with_context(|| format!("cannot read the rooms of {}", package.name))?;
        for target in package.targets {
            let rooms = rooms.clone().filter(|_| target.kind == ["lib"]);
            crates.push(Crate { package: package.name.clone(), root: shortened(&target.src_path)?, rooms });
        }
    }
    Ok(crates)
}

fn shortened(path: &Path) -> Result<PathBuf> {
    let path = path.canonicalize().with_context(|| format!("cannot find {}", path.display()))?;
    Ok(path.strip_prefix(std::env::current_dir()?).unwrap_or(&path).into())
}
