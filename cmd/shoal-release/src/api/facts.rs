//! Turns rustdoc's description of the libraries into facts.
//!
//! Each fact stays true under every compatible change. So what may grow has a fact for each part, and what may
//! not, such as an exhaustive enum, also has one fact that names all its parts.

use std::collections::BTreeSet;

use rustdoc_types::{
    Attribute, Crate, Enum, Generics, Id, Impl, Item, ItemEnum, StructKind, Trait, Type, VariantKind, Visibility,
};

use super::{
    compare::{Fact, Listing, REQUIRED},
    names::{self, Names},
    signature::{Scope, joined},
};

/// The compiler implements these, and no program on stable Rust can name them.
const UNSTABLE_TRAITS: [&str; 4] = ["std::Freeze", "std::StructuralPartialEq", "std::TrivialClone", "std::UnsafeUnpin"];

/// `pinned` decides which name an item goes by, if it has several.
pub fn list(libraries: &[Crate], pinned: &Listing) -> Listing {
    let names = Names::new(libraries, pinned);
    let mut listing = Listing::default();
    for library in libraries {
        let scope = Scope::new(library, &names);
        let mut writer = Writer { library, names: &names, listing: &mut listing };
        for export in names::exports(library) {
            writer.item(&export.path, export.item, &scope);
        }
        for item in library.index.values().filter(|item| item.crate_id == 0) {
            if let ItemEnum::Impl(implementation) = &item.inner {
                writer.implementation(implementation, &scope);
            }
        }
    }
    listing
}

/// The fields of a struct or a variant.
enum Fields<'a> {
    Unit,
    /// A private one is `None`.
    Tuple(&'a [Option<Id>]),
    Named {
        public: &'a [Id],
        has_private: bool,
    },
}

struct Writer<'a> {
    library: &'a Crate,
    names: &'a Names,
    listing: &'a mut Listing,
}

impl<'a> Writer<'a> {
    fn claim(&mut self, subject: &str, claim: impl Into<String>) {
        self.listing.facts.insert(Fact { subject: subject.into(), claim: claim.into() });
    }

    fn named(&self, ids: &[Id]) -> Vec<(&'a str, &'a Item)> {
        let items = ids.iter().filter_map(|id| self.library.index.get(id));
        items.filter_map(|item| Some((item.name.as_deref()?, item))).collect()
    }

    fn item(&mut self, path: &str, item: &Item, scope: &Scope<'_>) {
        match &item.inner {
            ItemEnum::Module(_) => self.claim(path, "mod"),
            ItemEnum::Use(import) => {
                let source = import.id.and_then(|id| self.names.of(self.library, id));
                self.claim(path, format!("use {}", source.as_ref().unwrap_or(&import.source)));
            }
            ItemEnum::Function(function) => {
                self.claim(path, scope.function(function));
                if function.header.is_const {
                    self.claim(path, "callable in constants");
                }
            }
            ItemEnum::Struct(structure) => {
                let scope = self.declare(path, "struct", &structure.generics, scope);
                self.fields(path, item, struct_fields(&structure.kind), &scope);
            }
            ItemEnum::Enum(enumeration) => self.enumeration(path, item, enumeration, scope),
            ItemEnum::Variant(variant) => {
                self.claim(path, "variant");
                self.fields(path, item, variant_fields(&variant.kind), scope);
            }
            ItemEnum::StructField(ty) => self.claim(path, format!("field {}", scope.ty(ty))),
            ItemEnum::Trait(definition) => self.trait_definition(path, definition, scope),
            ItemEnum::TypeAlias(alias) => {
                let scope = self.declare(path, "type", &alias.generics, scope);
                self.claim(path, format!("alias of {}", scope.ty(&alias.type_)));
            }
            ItemEnum::AssocType { generics, bounds, .. } => {
                let scope = self.declare(path, "type", generics, scope);
                self.claim(path, format!("bounded by [{}]", scope.bounds(bounds)));
            }
            ItemEnum::Constant { type_, .. } | ItemEnum::AssocConst { type_, .. } => {
                self.claim(path, format!("const {}", scope.ty(type_)));
            }
            ItemEnum::Static(value) => self.claim(path, format!("static {}", scope.ty(&value.type_))),
            _ => self.claim(path, "exists"),
        }
    }

