//! Reads a crate's files, and notes what each module defines and which paths it mentions.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use proc_macro2::{Delimiter, Ident, Spacing, TokenStream, TokenTree};
use syn::{
    Attribute, Expr, ExprCall, ImplItem, Item, ItemMod, ItemUse, Macro, Meta, UseTree, Visibility,
    visit::{self, Visit},
};

use crate::module::{Brings, Mention, Module, ModulePath, Modules, Place, Reach};

/// Every module of the crate whose root file is `root`, but for those under `#[cfg(test)]`.
pub fn modules(root: &Path) -> Result<Modules> {
    let directory = root.parent().context("a crate's root has no directory")?;
    let location = Location { path: Vec::new(), file: root.into(), directory: directory.into() };
    let mut modules = Modules::new();
    read_file(location, &mut modules)?;
    Ok(modules)
}

struct Location {
    path: ModulePath,
    file: PathBuf,
    /// Where the files of its children are.
    directory: PathBuf,
}

fn read_file(location: Location, modules: &mut Modules) -> Result<()> {
    let file = location.file.display();
    let text = fs::read_to_string(&location.file).with_context(|| format!("cannot read {file}"))?;
    let parsed = syn::parse_file(&text).with_context(|| format!("cannot parse {file}"))?;
    read_items(location, &parsed.items, modules)
}

fn read_items(location: Location, items: &[Item], modules: &mut Modules) -> Result<()> {
    let mut module = Module { file: location.file.clone(), ..Module::default() };
    for item in items.iter().filter(|item| !is_for_tests(attributes(item))) {
        if let Item::Mod(child) = item {
            read_child(&location, child, modules)?;
            continue;
        }
        if let Some(name) = defined_name(item) {
            module.items.insert(name.to_string());
        }
        Mentions(&mut module.mentions).visit_item(item);
    }
    modules.insert(location.path, module);
    Ok(())
}

fn read_child(parent: &Location, child: &ItemMod, modules: &mut Modules) -> Result<()> {
    let name = child.ident.to_string();
    let is_elsewhere = child.attrs.iter().any(|attribute| attribute.path().is_ident("path"));
    ensure!(!is_elsewhere, "{}: the check cannot follow #[path] on mod {name}", parent.file.display());

    let directory = parent.directory.join(&name);
    let path = [parent.path.as_slice(), &[name]].concat();
    if let Some((_, items)) = &child.content {
        return read_items(Location { path, file: parent.file.clone(), directory }, items, modules);
    }
    let beside = directory.with_extension("rs");
    let file = if beside.exists() { beside } else { directory.join("mod.rs") };
    read_file(Location { path, file, directory }, modules)
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let is_cfg_test = |attribute: &Attribute| matches!(&attribute.meta, Meta::List(list) if list.path.is_ident("cfg") && list.tokens.to_string() == "test");
    attributes.iter().any(is_cfg_test)
}

