//! Writing files so that a crash or a reboot leaves the old content or the new, never a part.

use std::{
    fs::{self, File, Permissions},
    io::{self, Read},
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
};

use anyhow::{Context, Result};

pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(path, content.as_ref(), Permissions::from_mode(0o644))
}

/// Writes an empty file, whose being there is all that it says.
pub fn touch(path: &Path) -> Result<()> {
    write(path, "")
}

/// Copies the contents of `from` over `to`. Directories that exist keep their permissions.
pub fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to).with_context(|| format!("cannot create {}", to.display()))?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let source = entry.path();
        let target = to.join(entry.file_name());

        if entry.file_type()?.is_dir() {
            copy_tree(&source, &target)?;
        } else if let Ok(points_to) = fs::read_link(&source) {
            replace_with_link(&target, &points_to)?;
        } else {
            replace(&target, File::open(&source)?, entry.metadata()?.permissions())?;
        }
    }
    Ok(())
}

fn replace_with_link(path: &Path, points_to: &Path) -> Result<()> {
    // Mostly there is nothing to remove. If something stays in the way, the next call says so.
    fs::remove_file(path).ok();
    symlink(points_to, path).with_context(|| format!("cannot link {}", path.display()))
}

fn replace(path: &Path, content: impl Read, permissions: Permissions) -> Result<()> {
    // Through a link, as `cp` writes.
    let target = path.canonicalize().unwrap_or_else(|_| path.into());
    swap_in(&target, content, permissions).with_context(|| format!("cannot write {}", path.display()))
}

fn swap_in(path: &Path, mut content: impl Read, permissions: Permissions) -> Result<()> {
    let directory = path.parent().context("it has no directory")?;
    fs::create_dir_all(directory)?;

    let mut draft = tempfile::NamedTempFile::new_in(directory)?;
    io::copy(&mut content, &mut draft)?;
    draft.as_file().set_permissions(permissions)?;
    draft.as_file().sync_all()?;

    // The rename survives a reboot only once the directory is synced too.
    draft.persist(path)?;
    File::open(directory)?.sync_all()?;
    Ok(())
}
