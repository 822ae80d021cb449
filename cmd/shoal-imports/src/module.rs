//! What the check knows of a crate's modules.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

/// The names from the crate's root down to a module. The root's is empty.
pub type ModulePath = Vec<String>;
pub type Modules = BTreeMap<ModulePath, Module>;

#[derive(Debug, Default)]
pub struct Module {
    pub file: PathBuf,
    /// The names of the items that it defines, other than modules.
    pub items: BTreeSet<String>,
    pub mentions: Vec<Mention>,
}

/// A path as it is written.
#[derive(Debug)]
pub struct Mention {
    pub segments: Vec<String>,
    pub line: usize,
    pub place: Place,
}

#[derive(Debug)]
pub enum Place {
    Use {
        brings: Brings,
        reach: Reach,
    },
    /// In a type, an expression, an attribute or a macro.
    Code,
}

/// What a `use` brings into scope.
#[derive(Debug, PartialEq, Eq)]
pub enum Brings {
    Name(String),
    Everything,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Private,
    /// With any kind of `pub`.
    ReExported,
}

/// One module's use of something that another defines.
#[derive(Debug)]
pub struct Import {
    pub from: ModulePath,
    pub to: ModulePath,
    /// The file, the line and the path.
    pub source: String,
}

/// How many lines a problem shows for each import that is part of it.
const MOST_LINES: usize = 4;

/// The first few of these imports' lines, each on a new line.
pub fn lines(imports: &[&Import]) -> String {
    let mut text: String = imports.iter().take(MOST_LINES).map(|import| format!("\n    {}", import.source)).collect();
    if imports.len() > MOST_LINES {
        text += &format!("\n    and {} more", imports.len() - MOST_LINES);
    }
    text
}
