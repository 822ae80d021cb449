//! Writes types and signatures so that two which mean the same read the same.

use std::collections::{BTreeMap, BTreeSet};

use rustdoc_types::{
    AssocItemConstraint, AssocItemConstraintKind, Crate, DynTrait, Function, FunctionSignature, GenericArg,
    GenericArgs, GenericBound, GenericParamDef, GenericParamDefKind, Generics, Path, Term, TraitBoundModifier, Type,
    WherePredicate,
};

use super::names::Names;

/// What names mean at one place in a library.
#[derive(Clone)]
pub struct Scope<'a> {
    library: &'a Crate,
    names: &'a Names,
    /// Generic parameters are numbered, so that they may be renamed. `Self` is its type.
    parameters: BTreeMap<String, String>,
}

impl<'a> Scope<'a> {
    pub fn new(library: &'a Crate, names: &'a Names) -> Self {
        Self { library, names, parameters: BTreeMap::new() }
    }

    pub fn with_parameters(&self, declared: &[GenericParamDef]) -> Self {
        let mut inner = self.clone();
        for parameter in declared.iter().filter(|parameter| !is_impl_trait(parameter)) {
            let is_lifetime = parameter.name.starts_with('\'');
            let earlier = inner.parameters.keys().filter(|name| name.starts_with('\'') == is_lifetime).count();
            let numbered = if is_lifetime { format!("'l{earlier}") } else { format!("T{earlier}") };
            inner.parameters.insert(parameter.name.clone(), numbered);
        }
        inner
    }

    pub fn with_self(mut self, own_type: &Type) -> Self {
        self.parameters.insert("Self".into(), self.ty(own_type));
        self
    }

    pub fn function(&self, function: &Function) -> String {
        let inner = self.with_parameters(&function.generics.params);
        let is_async = if function.header.is_async { " async" } else { "" };
        let is_unsafe = if function.header.is_unsafe { " unsafe" } else { "" };
        let (parameters, call) = (inner.parameters(&function.generics), inner.call(&function.sig));
        format!("fn{is_async}{is_unsafe}{parameters}{call}{}", inner.conditions(&function.generics))
    }

    /// Such as `<'l0, T0>`.
    pub fn parameters(&self, generics: &Generics) -> String {
        let declared = generics.params.iter().filter(|parameter| !is_impl_trait(parameter));
        angled(declared.map(|parameter| {
            let name = self.parameter(&parameter.name);
            match &parameter.kind {
                GenericParamDefKind::Type { default: Some(default), .. } => format!("{name} = {}", self.ty(default)),
                GenericParamDefKind::Const { type_, .. } => format!("const {name}: {}", self.ty(type_)),
                GenericParamDefKind::Type { .. } | GenericParamDefKind::Lifetime { .. } => name,
            }
        }))
    }

    /// Every bound, wherever it is written, as one sorted `where` clause.
    pub fn conditions(&self, generics: &Generics) -> String {
        let declared = generics.params.iter().filter(|parameter| !is_impl_trait(parameter));
        let inline = declared.flat_map(|parameter| self.inline_bounds(parameter));
        let clauses = generics.where_predicates.iter().flat_map(|predicate| self.predicate(predicate));
        let all: BTreeSet<_> = inline.chain(clauses).collect();
        if all.is_empty() { String::new() } else { format!(" where {}", joined(all, ", ")) }
    }

    fn inline_bounds(&self, parameter: &GenericParamDef) -> Vec<String> {
        match &parameter.kind {
            GenericParamDefKind::Type { bounds, .. } => self.each_bound(&self.parameter(&parameter.name), bounds),
            GenericParamDefKind::Lifetime { outlives } => self.each_outlived(&parameter.name, outlives),
            GenericParamDefKind::Const { .. } => Vec::new(),
        }
    }

    fn predicate(&self, predicate: &WherePredicate) -> Vec<String> {
        match predicate {
            WherePredicate::BoundPredicate { type_, bounds, generic_params } => {
                let inner = self.with_parameters(generic_params);
                inner.each_bound(&inner.ty(type_), bounds)
            }
            WherePredicate::LifetimePredicate { lifetime, outlives } => self.each_outlived(lifetime, outlives),
            WherePredicate::EqPredicate { lhs, rhs } => vec![format!("{} = {}", self.ty(lhs), self.term(rhs))],
        }
    }

    fn each_bound(&self, subject: &str, bounds: &[GenericBound]) -> Vec<String> {
        bounds.iter().filter_map(|bound| Some(format!("{subject}: {}", self.bound(bound)?))).collect()
    }

    fn each_outlived(&self, lifetime: &str, outlived: &[String]) -> Vec<String> {
        outlived.iter().map(|other| format!("{}: {}", self.parameter(lifetime), self.parameter(other))).collect()
    }

    pub fn bounds(&self, bounds: &[GenericBound]) -> String {
        joined(bounds.iter().filter_map(|bound| self.bound(bound)).collect::<BTreeSet<_>>(), " + ")
    }

    fn bound(&self, bound: &GenericBound) -> Option<String> {
        match bound {
            GenericBound::TraitBound { trait_, generic_params, modifier } => {
                let relaxed = if *modifier == TraitBoundModifier::Maybe { "?" } else { "" };
                Some(format!("{relaxed}{}", self.with_parameters(generic_params).path(trait_)))
            }
            GenericBound::Outlives(lifetime) => self.lifetime(lifetime),
            GenericBound::Use(captured) => Some(format!("use<{} captured>", captured.len())),
        }
    }

