//! `cargo imports [PACKAGE]...`: fails if modules import each other in a cycle, or if a room imports one above it.
//!
//! A library lists its rooms from top to bottom in its `Cargo.toml`, as `package.metadata.shoal.rooms`.

mod cycles;
mod module;
mod parse;
mod resolve;
mod rooms;
#[cfg(test)]
mod tests;
mod workspace;

use std::{path::Path, process::ExitCode};

use anyhow::{Result, ensure};

/// One text for each thing that is wrong in the crate whose root file is `root`.
fn check(root: &Path, rooms: Option<&[String]>) -> Result<Vec<String>> {
    let modules = parse::modules(root)?;
    let imports = resolve::imports(&modules);
    let mut problems = cycles::find(&imports);
    if let Some(rooms) = rooms {
        problems.extend(rooms::check(rooms, &modules, &imports));
    }
    Ok(problems)
}

fn main() -> ExitCode {
    let packages: Vec<String> = std::env::args().skip(1).collect();
    match check_packages(&packages) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// If none is named, all are checked.
fn check_packages(wanted: &[String]) -> Result<()> {
    let mut crates = workspace::crates()?;
    for name in wanted {
        ensure!(crates.iter().any(|one| one.package == *name), "the workspace has no package {name}");
    }
    crates.retain(|one| wanted.is_empty() || wanted.contains(&one.package));

    let mut count = 0;
    for one in &crates {
        for problem in check(&one.root, one.rooms.as_deref())? {
            println!("{}: {problem}\n", one.root.display());
            count += 1;
        }
    }
    ensure!(count == 0, "{count} problems; move what both sides need into a module below both");
    println!("imports point one way in all {} crates", crates.len());
    Ok(())
}
