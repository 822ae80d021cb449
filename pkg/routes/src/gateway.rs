//! The Gateway API's kinds, as far as TLS passthrough reads them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shoal_runtime::{
    k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector,
    kube::{
        api::{ApiResource, GroupVersionKind},
        core::{Selector, SelectorExt},
    },
};

pub(crate) const GROUP: &str = "gateway.networking.k8s.io";

pub(crate) fn resource(kind: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(GROUP, "v1", kind), plural)
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Class {
    pub controller_name: String,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Gateway {
    pub gateway_class_name: String,
    #[serde(default)]
    pub listeners: Vec<Listener>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Listener {
    pub name: String,
    pub hostname: Option<String>,
    pub port: u16,
    pub protocol: String,
    pub tls: Tls,
    pub allowed_routes: AllowedRoutes,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
pub(crate) struct Tls {
    mode: Option<String>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct AllowedRoutes {
    namespaces: Namespaces,
    kinds: Vec<Reference>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Namespaces {
    from: From,
    selector: Option<LabelSelector>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
enum From {
    #[default]
    Same,
    All,
    Selector,
    #[serde(other)]
    None,
}

impl Listener {
    /// The reason and message, if it cannot be served.
    pub fn refusal(&self) -> Option<(&'static str, &'static str)> {
        match (self.protocol.as_str(), self.tls.mode.as_deref()) {
            ("TLS", Some("Passthrough")) => None,
            ("TLS", _) => Some(("UnsupportedValue", "Only tls.mode Passthrough is supported")),
            _ => Some(("UnsupportedProtocol", "Only protocol TLS is supported")),
        }
    }

    /// Whether `allowedRoutes.kinds` has TLSRoute, and whether it has any other.
    pub fn kinds(&self) -> (bool, bool) {
        let kinds = &self.allowed_routes.kinds;
        let own = kinds.iter().filter(|one| one.is((GROUP, "TLSRoute"), (GROUP, ""))).count();
        (self.protocol == "TLS" && (kinds.is_empty() || own > 0), own < kinds.len())
    }

    pub fn admits(&self, same_namespace: bool, labels: Option<&BTreeMap<String, String>>) -> bool {
        let Namespaces { from, selector } = &self.allowed_routes.namespaces;
        let selected = || Some(Selector::try_from(selector.clone()?).ok()?.matches(labels?));
        let allowed = match from {
            From::Same => same_namespace,
            From::All => true,
            From::Selector => selected() == Some(true),
            From::None => false,
        };
        allowed && self.refusal().is_none() && self.kinds().0
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Route {
    pub parent_refs: Vec<Reference>,
    pub hostnames: Vec<String>,
    rules: Vec<Rule>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    backend_refs: Vec<Reference>,
}

impl Route {
    pub fn backends(&self) -> impl Iterator<Item = &Reference> {
        self.rules.iter().flat_map(|rule| &rule.backend_refs)
    }
}

/// A parent, a backend, a kind, or one side of a grant.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Reference {
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    #[serde(skip_serializing)]
    pub weight: Option<u32>,
}

impl Reference {
    /// Each pair is a group and a kind.
    pub fn is(&self, wanted: (&str, &str), default: (&str, &str)) -> bool {
        (self.group.as_deref().unwrap_or(default.0), self.kind.as_deref().unwrap_or(default.1)) == wanted
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Grant {
    from: Vec<Reference>,
    to: Vec<Reference>,
}

impl Grant {
    pub fn permits(&self, route_namespace: &str, service: &str) -> bool {
        let from = |one: &Reference| {
            one.is((GROUP, "TLSRoute"), ("", "")) && one.namespace.as_deref() == Some(route_namespace)
        };
        let to = |one: &Reference| one.is(("", "Service"), ("", "")) && ["", service].contains(&one.name.as_str());
        self.from.iter().any(from) && self.to.iter().any(to)
    }
}
