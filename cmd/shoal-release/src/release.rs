//! A pinned release: one directory under `tests/release`.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Serialize, de::DeserializeOwned};
use shoal_lab::workspace;

/// The file that holds a release's commit, and so marks its directory.
pub const COMMIT_FILE: &str = "commit";

#[derive(Clone, Debug)]
pub struct Release {
    /// The name of its directory, such as `v1`.
    pub name: String,
    pub commit: String,
}

fn root() -> PathBuf {
    workspace().join("tests/release")
}

impl Release {
    /// Every pinned release, oldest first. There is at least one.
    pub fn all() -> Result<Vec<Self>> {
        let mut releases = Vec::new();
        for entry in fs::read_dir(root())? {
            let entry = entry?;
            let file = entry.path().join(COMMIT_FILE);
            if file.exists() {
                let name = entry.file_name().to_string_lossy().into();
                releases.push(Self { name, commit: fs::read_to_string(file)?.trim().into() });
            }
        }
        ensure!(!releases.is_empty(), "no release is pinned in {}", root().display());

        // By length first, so that v10 comes after v9.
        releases.sort_by_key(|release| (release.name.len(), release.name.clone()));
        Ok(releases)
    }

    pub fn latest() -> Result<Self> {
        Self::all()?.pop().context("no release is pinned")
    }

    pub fn path(&self, file: &str) -> PathBuf {
        root().join(&self.name).join(file)
    }

    pub fn read(&self, file: &str) -> Result<String> {
        let path = self.path(file);
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn read_json<T: DeserializeOwned>(&self, file: &str) -> Result<T> {
        serde_json::from_str(&self.read(file)?).with_context(|| format!("cannot decode {file} of {}", self.name))
    }

    pub fn write(&self, file: &str, content: &str) -> Result<()> {
        let path = self.path(file);
        fs::create_dir_all(path.parent().context("a pin has no directory")?)?;
        fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn write_json(&self, file: &str, content: &impl Serialize) -> Result<()> {
        self.write(file, &(serde_json::to_string_pretty(content)? + "\n"))
    }
}
