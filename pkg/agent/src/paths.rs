//! Rules about paths. None of them touches the disk.

use std::path::{Component, Path, PathBuf};

/// Whether joining it to a directory gives something inside that directory.
pub fn stays_inside(path: &str) -> bool {
    let parts: Vec<_> = Path::new(path).components().filter(|part| *part != Component::CurDir).collect();
    !parts.is_empty() && parts.iter().all(|part| matches!(part, Component::Normal(_)))
}

pub fn is_file_name(name: &str) -> bool {
    stays_inside(name) && !name.contains(['/', '\0'])
}

/// Where `path` is, seen from outside the root that it is in.
pub fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}
