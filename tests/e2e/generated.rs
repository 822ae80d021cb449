//! Files under `deploy/` that are made from others. `UPDATE=1` rewrites them.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};
use shoal_lab::assets::{KUBERNETES, Sources};

use crate::SHOAL;

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy");

fn is_current(file: &str, command: &mut Command) -> Result<()> {
    let (path, output) = (Path::new(DEPLOY).join(file), command.output()?);
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    if std::env::var_os("UPDATE").is_some() {
        fs::write(&path, &output.stdout)?;
    }
    let [stored, made] =
        [fs::read(&path)?, output.stdout].map(|text| shoal_lab::api::documents(&String::from_utf8_lossy(&text)));
    ensure!(stored? == made?, "deploy/{file} is out of date; run: UPDATE=1 cargo test generated");
    Ok(())
}

#[test]
fn the_crds_are_current() -> Result<()> {
    is_current("crds.yaml", Command::new(SHOAL).arg("crds"))
}

#[test]
fn the_manifests_are_current() -> Result<()> {
    let mut helm = Command::new(Sources::from_env()?.helm()?);
    helm.args(["template", "shoal", &format!("{DEPLOY}/chart"), "--namespace=skyhook", "--kube-version", KUBERNETES]);
    is_current("manifests/shoal.yaml", &mut helm)
}
