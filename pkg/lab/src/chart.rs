//! The Helm chart in `deploy/chart`.

use std::process::Command;

use anyhow::Result;

use crate::{
    NAMESPACE,
    assets::{KUBERNETES, Sources},
    process::run,
    workspace,
};

/// `helm VERB` for the release `shoal`, with these `--set` values.
pub fn helm(verb: &str, values: &[&str]) -> Result<Command> {
    let mut helm = Command::new(Sources::from_env()?.helm()?);
    helm.args([verb, "shoal", "--namespace", NAMESPACE]);
    helm.args((verb != "uninstall").then(|| workspace().join("deploy/chart")));
    helm.args(values.iter().flat_map(|value| ["--set", value]));
    Ok(helm)
}

pub fn render(values: &[&str]) -> Result<String> {
    run(helm("template", values)?.args(["--kube-version", KUBERNETES]))
}
