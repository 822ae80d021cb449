//! Notices that a package comes back to a version that it has left, whose steps must then run again.
//!
//! Stored data: `versions/<package>` holds the last version that began to change the host, as bare text.
//! A new format takes a new directory.

use std::{fs, io::ErrorKind};

use anyhow::Result;

use crate::{config::Config, environment, files, flags};

/// The flags go first, so that a retry keeps what it has done since.
pub fn begin(config: &Config) -> Result<()> {
    // By the rollout's name for it, since a rollout may use two versions of one image side by side.
    let package = environment::package_in_rollout().unwrap_or_else(|| config.package_name.clone());
    let marker = environment::state_root().join("versions").join(package);
    let another_came_between = match fs::read_to_string(&marker) {
        Ok(last) if last == config.package_version => return Ok(()),
        Ok(_) => true,
        // The peer's agent and release 1 keep no such file.
        Err(error) if error.kind() == ErrorKind::NotFound => flags::another_version_has_newer(config)?,
        Err(error) => return Err(error.into()),
    };
    if another_came_between {
        flags::forget_steps(config)?;
    }
    files::write(&marker, &config.package_version)
}
