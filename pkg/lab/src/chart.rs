//! The Helm chart in `deploy/chart`.

use std::process::Command;

use anyhow::Result;

use crate::{
    assets::{KUBERNETES, Sources},
    checkout::{NAMESPACE, workspace},
    process::run,
};

/// `helm VERB` for the release `shoal`, with these `--set` values.
pub fn helm(verb: &str, values: &[&str]) -> Result<Command> {
    let mut helm = Command::new(Sources::from_env()?.helm()?);
    helm.args([verb, "shoal", "--namespace", NAMESPACE]);
    if verb != "uninstall" {
        helm.arg(workspace().join("deploy/chart"));
    }
    for value in values {
        helm.args(["--set", value]);
    }
    Ok(helm)
}

pub fn render(values: &[&str]) -> Result<String> {
    run(helm("template", values)?.args(["--kube-version", KUBERNETES]))
}
