//! A package's `config.json`.

use std::{
    collections::BTreeMap,
    fmt, fs,
    path::{Component, Path},
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Apply,
    Config,
    Upgrade,
    Uninstall,
    PostInterrupt,
}

const STAGES: [(Stage, &str); 5] = [
    (Stage::Apply, "apply"),
    (Stage::Config, "config"),
    (Stage::Upgrade, "upgrade"),
    (Stage::Uninstall, "uninstall"),
    (Stage::PostInterrupt, "post-interrupt"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode {
    pub stage: Stage,
    pub check: bool,
}

impl Mode {
    pub fn parse(text: &str) -> Option<Self> {
        let name = text.strip_suffix("-check").unwrap_or(text);
        STAGES.iter().find(|(_, known)| *known == name).map(|(stage, _)| Self { stage: *stage, check: name != text })
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = STAGES.iter().find(|(stage, _)| *stage == self.stage).map_or("", |(_, name)| name);
        write!(f, "{name}{}", if self.check { "-check" } else { "" })
    }
}

#[derive(Debug, Deserialize)]
pub struct Config {
    /// It need not be the package's key in the manifest. Flags and history go by this one.
    pub package_name: String,
    pub package_version: String,
    #[serde(default)]
    pub expected_config_files: Vec<String>,
    #[serde(default)]
    pub modes: BTreeMap<String, Vec<Step>>,
}

#[derive(Debug, Deserialize)]
#[serde(default)]
pub struct Step {
    pub path: String,
    pub arguments: Vec<String>,
    pub returncodes: Vec<i32>,
    pub on_host: bool,
    /// The step sees to that itself, so it runs every time.
    pub idempotence: bool,
    pub upgrade_step: bool,
    pub env: BTreeMap<String, String>,
}

impl Default for Step {
    fn default() -> Self {
        let (path, arguments, env) = Default::default();
        Self { path, arguments, returncodes: vec![0], on_host: true, idempotence: false, upgrade_step: false, env }
    }
}

/// Whether joining it to a directory gives something inside that directory.
pub fn stays_inside(path: &str) -> bool {
    let mut parts = Path::new(path).components().filter(|part| *part != Component::CurDir).peekable();
    parts.peek().is_some() && parts.all(|part| matches!(part, Component::Normal(_)))
}

impl Config {
    /// Reads and checks all of it, whichever mode is to run.
    pub fn load(dir: &Path) -> Result<Self> {
        let path = dir.join("config.json");
        Self::read(&path, &dir.join("skyhook_dir")).with_context(|| format!("cannot use {}", path.display()))
    }

    fn read(path: &Path, steps: &Path) -> Result<Self> {
        let json: serde_json::Value = serde_json::from_str(fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?;
        let schema = &json["schema_version"];
        ensure!(
            schema == "v1",
            "schema_version is {schema}, and shoal supports only \"v1\" (v2 is for package artifacts)"
        );
        let config: Self = serde_path_to_error::deserialize(json)?;
        for (field, value) in [("package_name", &config.package_name), ("package_version", &config.package_version)] {
            ensure!(
                stays_inside(value) && !value.contains(['/', '\0']),
                "{field} {value:?} is not usable as a file name"
            );
        }
        for file in &config.expected_config_files {
            ensure!(stays_inside(file), "expected_config_files: {file:?} leaves the package");
        }
        for (name, list) in &config.modes {
            let mode =
                Mode::parse(name).with_context(|| format!("modes: {name:?} is not a mode that shoal supports"))?;
            let checked = mode.check || list.is_empty() || config.modes.contains_key(&format!("{name}-check"));
            ensure!(checked, "modes: {name} has steps, so add {name}-check");
            for Step { path, .. } in list {
                ensure!(stays_inside(path), "modes.{name}: the path {path:?} leaves the package");
                let real = steps.join(path).canonicalize().ok().filter(|real| real.is_file());
                let real = real.with_context(|| format!("modes.{name}: there is no file skyhook_dir/{path}"))?;
                let package = steps.parent().unwrap_or(steps).canonicalize()?;
                ensure!(real.starts_with(package), "modes.{name}: {path:?} is a link that leaves the package");
            }
        }
        Ok(config)
    }

    pub fn steps(&self, mode: Mode) -> &[Step] {
        self.modes.get(&mode.to_string()).map_or(&[], Vec::as_slice)
    }
}