    pub fn ty(&self, ty: &Type) -> String {
        match ty {
            Type::ResolvedPath(path) => self.path(path),
            Type::Generic(name) => self.parameter(name),
            Type::Primitive(name) => name.clone(),
            Type::DynTrait(object) => self.trait_object(object),
            Type::ImplTrait(bounds) => format!("impl {}", self.bounds(bounds)),
            Type::FunctionPointer(pointer) => {
                format!("fn{}", self.with_parameters(&pointer.generic_params).call(&pointer.sig))
            }
            Type::Tuple(parts) => format!("({})", self.types(parts)),
            Type::Slice(element) => format!("[{}]", self.ty(element)),
            Type::Array { type_, len } => format!("[{}; {}]", self.ty(type_), self.parameter(len)),
            Type::Pat { type_, .. } => self.ty(type_),
            Type::Infer => "_".into(),
            Type::RawPointer { is_mutable, type_ } => {
                format!("*{} {}", if *is_mutable { "mut" } else { "const" }, self.ty(type_))
            }
            Type::BorrowedRef { lifetime, is_mutable, type_ } => {
                let lifetime = lifetime.as_ref().and_then(|name| self.lifetime(name)).map(|name| name + " ");
                format!("&{}{}{}", lifetime.unwrap_or_default(), if *is_mutable { "mut " } else { "" }, self.ty(type_))
            }
            Type::QualifiedPath { name, args, self_type, .. } => {
                format!("{}::{name}{}", self.ty(self_type), self.arguments(args.as_deref()))
            }
        }
    }

    pub fn name(&self, path: &Path) -> String {
        self.names.of(self.library, path.id).unwrap_or_else(|| path.path.clone())
    }

    pub fn path(&self, path: &Path) -> String {
        self.name(path) + &self.arguments(path.args.as_deref())
    }

    fn trait_object(&self, object: &DynTrait) -> String {
        let traits = object.traits.iter().map(|one| self.with_parameters(&one.generic_params).path(&one.trait_));
        let lifetime = object.lifetime.iter().filter_map(|name| self.lifetime(name));
        format!("dyn {}", joined(traits.chain(lifetime).collect::<BTreeSet<_>>(), " + "))
    }

    /// Of the parameters' names only `self` matters, since it makes a method.
    fn call(&self, signature: &FunctionSignature) -> String {
        let inputs = signature.inputs.iter().map(|(name, ty)| match name.as_str() {
            "self" => format!("self: {}", self.ty(ty)),
            _ => self.ty(ty),
        });
        format!("({}){}", joined(inputs, ", "), self.output(signature.output.as_ref()))
    }

    fn output(&self, output: Option<&Type>) -> String {
        output.map(|ty| format!(" -> {}", self.ty(ty))).unwrap_or_default()
    }

    fn arguments(&self, arguments: Option<&GenericArgs>) -> String {
        match arguments {
            None => String::new(),
            Some(GenericArgs::AngleBracketed { args, constraints }) => {
                let arguments = args.iter().filter_map(|argument| self.argument(argument));
                angled(arguments.chain(constraints.iter().map(|constraint| self.constraint(constraint))))
            }
            Some(GenericArgs::Parenthesized { inputs, output }) => {
                format!("({}){}", self.types(inputs), self.output(output.as_ref()))
            }
            Some(GenericArgs::ReturnTypeNotation) => "(..)".into(),
        }
    }

    fn argument(&self, argument: &GenericArg) -> Option<String> {
        match argument {
            GenericArg::Lifetime(name) => self.lifetime(name),
            GenericArg::Type(ty) => Some(self.ty(ty)),
            GenericArg::Const(constant) => Some(self.parameter(&constant.expr)),
            GenericArg::Infer => Some("_".into()),
        }
    }

    fn constraint(&self, constraint: &AssocItemConstraint) -> String {
        match &constraint.binding {
            AssocItemConstraintKind::Equality(term) => format!("{} = {}", constraint.name, self.term(term)),
            AssocItemConstraintKind::Constraint(bounds) => format!("{}: {}", constraint.name, self.bounds(bounds)),
        }
    }

    fn term(&self, term: &Term) -> String {
        match term {
            Term::Type(ty) => self.ty(ty),
            Term::Constant(constant) => constant.expr.clone(),
        }
    }

    fn types(&self, types: &[Type]) -> String {
        joined(types.iter().map(|ty| self.ty(ty)), ", ")
    }

    /// `'_` says no more than its absence.
    fn lifetime(&self, name: &str) -> Option<String> {
        (name != "'_").then(|| self.parameter(name))
    }

    fn parameter(&self, name: &str) -> String {
        self.parameters.get(name).map_or(name, String::as_str).into()
    }
}

/// Rustdoc lists an `impl Trait` argument among the generic parameters too.
fn is_impl_trait(parameter: &GenericParamDef) -> bool {
    matches!(parameter.kind, GenericParamDefKind::Type { is_synthetic: true, .. })
}

pub fn joined(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    Vec::from_iter(parts).join(separator)
}

fn angled(parts: impl Iterator<Item = String>) -> String {
    let inside = joined(parts, ", ");
    if inside.is_empty() { inside } else { format!("<{inside}>") }
}
