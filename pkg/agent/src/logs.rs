//! The log files on the host: one for each run of a program, of which the last few are kept.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use crate::environment;

const KEPT: usize = 5;

/// Opens the log of a new run. `name` is its path under the log directory, without its time and ending.
pub fn open(name: &Path) -> io::Result<File> {
    let stem = environment::log_root().join(name);
    let directory = stem.parent().unwrap_or(&stem);
    let prefix = format!("{}-", stem.file_name().unwrap_or_default().display());

    fs::create_dir_all(directory)?;
    make_room(directory, &prefix)?;

    let time = jiff::Timestamp::now().strftime("%Y-%m-%d-%H%M%S");
    let path = directory.join(format!("{prefix}{time}.log"));
    File::options().create(true).append(true).mode(0o600).open(path)
}

/// Removes the oldest logs, so that there are no more than [`KEPT`] with the new one.
fn make_room(directory: &Path, prefix: &str) -> io::Result<()> {
    let mut logs: Vec<_> = fs::read_dir(directory)?
        .flatten()
        .filter(|entry| is_log_of(prefix, &entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .collect();
    logs.sort();

    for log in logs.iter().rev().skip(KEPT - 1) {
        fs::remove_file(log)?;
    }
    Ok(())
}

/// The prefix alone would also match the logs of a step with a longer name.
fn is_log_of(prefix: &str, file_name: &str) -> bool {
    let Some(rest) = file_name.strip_prefix(prefix) else { return false };
    let time = rest.trim_end_matches(".log");
    time.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'-'))
}
