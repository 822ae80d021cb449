//! Files under `deploy/` that are made from others. `UPDATE=1` rewrites them.

use std::{fs, process::Command};

use anyhow::{Result, ensure};
use shoal_lab::{api::documents, chart, process::run, workspace};

use crate::SHOAL;

fn is_current(file: &str, made: &str) -> Result<()> {
    let path = workspace().join("deploy").join(file);
    if std::env::var_os("UPDATE").is_some() {
        fs::write(&path, made)?;
    }
    let current = documents(&fs::read_to_string(path)?)? == documents(made)?;
    ensure!(current, "deploy/{file} is out of date; run: UPDATE=1 cargo test generated");
    Ok(())
}

#[test]
fn the_crds_are_current() -> Result<()> {
    is_current("crds.yaml", &run(Command::new(SHOAL).arg("crds"))?)
}

#[test]
fn the_manifests_are_current() -> Result<()> {
    is_current("manifests/shoal.yaml", &chart::render(&[])?)
}
