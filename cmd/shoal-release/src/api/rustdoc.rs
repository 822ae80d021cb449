//! Has rustdoc describe the libraries as JSON.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use rustdoc_types::{Crate, FORMAT_VERSION};
use shoal_lab::{cargo, process::run};

pub const WRAPPER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/rustdoc.sh");
/// Hidden items count, so that an old name may be kept out of the docs.
pub const FLAGS: [&str; 3] = ["-Zunstable-options", "--output-format=json", "--document-hidden-items"];

/// The lab has no stable interface.
const LIBRARIES: [&str; 6] =
    ["shoal_agent", "shoal_networks", "shoal_rollout", "shoal_routes", "shoal_runtime", "shoal_scaler"];

pub fn libraries(source: &Path, target: &Path) -> Result<Vec<Crate>> {
    let mut cargo = cargo();
    // With the whole workspace and its examples, dependencies have the features that clippy has checked them with.
    cargo.args(["doc", "--locked", "--no-deps", "--workspace", "--lib", "--examples", "--target-dir"]).arg(target);
    run(cargo.current_dir(source).env("RUSTDOC", WRAPPER).env("RUSTDOCFLAGS", FLAGS.join(" ")))?;

    LIBRARIES.iter().map(|name| read(&target.join(format!("doc/{name}.json")))).collect()
}

pub fn read(file: &Path) -> Result<Crate> {
    let json = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    serde_json::from_slice(&json).with_context(|| {
        let file = file.display();
        format!("cannot decode {file}; if its format_version is not {FORMAT_VERSION}, update the crate rustdoc-types")
    })
}
