//! Follows each path, through re-exports, to the module that defines what it names.

use std::collections::BTreeSet;

use crate::module::{Brings, Import, Mention, ModulePath, Modules, Place, Reach};

/// What a path names.
#[derive(Clone, Debug)]
enum Target {
    Module(ModulePath),
    ItemOf(ModulePath),
}

/// A module and a function may share a name. Only the module can be followed by `::`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Prefer {
    Module,
    Item,
}

pub fn imports(modules: &Modules) -> Vec<Import> {
    let mut imports = Vec::new();
    for (from, module) in modules {
        for mention in &module.mentions {
            if let Some(to) = imported_module(modules, from, mention) {
                let source = format!("{}:{}: {}", module.file.display(), mention.line, mention.segments.join("::"));
                imports.push(Import { from: from.clone(), to, source });
            }
        }
    }
    imports
}

/// The other module of this crate that `from` depends on by this mention, if any.
fn imported_module(modules: &Modules, from: &ModulePath, mention: &Mention) -> Option<ModulePath> {
    let is_glob = matches!(mention.place, Place::Use { brings: Brings::Everything, .. });
    let prefer = if is_glob { Prefer::Module } else { Prefer::Item };
    let target = Resolver { modules, in_progress: BTreeSet::new() }.path(from, &mention.segments, prefer)?;

    let to = match target {
        Target::ItemOf(module) => module,
        Target::Module(module) if is_glob => module,
        // A module's bare name uses none of its items. The paths that go through it say which are used.
        Target::Module(_) => return None,
    };
    let is_re_export = matches!(mention.place, Place::Use { reach: Reach::ReExported, .. });
    let is_parents_re_export = is_re_export && to.starts_with(from);
    (to != *from && !is_parents_re_export).then_some(to)
}

struct Resolver<'a> {
    modules: &'a Modules,
    /// The lookups under way. `use serde;` and globs that import each other would otherwise never end.
    in_progress: BTreeSet<(ModulePath, String, Prefer)>,
}

impl Resolver<'_> {
    /// `None` for what is not of this crate.
    fn path(&mut self, from: &ModulePath, segments: &[String], prefer: Prefer) -> Option<Target> {
        let mut module = from.clone();
        for (index, segment) in segments.iter().enumerate() {
            let prefer = if index + 1 == segments.len() { prefer } else { Prefer::Module };
            module = match segment.as_str() {
                "crate" => Vec::new(),
                "self" => module,
                "super" => module.split_last()?.1.to_vec(),
                name => match self.name(&module, name, prefer) {
                    Some(Target::Module(next)) => next,
                    Some(item @ Target::ItemOf(_)) => return Some(item),
                    None if index == 0 || self.brings_in(&module, name) => return None,
                    // The crate compiles, so one of the module's macros must define it.
                    None => return Some(Target::ItemOf(module)),
                },
            };
        }
        Some(Target::Module(module))
    }

    fn brings_in(&self, module: &ModulePath, name: &str) -> bool {
        uses(self.modules, module, &Brings::Name(name.into())).next().is_some()
    }

    fn name(&mut self, module: &ModulePath, name: &str, prefer: Prefer) -> Option<Target> {
        let lookup = (module.clone(), name.to_owned(), prefer);
        if !self.in_progress.insert(lookup.clone()) {
            return None;
        }
        let target = self.in_scope(module, name, prefer);
        self.in_progress.remove(&lookup);
        target
    }

    fn in_scope(&mut self, module: &ModulePath, name: &str, prefer: Prefer) -> Option<Target> {
        let modules = self.modules;
        let child = [module.as_slice(), &[name.to_owned()]].concat();
        let child = modules.contains_key(&child).then_some(Target::Module(child));
        let item = modules[module].items.contains(name).then(|| Target::ItemOf(module.clone()));
        let brought = Brings::Name(name.into());
        let used = uses(modules, module, &brought).find_map(|segments| self.path(module, segments, prefer));

        let named = match prefer {
            Prefer::Module => child.or(used).or(item),
            Prefer::Item => item.or(used).or(child),
        };
        // A name from another crate hides a glob's too.
        if named.is_some() || self.brings_in(module, name) {
            return named;
        }
        uses(modules, module, &Brings::Everything).find_map(|segments| {
            match self.path(module, segments, Prefer::Module)? {
                Target::Module(source) => self.name(&source, name, prefer),
                Target::ItemOf(_) => None,
            }
        })
    }
}

/// The paths of a module's `use` items that bring in what is wanted.
fn uses<'a>(
    modules: &'a Modules,
    module: &ModulePath,
    wanted: &'a Brings,
) -> impl Iterator<Item = &'a [String]> + use<'a> {
    modules[module].mentions.iter().filter_map(move |mention| match &mention.place {
        Place::Use { brings, .. } if brings == wanted => Some(mention.segments.as_slice()),
        Place::Use { .. } | Place::Code => None,
    })
}
