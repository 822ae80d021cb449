//! One mode of one package.

use std::{fs, io::ErrorKind, os::unix::fs::PermissionsExt, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use crate::{
    config::{Config, Mode, Stage, Step},
    files,
    host::{self, Host},
    state::{self, History},
};

/// `resolver` is the container's `resolv.conf`, if it is to replace the host's.
pub fn run(host: &Host, mode: Mode, dir: &Path, resolver: Option<Vec<u8>>) -> Result<()> {
    // All that can be wrong with the package is found before anything is changed.
    let config = Config::load(dir)?;
    let steps = config.steps(mode).iter().map(|step| Ok((step, arguments(step)?))).collect::<Result<Vec<_>>>()?;
    let installing = mode.stage != Stage::Uninstall;
    for file in config.expected_config_files.iter().filter(|_| installing) {
        ensure!(dir.join("configmaps").join(file).exists(), "the package expects {file}; add it to its configMap");
    }
    let history = matches!(mode.stage, Stage::Apply | Stage::Upgrade | Stage::Uninstall)
        .then(|| History::load(&config))
        .transpose()?;

    resolver.into_iter().try_for_each(|content| files::write(Path::new("/etc/resolv.conf"), content))?;
    if installing && dir.join("root_dir").is_dir() {
        files::copy_tree(&dir.join("root_dir"), Path::new("/"))?;
    }
    let flags = state::root().join("flags");
    files::write(&flags.join("START"), "")?;
    let versions = history
        .as_ref()
        .filter(|_| mode.stage == Stage::Upgrade)
        .map(|history| [&history.current, &config.package_version]);
    let runs_once = !mode.check
        && matches!(mode.stage, Stage::Apply | Stage::PostInterrupt)
        && !host::is_on("OVERLAY_ALWAYS_RUN_STEP", false);

    let mut failures = Vec::new();
    for (step, arguments) in &steps {
        ensure!(!host.is_terminated(), "told to stop before step {}", step.path);
        let flag = state::flag(&config, step, arguments);
        if runs_once && !step.idempotence && flag.exists() {
            println!("{} has run before", step.path);
            continue;
        }
        match execute(host, &config, dir, step, arguments, versions) {
            Ok(()) if mode.check => {}
            Ok(()) => files::write(&flag, "")?,
            Err(error) if mode.check => failures.push(format!("{error:#}")),
            Err(error) => return Err(error),
        }
    }
    if !mode.check {
        return Ok(());
    }
    files::write(&flags.join("check_results"), failures.join("\n"))?;
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    files::write(&flags.join(format!("{mode}_ALL_CHECKED")), "")?;
    if !installing {
        fs::remove_dir_all(state::flags(&config))
            .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
    }
    history.map_or(Ok(()), |history| {
        history.record(&config, if installing { &config.package_version } else { "uninstalled" })
    })
}

/// With each `env:NAME` replaced by that variable's value.
fn arguments(step: &Step) -> Result<Vec<String>> {
    let value = |name: &str| {
        let value = step.env.get(name).cloned().or_else(|| std::env::var(name).ok());
        value.with_context(|| format!("step {} needs the variable {name}; add it to the package's env", step.path))
    };
    step.arguments.iter().map(|argument| argument.strip_prefix("env:").map_or(Ok(argument.clone()), value)).collect()
}

fn execute(
    host: &Host,
    config: &Config,
    dir: &Path,
    step: &Step,
    arguments: &[String],
    versions: Option<[&String; 2]>,
) -> Result<()> {
    let program = dir.join("skyhook_dir").join(&step.path);
    fs::set_permissions(&program, fs::Permissions::from_mode(program.metadata()?.permissions().mode() | 0o111))?;
    let dir = if step.on_host { dir.into() } else { host.mount.join(dir.strip_prefix("/").unwrap_or(dir)) };
    let mut command = Command::new(dir.join("skyhook_dir").join(&step.path));
    command
        .args(arguments)
        .current_dir(&dir)
        .envs(&step.env)
        .env("STEP_ROOT", dir.join("skyhook_dir"))
        .env("SKYHOOK_DIR", &dir);
    if let Some([previous, current]) = versions {
        command.env("PREVIOUS_VERSION", previous).env("CURRENT_VERSION", current);
        command.args([previous, current].into_iter().filter(|_| step.upgrade_step));
    }
    println!("running {}", step.path);
    let status = host.run(
        command,
        step.on_host,
        &Path::new(&config.package_name).join(&config.package_version).join(&step.path),
    )?;
    ensure!(
        status.code().is_some_and(|code| step.returncodes.contains(&code)),
        "step {} ended with {status}",
        step.path
    );
    Ok(())
}
