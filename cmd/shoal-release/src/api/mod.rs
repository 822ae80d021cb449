//! The libraries' public API, as a list of facts that later code must keep true.

mod compare;
mod facts;
mod names;
mod rustdoc;
mod signature;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::{Result, ensure};
use shoal_lab::workspace;

use self::compare::Listing;
use crate::release::Release;

const FILE: &str = "interface/api.txt";

/// `source` is the release's tree, and `target` where cargo may build it.
pub fn pin(release: &Release, source: &Path, target: &Path) -> Result<()> {
    let libraries = rustdoc::libraries(source, target)?;
    release.write(FILE, &facts::list(&libraries, &Listing::default()).to_string())
}

/// Fails if this checkout's libraries would break a program that was written against any pinned release.
pub fn check(target: &Path) -> Result<()> {
    let libraries = rustdoc::libraries(workspace(), target)?;
    for release in Release::all()? {
        let pinned: Listing = release.read(FILE)?.parse()?;
        let breaks = compare::breaks(&pinned, &facts::list(&libraries, &pinned));
        ensure!(
            breaks.is_empty(),
            "the public API breaks programs written for {}:\n{}",
            release.name,
            breaks.join("\n")
        );
        println!("the public API keeps all {} facts of {}", pinned.facts.len(), release.name);
    }
    Ok(())
}
