//! The scenario files that come with the project.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios");

pub fn all() -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(DIRECTORY)? {
        files.push(entry?.path());
    }
    files.sort();
    Ok(files)
}

/// The scenario of this name, or else the file at this path.
pub fn find(wanted: &str) -> Result<PathBuf> {
    let files = all()?;
    if let Some(file) = files.iter().find(|file| name(file) == wanted) {
        return Ok(file.clone());
    }
    if Path::new(wanted).is_file() {
        return Ok(wanted.into());
    }
    let known: Vec<_> = files.iter().map(|file| name(file)).collect();
    bail!("there is no scenario or file {wanted}; the scenarios are {}", known.join(", "))
}

pub fn name(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::Scenario;

    #[test]
    fn every_shipped_scenario_parses() {
        let files = all().unwrap();
        assert!(files.len() > 5);
        for file in files {
            Scenario::read(&file).unwrap();
        }
    }
}
