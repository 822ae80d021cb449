//! Ingresses: who owns each host, and what is served on it.

use std::{cmp::Reverse, collections::BTreeMap};

use shoal_runtime::{
    Item, ObjectId,
    k8s_openapi::api::networking::v1::{HTTPIngressPath, IngressBackend},
};

use super::{Problem, Resolution, Scene, passthrough::Owners};
use crate::{
    inputs::{Ingress, Object},
    table::{Certificate, Endpoints, Host, Match, Path, Site},
};

pub(super) fn resolve<'a>(scene: Scene<'a>, passthrough: &Owners<'a>, resolution: &mut Resolution<'a>) {
    let mut all: Vec<_> =
        scene.view.iter(&scene.inputs.ingresses).filter_map(|item| Some((item, item.value().spec.as_ref()?))).collect();
    all.sort_by_key(|(item, _)| (item.created, Reverse(item.uid())));
    // `None` stands for every host that no rule names.
    let mut owners = BTreeMap::<Option<Host>, &ObjectId>::new();
    for (item, ingress) in all {
        let mut reader = Reader { scene, item, ingress, problems: Vec::new() };
        let (sites, fallback) = reader.read();
        let (mut problems, table, mut served) = (reader.problems, &mut resolution.table, false);
        let mut claim = |host: Option<&Host>, problems: &mut Vec<Problem>| {
            let owner = *owners.entry(host.cloned()).or_insert(item.id());
            let what = host.map_or("the default backend".into(), |host| format!("host {}", host.as_str()));
            problems.extend(
                (owner != item.id()).then(|| ("HostConflict", format!("{what} belongs to the older Ingress {owner}"))),
            );
            served |= owner == item.id();
            owner == item.id()
        };
        if ingress.spec.rules.iter().flatten().next().is_none() && fallback.is_some() && claim(None, &mut problems) {
            table.fallback = fallback;
        }
        for (host, mut site) in sites {
            if !claim(Some(&host), &mut problems) {
                continue;
            }
            // TLS that ends here and TLS that passes through share a port.
            match passthrough.get(&host).filter(|_| site.certificate.is_some()) {
                Some((_, since)) if *since < item.created => {
                    problems.push(("HostConflict", format!("TLS for {} belongs to an older TLSRoute", host.as_str())));
                    site.certificate = None;
                }
                Some((route, _)) => {
                    table.passthrough.remove(&host);
                    resolution.lost.entry(route).or_default().push(host.clone());
                }
                None => {}
            }
            table.sites.insert(host, site);
        }
        problems.extend((!served).then(|| ("Rejected", "it has no host of its own, so none of it is served".into())));
        problems.sort();
        problems.dedup();
        resolution.ingresses.insert(item.id(), (served, problems));
    }
}

/// Reads one Ingress, and leaves out each part that is bad.
struct Reader<'a> {
    scene: Scene<'a>,
    item: Item<'a, Object<Option<Ingress>>>,
    ingress: &'a Ingress,
    problems: Vec<Problem>,
}

impl Reader<'_> {
    fn keep<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.problems.push(problem)).ok()
    }

    fn own(&self, name: &str) -> ObjectId {
        ObjectId::namespaced(self.item.id().namespace(), name)
    }

    /// Its sites, and its default backend.
    fn read(&mut self) -> (BTreeMap<Host, Site>, Option<Endpoints>) {
        let Ingress { spec, unsupported } = self.ingress;
        self.problems.extend(
            unsupported
                .iter()
                .map(|key| ("UnsupportedAnnotation", format!("the annotation {key} is not supported, and is ignored"))),
        );
        let (mut sites, fallback) =
            (BTreeMap::<Host, Site>::new(), spec.default_backend.as_ref().map(|backend| self.backend(backend)));
        for rule in spec.rules.iter().flatten() {
            let text = rule.host.as_deref().unwrap_or_default();
            let Some(host) = self.keep(
                Host::new(text)
                    .ok_or_else(|| ("InvalidHost", format!("a rule needs a DNS name as its host, not {text:?}"))),
            ) else {
                continue;
            };
            let paths: Vec<_> =
                rule.http.iter().flat_map(|http| &http.paths).filter_map(|path| self.path(path)).collect();
            let new = |host: &Host| Site {
                certificate: self.certificate(host),
                paths: Vec::new(),
                fallback: fallback.clone(),
            };
            sites.entry(host).or_insert_with_key(new).paths.extend(paths);
        }
        (sites, fallback)
    }

    fn path(&mut self, rule: &HTTPIngressPath) -> Option<(Path, Match, Endpoints)> {
        let text = rule.path.as_deref().filter(|path| !path.is_empty()).unwrap_or("/");
        let path =
            self.keep(Path::new(text).map_err(|why| ("InvalidPath", format!("the path {text:?} is left out: {why}"))))?;
        let how = match rule.path_type.as_str() {
            "Exact" => Match::Exact,
            "Prefix" => Match::Segments,
            _ => Match::Text,
        };
        Some((path, how, self.backend(&rule.backend)))
    }

    /// A backend that cannot be found keeps its route, and answers 502.
    fn backend(&mut self, backend: &IngressBackend) -> Endpoints {
        let found =
            backend.service.as_ref().ok_or(("BackendNotFound", "only a Service can be a backend".into())).and_then(
                |service| {
                    let port = service.port.clone().unwrap_or_default();
                    self.scene.endpoints(&self.own(&service.name), |name, number| {
                        port.number == Some(number) || port.name.as_deref() == Some(name)
                    })
                },
            );
        self.keep(found).unwrap_or_default()
    }

    fn certificate(&mut self, host: &Host) -> Option<Certificate> {
        let (all, wildcard) =
            (self.ingress.spec.tls.as_ref()?, host.as_str().split_once('.').map(|(_, rest)| format!("*.{rest}")));
        let naming = |name: &str| all.iter().find(|tls| tls.hosts.iter().flatten().any(|one| one == name));
        let for_all = || all.iter().find(|tls| tls.hosts.as_ref().is_none_or(Vec::is_empty));
        let tls = naming(host.as_str()).or_else(|| naming(&wildcard?)).or_else(for_all)?;
        let id = self.own(tls.secret_name.as_deref().unwrap_or_default());
        let found =
            self.scene.view.get(&self.scene.inputs.secrets, &id).found().and_then(|secret| secret.value().clone());
        let message = || {
            format!(
                "there is no Secret {id} of type kubernetes.io/tls with a certificate and an unencrypted key, so {} has no TLS",
                host.as_str()
            )
        };
        self.keep(found.ok_or_else(|| ("InvalidSecret", message())))
    }
}