    /// Returns the scope inside the declaration.
    fn declare<'s>(&mut self, path: &str, keyword: &str, generics: &Generics, outer: &Scope<'s>) -> Scope<'s> {
        let scope = outer.with_parameters(&generics.params);
        self.claim(path, format!("{keyword}{}{}", scope.parameters(generics), scope.conditions(generics)));
        scope
    }

    fn fields(&mut self, path: &str, owner: &Item, fields: Fields<'_>, scope: &Scope<'_>) {
        let (public, shape) = match fields {
            Fields::Unit => (Vec::new(), Some("unit".into())),
            Fields::Tuple(all) => {
                let shape = all.iter().all(Option::is_some).then(|| format!("tuple of {}", all.len()));
                (self.named(&Vec::from_iter(all.iter().flatten().copied())), shape)
            }
            Fields::Named { public, has_private } => {
                let public = self.named(public);
                let shape = (!has_private).then(|| braced(&public));
                (public, shape)
            }
        };
        for (name, field) in public {
            self.item(&format!("{path}.{name}"), field, scope);
        }
        if let Some(shape) = shape.filter(|_| is_exhaustive(owner)) {
            self.claim(path, format!("exactly {shape}"));
        }
    }

    fn enumeration(&mut self, path: &str, item: &Item, enumeration: &Enum, outer: &Scope<'_>) {
        let scope = self.declare(path, "enum", &enumeration.generics, outer);
        let variants = self.named(&enumeration.variants);
        if is_exhaustive(item) {
            self.claim(path, format!("exactly {}", braced(&variants)));
        }
        for (name, variant) in variants {
            self.item(&format!("{path}::{name}"), variant, &scope);
        }
    }

    fn trait_definition(&mut self, path: &str, definition: &Trait, outer: &Scope<'_>) {
        let keyword = if definition.is_unsafe { "unsafe trait" } else { "trait" };
        let scope = self.declare(path, keyword, &definition.generics, outer);
        self.claim(path, format!("bounded by [{}]", scope.bounds(&definition.bounds)));
        if definition.is_dyn_compatible {
            self.claim(path, "usable as dyn");
        }
        for (name, member) in self.named(&definition.items) {
            let path = format!("{path}::{name}");
            self.item(&path, member, &scope);
            if lacks_default(member) {
                self.claim(&path, REQUIRED);
            }
        }
    }

    fn implementation(&mut self, implementation: &Impl, outer: &Scope<'_>) {
        // A blanket one follows from the others, and nothing can rely on the lack of an auto trait.
        if implementation.blanket_impl.is_some() || implementation.is_negative {
            return;
        }
        let scope = outer.with_parameters(&implementation.generics.params).with_self(&implementation.for_);
        let own_type = scope.ty(&implementation.for_);
        let subject = match &implementation.for_ {
            Type::ResolvedPath(path) => scope.name(path),
            _ => own_type.clone(),
        };
        let conditions = scope.conditions(&implementation.generics);
        let members = self.named(&implementation.items);

        let Some(implemented) = &implementation.trait_ else {
            for (name, member) in members.into_iter().filter(|(_, member)| member.visibility == Visibility::Public) {
                let path = format!("{subject}::{name}");
                self.item(&path, member, &scope);
                if own_type != subject {
                    self.claim(&path, format!("member of {own_type}{conditions}"));
                }
            }
            return;
        };
        if UNSTABLE_TRAITS.contains(&scope.name(implemented).as_str()) {
            return;
        }
        let header = format!("{} for {own_type}", scope.path(implemented));
        self.claim(&subject, format!("impl {header}{conditions}"));
        for (name, member) in members {
            if let ItemEnum::AssocType { type_: Some(ty), .. } = &member.inner {
                self.claim(&subject, format!("in {header}, {name} = {}", scope.ty(ty)));
            }
        }
    }
}

fn struct_fields(kind: &StructKind) -> Fields<'_> {
    match kind {
        StructKind::Unit => Fields::Unit,
        StructKind::Tuple(all) => Fields::Tuple(all),
        StructKind::Plain { fields, has_stripped_fields } => {
            Fields::Named { public: fields, has_private: *has_stripped_fields }
        }
    }
}

fn variant_fields(kind: &VariantKind) -> Fields<'_> {
    match kind {
        VariantKind::Plain => Fields::Unit,
        VariantKind::Tuple(all) => Fields::Tuple(all),
        VariantKind::Struct { fields, has_stripped_fields } => {
            Fields::Named { public: fields, has_private: *has_stripped_fields }
        }
    }
}

fn is_exhaustive(item: &Item) -> bool {
    !item.attrs.contains(&Attribute::NonExhaustive)
}

fn lacks_default(member: &Item) -> bool {
    match &member.inner {
        ItemEnum::Function(function) => !function.has_body,
        ItemEnum::AssocConst { value, .. } => value.is_none(),
        ItemEnum::AssocType { type_, .. } => type_.is_none(),
        _ => false,
    }
}

fn braced(parts: &[(&str, &Item)]) -> String {
    let names: BTreeSet<_> = parts.iter().map(|(name, _)| (*name).to_owned()).collect();
    format!("{{{}}}", joined(names, ", "))
}
