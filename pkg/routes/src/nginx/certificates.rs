//! The certificates' files.

use std::{
    collections::BTreeSet,
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
};

use super::layout::{CERTIFICATES, Layout, certificate_file};
use crate::table::Table;

pub(super) fn create_directory(layout: &Layout) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(layout.directory.join(CERTIFICATES))
}

pub(super) fn write_missing(layout: &Layout, table: &Table) -> io::Result<()> {
    for certificate in table.certificates() {
        let file = layout.directory.join(certificate_file(certificate));
        // Its name is its digest, so it can differ only by having been cut short.
        let is_whole = fs::metadata(&file).is_ok_and(|known| known.len() == certificate.pem.len() as u64);
        if !is_whole {
            fs::write(file, &certificate.pem)?;
        }
    }
    Ok(())
}

pub(super) fn remove_all_but(layout: &Layout, digests: &BTreeSet<String>) -> io::Result<()> {
    for entry in fs::read_dir(layout.directory.join(CERTIFICATES))?.flatten() {
        let file = entry.path();
        let is_unused = file.file_stem().is_some_and(|digest| !digests.contains(&*digest.to_string_lossy()));
        if is_unused {
            fs::remove_file(file)?;
        }
    }
    Ok(())
}
