//! Writing files so that a crash or a reboot leaves the old content or the new, never a part.

use std::{
    fs::{self, File, Permissions},
    io::Read,
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result};

pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(path, content.as_ref(), Permissions::from_mode(0o644))
}

fn replace(path: &Path, mut content: impl Read, permissions: Permissions) -> Result<()> {
    let mut attempt = || -> Result<()> {
        // Through a link, as `cp` writes.
        let path = path.canonicalize().unwrap_or(path.into());
        let directory = path.parent().context("it has no directory")?;
        fs::create_dir_all(directory)?;
        let mut draft = tempfile::NamedTempFile::new_in(directory)?;
        std::io::copy(&mut content, &mut draft)?;
        draft.as_file().set_permissions(permissions.clone())?;
        draft.as_file().sync_all()?;
        draft.persist(&path)?;
        Ok(File::open(directory)?.sync_all()?)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// Copies the contents of `from` over `to`. Directories that exist keep their permissions.
pub fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to).with_context(|| format!("cannot create {}", to.display()))?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        if entry.file_type()?.is_dir() {
            copy_tree(&source, &target)?;
        } else if let Ok(link) = fs::read_link(&source) {
            let _ = fs::remove_file(&target);
            std::os::unix::fs::symlink(link, &target).with_context(|| format!("cannot link {}", target.display()))?;
        } else {
            replace(&target, File::open(&source)?, entry.metadata()?.permissions())?;
        }
    }
    Ok(())
}
