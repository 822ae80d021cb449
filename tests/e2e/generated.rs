//! Files under `deploy/` that are made from others. `UPDATE=1` rewrites them.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};
use shoal_lab::{api::documents, chart, process::run, workspace};

use crate::SHOAL;

fn check_current(file: &str, made: &str) -> Result<()> {
    let path = workspace().join("deploy").join(file);
    if std::env::var_os("UPDATE").is_some() {
        fs::write(&path, made)?;
    }
    let is_current = documents(&fs::read_to_string(path)?)? == documents(made)?;
    ensure!(is_current, "deploy/{file} is out of date; run: UPDATE=1 cargo test generated");
    Ok(())
}

#[test]
fn the_crds_are_current() -> Result<()> {
    check_current("chart/crds/crds.yaml", &run(Command::new(SHOAL).arg("crds"))?)
}

/// The chart has the file, so that its directory can be copied or packaged alone.
#[test]
fn the_crds_outside_the_chart_are_a_link_and_no_copy() -> Result<()> {
    let deploy = workspace().join("deploy");
    assert_eq!(fs::read_link(deploy.join("crds.yaml"))?, Path::new("chart/crds/crds.yaml"));
    assert!(fs::symlink_metadata(deploy.join("chart/crds/crds.yaml"))?.is_file());
    Ok(())
}

#[test]
fn the_manifests_are_current() -> Result<()> {
    check_current("manifests/shoal.yaml", &chart::render(&[])?)
}
