//! `cargo packaging`: what users get from `cargo install` and from the packaged crates works
//! outside the checkout. It tests the last commit, and needs the crate registry.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use serde_json::json;
use shoal_lab::{
    Lab, Options, api, cargo,
    checker::Rules,
    cluster::{Cluster, User},
    eventually,
    process::{Signal, run},
    workspace,
};

/// Cargo with no workspace around it. The builds share their compiled dependencies.
fn cargo_in(directory: &Path) -> Command {
    let mut cargo = cargo();
    cargo.current_dir(directory).env("CARGO_PROFILE_DEV_DEBUG", "false").env_remove("K8S_OPENAPI_ENABLED_VERSION");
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
    let url = format!("file://{}", workspace().display());
    for locked in [Some("--locked"), None] {
        let root = tempfile::tempdir()?;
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

    let version = concat!("-", env!("CARGO_PKG_VERSION"));
    let mut patches = String::from("[patch.crates-io]\n");
    for file in fs::read_dir(directory.join("package"))? {
        let file = file?.path();
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let Some(name) = name.strip_suffix(&format!("{version}.crate")) else { continue };
        run(Command::new("tar").arg("-xzf").arg(&file).current_dir(directory))?;
        patches += &format!("{name} = {{ path = '{name}{version}' }}\n");
    }
    fs::create_dir(directory.join(".cargo"))?;
    fs::write(directory.join(".cargo/config.toml"), patches)?;
    Ok(directory.join(format!("shoal{version}")))
}

#[tokio::test]
async fn the_packaged_crates_give_a_working_binary() -> Result<()> {
    let root = tempfile::tempdir()?;
    let shoal = unpack_crates(root.path())?;
    run(cargo_in(root.path()).args(["install", "--debug", "--root=.", "--path"]).arg(shoal))?;
    completes_a_rollout(root.path()).await
}

#[tokio::test]
async fn a_crate_written_from_the_guide_shards_its_reconciler_over_two_processes() -> Result<()> {
    let root = tempfile::tempdir()?;
    unpack_crates(root.path())?;
    run(Command::new("cp").arg("-r").arg(workspace().join("tests/packaging/outside")).arg(root.path()))?;
    run(cargo_in(root.path()).args(["install", "--debug", "--root=.", "--path=outside"]))?;

    let cluster = Cluster::start().await?;
    let api = cluster.api().await?;
    let kubeconfig = cluster.kubeconfig("admin", &cluster.server.url, User::Admin)?;
    let start = |name: &str| {
        let mut greeter = Command::new(root.path().join("bin/greeter"));
        cluster.sandbox.spawn(name, greeter.env_clear().env("KUBECONFIG", &kubeconfig).env("HOSTNAME", name))
    };
    let mut one = start("one")?;
    let _two = start("two")?;

    let metadata = |index| json!({"name": format!("c{index}"), "namespace": "default", "labels": {"greet": ""}});
    api.create_all((0..40).map(|index| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata(index)})))
        .await?;
    let greeted_by = async |names: &[&str]| {
        eventually("the greetings", async || {
            let all = api.list("/api/v1/namespaces/default/configmaps?labelSelector=greet").await?;
            let greeters: BTreeSet<_> =
                all.iter().map(|one| api::text(&one["metadata"]["annotations"]["greeted-by"])).collect();
            ensure!(greeters.iter().eq(names), "they are by {greeters:?}");
            Ok(())
        })
        .await
    };
    greeted_by(&["one", "two"]).await?;
    one.signal(Signal::SIGTERM)?;
    greeted_by(&["two"]).await
}
