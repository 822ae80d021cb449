//! `cargo packaging`: what users get from `cargo install` and from the packaged crates works
//! outside the checkout. It tests the last commit, and needs the crate registry.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use shoal_lab::{Lab, Options, api, cargo, checker::Rules, process::run, workspace};

/// Cargo with no workspace around it. The builds share their compiled dependencies.
fn cargo_in(directory: &Path) -> Command {
    let mut cargo = cargo();
    cargo.current_dir(directory).env("CARGO_PROFILE_DEV_DEBUG", "false");
    cargo.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("packaging"));
    cargo
}

async fn completes_a_rollout(root: &Path) -> Result<()> {
    let lab = Lab::start(&root.join("bin/shoal"), Options::nodes(10)).await?;
    let _replicas = lab.replicas(2).await?;
    let rollout = api::documents(&fs::read_to_string(workspace().join("examples/kernel-tuning.yaml"))?)?.remove(0);
    lab.complete(&api::path(&lab.api.apply(&rollout).await?)).await?;
    assert_eq!(lab.checker.verdict(&Rules::budget(1)).await?.ok()?.runs.len(), 80);
    Ok(())
}

#[tokio::test]
async fn an_install_from_git_works_with_and_without_the_lockfile() -> Result<()> {
    for locked in [Some("--locked"), None] {
        let (root, url) = (tempfile::tempdir()?, format!("file://{}", workspace().display()));
        run(cargo_in(root.path()).args(["install", "--debug", "--root=.", "--git", &url, "shoal"]).args(locked))?;
        completes_a_rollout(root.path()).await?;
    }
    Ok(())
}

/// Unpacks every packaged crate into `directory`, and makes cargo there take them for the published ones.
fn unpack_crates(directory: &Path) -> Result<PathBuf> {
    let mut package = cargo();
    package.current_dir(workspace()).args(["package", "--workspace", "--no-verify", "--target-dir"]).arg(directory);
    run(&mut package)?;
    let mut patches = String::from("[patch.crates-io]\n");
    for file in fs::read_dir(directory.join("package"))? {
        let (file, version) = (file?.path(), concat!("-", env!("CARGO_PKG_VERSION")));
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let Some(name) = name.strip_suffix(&format!("{version}.crate")) else { continue };
        run(Command::new("tar").arg("-xzf").arg(&file).current_dir(directory))?;
        patches += &format!("{name} = {{ path = '{name}{version}' }}\n");
    }
    fs::create_dir(directory.join(".cargo"))?;
    fs::write(directory.join(".cargo/config.toml"), patches)?;
    Ok(directory.join(concat!("shoal-", env!("CARGO_PKG_VERSION"))))
}

#[tokio::test]
async fn the_packaged_crates_give_a_working_binary() -> Result<()> {
    let root = tempfile::tempdir()?;
    let shoal = unpack_crates(root.path())?;
    run(cargo_in(root.path()).args(["install", "--debug", "--root=.", "--path"]).arg(shoal))?;
    completes_a_rollout(root.path()).await
}
