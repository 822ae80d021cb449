//! Replicas whose wall clocks are wrong.

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Result, ensure};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use shoal_lab::{
    api::text,
    process::{self, Sandbox},
    replica::Replica,
};

use super::undo::Undo;
use crate::{replicas::Harm, run::Run, scenario::Target};

/// Restarts replicas with their wall clocks an hour ahead or behind, for as long as they live.
pub async fn skew(run: &mut Run, target: Target) -> Result<Undo> {
    let library = build_library(&run.lab.cluster.sandbox)?;
    for index in run.replicas.pick(target, Harm::Ends, &mut run.rng).await {
        let old = run.replicas.get_mut(index);
        old.stop().await?;

        let seconds = if run.rng.bool() { "3600" } else { "-3600" };
        let preload = |command: &mut Command| {
            command.env("LD_PRELOAD", &library).env("SKEW_SECONDS", seconds);
        };
        let mut skewed = run.lab.spawn(&old.identity, preload).await?;
        skewed.ready().await?;
        check_skewed(&skewed)?;
        run.replicas.replace(index, skewed);
    }
    Ok(Undo::Nothing)
}

/// Compiles `skew.c`, once for each lab.
fn build_library(sandbox: &Sandbox) -> Result<PathBuf> {
    let library = sandbox.path("skew.so");
    if !library.exists() {
        let source = sandbox.path("skew.c");
        fs::write(&source, include_str!("skew.c"))?;
        process::run(Command::new("cc").args(["-shared", "-fPIC", "-o"]).arg(&library).arg(source).arg("-ldl"))?;
    }
    Ok(library)
}

/// By the time on the first line of its log.
fn check_skewed(replica: &Replica) -> Result<()> {
    let first_line: Value = serde_json::from_str(replica.process.log().lines().next().unwrap_or_default())?;
    let logged: Timestamp = text(&first_line["timestamp"]).parse()?;
    ensure!(logged.duration_until(Timestamp::now()).abs().as_mins() > 50, "its clock is not skewed");
    Ok(())
}