fn attributes(item: &Item) -> &[Attribute] {
    match item {
        Item::Const(item) => &item.attrs,
        Item::Enum(item) => &item.attrs,
        Item::Fn(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        Item::Macro(item) => &item.attrs,
        Item::Mod(item) => &item.attrs,
        Item::Static(item) => &item.attrs,
        Item::Struct(item) => &item.attrs,
        Item::Trait(item) => &item.attrs,
        Item::Type(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        _ => &[],
    }
}

fn defined_name(item: &Item) -> Option<&Ident> {
    match item {
        Item::Const(item) => Some(&item.ident),
        Item::Enum(item) => Some(&item.ident),
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Macro(item) => item.ident.as_ref(),
        Item::Static(item) => Some(&item.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Trait(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        _ => None,
    }
}

/// Collects the paths in whatever it visits.
struct Mentions<'a>(&'a mut Vec<Mention>);

impl Mentions<'_> {
    fn note(&mut self, path: &[&Ident], place: Place) {
        if let Some(last) = path.last() {
            let segments = path.iter().map(ToString::to_string).collect();
            self.0.push(Mention { segments, line: last.span().start().line, place });
        }
    }

    fn note_unless_variable(&mut self, path: &[&Ident]) {
        let may_be_variable = matches!(path, [word] if !word.to_string().starts_with(char::is_uppercase));
        if !may_be_variable {
            self.note(path, Place::Code);
        }
    }

    fn note_use(&mut self, prefix: &[&Ident], tree: &UseTree, reach: Reach) {
        let joined =
            |name| if name == "self" && !prefix.is_empty() { prefix.to_vec() } else { [prefix, &[name]].concat() };
        let named = |name: &Ident| Place::Use { brings: Brings::Name(name.to_string()), reach };
        match tree {
            UseTree::Path(step) => self.note_use(&[prefix, &[&step.ident]].concat(), &step.tree, reach),
            UseTree::Name(leaf) => {
                let path: Vec<&Ident> = joined(&leaf.ident);
                self.note(&path, named(path[path.len() - 1]));
            }
            UseTree::Rename(leaf) => self.note(&joined(&leaf.ident), named(&leaf.rename)),
            UseTree::Glob(_) => self.note(prefix, Place::Use { brings: Brings::Everything, reach }),
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.note_use(prefix, tree, reach);
                }
            }
        }
    }

    /// Macros and attributes have no grammar that is known here, so any `a::b` among their tokens is a path.
    fn note_tokens(&mut self, tokens: TokenStream) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let mut rest = tokens.as_slice();
        while let [first, after @ ..] = rest {
            rest = match (first, after) {
                (TokenTree::Punct(dot), [TokenTree::Ident(_), after @ ..]) if is_member_access(dot) => after,
                (TokenTree::Ident(first), _) => self.note_path_from(first, after),
                (TokenTree::Group(group), _) => {
                    self.note_tokens(group.stream());
                    after
                }
                _ => after,
            };
        }
    }

    /// Returns the tokens after the path.
    fn note_path_from<'t>(&mut self, first: &'t Ident, mut rest: &'t [TokenTree]) -> &'t [TokenTree] {
        let mut path = vec![first];
        while let [TokenTree::Punct(one), TokenTree::Punct(two), TokenTree::Ident(next), after @ ..] = rest
            && [one.as_char(), two.as_char()] == [':', ':']
        {
            path.push(next);
            rest = after;
        }
        match rest {
            [TokenTree::Group(call), ..] if call.delimiter() == Delimiter::Parenthesis => self.note(&path, Place::Code),
            _ => self.note_unless_variable(&path),
        }
        rest
    }

    /// Serde takes functions as strings, as in `skip_serializing_if = "crate::is_default"`.
    fn note_quoted_paths(&mut self, tokens: TokenStream) {
        for token in tokens {
            let TokenTree::Literal(literal) = token else { continue };
            let segments: Vec<_> = literal.to_string().trim_matches('"').split("::").map(String::from).collect();
            if segments.len() > 1 {
                self.0.push(Mention { segments, line: literal.span().start().line, place: Place::Code });
            }
        }
    }
}

fn is_member_access(punct: &proc_macro2::Punct) -> bool {
    punct.as_char() == '.' && punct.spacing() == Spacing::Alone
}

fn idents(path: &syn::Path) -> Vec<&Ident> {
    path.segments.iter().map(|segment| &segment.ident).collect()
}

impl Visit<'_> for Mentions<'_> {
    fn visit_item(&mut self, item: &Item) {
        if !is_for_tests(attributes(item)) {
            visit::visit_item(self, item);
        }
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(method) if is_for_tests(&method.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        let reach = if matches!(item.vis, Visibility::Inherited) { Reach::Private } else { Reach::ReExported };
        if item.leading_colon.is_none() {
            self.note_use(&[], &item.tree, reach);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            self.note_unless_variable(&idents(path));
        }
        visit::visit_path(self, path);
    }

    fn visit_expr_call(&mut self, call: &ExprCall) {
        if let Expr::Path(function) = &*call.func
            && let Some(name) = function.path.get_ident()
        {
            self.note(&[name], Place::Code);
        }
        visit::visit_expr_call(self, call);
    }

    fn visit_macro(&mut self, invocation: &Macro) {
        self.visit_path(&invocation.path);
        self.note_tokens(invocation.tokens.clone());
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        let Meta::List(list) = &attribute.meta else { return };
        self.note_tokens(list.tokens.clone());
        if list.path.is_ident("serde") {
            self.note_quoted_paths(list.tokens.clone());
        }
    }

    /// `pub(in crate::node)` imports nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}
}
