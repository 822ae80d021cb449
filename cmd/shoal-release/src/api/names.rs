//! The public paths of items. Signatures are written with these, so that private modules and renames do not show.

use std::collections::BTreeMap;

use rustdoc_types::{Crate, Id, Item, ItemEnum, Use, Visibility};

use super::compare::Listing;

/// An item under one of its public paths. What comes from another crate is its `use` item.
pub struct Export<'a> {
    pub path: String,
    pub item: &'a Item,
}

pub fn exports(library: &Crate) -> Vec<Export<'_>> {
    let root = &library.index[&library.root];
    let mut walk = Walk { library, open: Vec::new(), exports: Vec::new() };
    walk.export(root.name.clone().unwrap_or_default(), root);
    walk.exports
}

struct Walk<'a> {
    library: &'a Crate,
    /// The modules being walked. One that re-exports its ancestor has endless paths.
    open: Vec<Id>,
    exports: Vec<Export<'a>>,
}

impl<'a> Walk<'a> {
    fn export(&mut self, path: String, item: &'a Item) {
        self.export_members(&path, item);
        self.exports.push(Export { path, item });
    }

    fn export_members(&mut self, path: &str, item: &'a Item) {
        let ItemEnum::Module(module) = &item.inner else { return };
        if self.open.contains(&item.id) {
            return;
        }
        self.open.push(item.id);
        for member in module.items.iter().filter_map(|id| self.library.index.get(id)) {
            match (&member.inner, &member.name) {
                _ if member.visibility != Visibility::Public => {}
                (ItemEnum::Use(import), _) => self.re_export(path, member, import),
                (_, Some(name)) => self.export(format!("{path}::{name}"), member),
                (_, None) => {}
            }
        }
        self.open.pop();
    }

    fn re_export(&mut self, module: &str, use_item: &'a Item, import: &Use) {
        let own = import.id.and_then(|id| self.library.index.get(&id)).filter(|item| item.crate_id == 0);
        match own {
            Some(source) if import.is_glob => self.export_members(module, source),
            Some(item) => self.export(format!("{module}::{}", import.name), item),
            None => self.export(format!("{module}::{}", import.name), use_item),
        }
    }
}

/// The one name that signatures give to each public type and trait, by the path at which it is defined.
pub struct Names(BTreeMap<Vec<String>, String>);

impl Names {
    /// Of an item's several paths, one that `pinned` knows is preferred.
    pub fn new(libraries: &[Crate], pinned: &Listing) -> Self {
        let mut paths = BTreeMap::<_, Vec<_>>::new();
        for library in libraries {
            for export in exports(library).into_iter().filter(|export| is_named_in_signatures(export.item)) {
                if let Some(summary) = library.paths.get(&export.item.id) {
                    paths.entry(summary.path.clone()).or_default().push(export.path);
                }
            }
        }
        let preferred =
            |paths: Vec<String>| paths.into_iter().min_by_key(|path| (!pinned.has_subject(path), path.clone()));
        Self(paths.into_iter().filter_map(|(definition, paths)| Some((definition, preferred(paths)?))).collect())
    }

    /// What is not shoal's is known by its crate and its last name, since other crates move their modules too.
    pub fn of(&self, library: &Crate, id: Id) -> Option<String> {
        let definition = &library.paths.get(&id)?.path;
        if let Some(name) = self.0.get(definition) {
            return Some(name.clone());
        }
        Some(match definition.as_slice() {
            [home, .., name] if ["core", "alloc", "std"].contains(&home.as_str()) => format!("std::{name}"),
            [home, .., name] => format!("{home}::{name}"),
            whole => whole.join("::"),
        })
    }
}

fn is_named_in_signatures(item: &Item) -> bool {
    matches!(item.inner, ItemEnum::Struct(_) | ItemEnum::Enum(_) | ItemEnum::Trait(_) | ItemEnum::TypeAlias(_))
}
