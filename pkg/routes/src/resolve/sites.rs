//! What one Ingress would serve if it had its hosts to itself. Each part that is bad is left out.

use std::collections::BTreeMap;

use shoal_runtime::{
    ObjectId,
    k8s_openapi::api::networking::v1::{HTTPIngressPath, IngressBackend, IngressRule, IngressTLS},
};

use super::scene::{PortRef, Scene};
use crate::{
    observe::ingress::Ingress,
    problem::Problem,
    table::{Certificate, Endpoints, Host, Match, Path, Rule, Site},
};

pub(super) struct Sites {
    pub by_host: BTreeMap<Host, Site>,
    pub default_backend: Option<Endpoints>,
    pub problems: Vec<Problem>,
}

pub(super) fn read(scene: Scene<'_>, namespace: &str, ingress: &Ingress) -> Sites {
    let mut reader = Reader { scene, namespace, ingress, problems: Vec::new() };
    for key in &ingress.unsupported_annotations {
        let message = format!("the annotation {key} is not supported, and is ignored");
        reader.problems.push(Problem::new("UnsupportedAnnotation", message));
    }
    let default_backend = ingress.spec.default_backend.as_ref().map(|backend| reader.backend(backend));

    let mut by_host = BTreeMap::new();
    for rule in ingress.rules() {
        let Some(host) = reader.keep(host_of(rule)) else { continue };
        let site = by_host.entry(host).or_insert_with_key(|host| Site {
            certificate: reader.certificate(host),
            rules: Vec::new(),
            fallback: default_backend.clone(),
        });
        let paths = rule.http.iter().flat_map(|http| &http.paths);
        site.rules.extend(paths.filter_map(|path| reader.rule(path)));
    }
    Sites { by_host, default_backend, problems: reader.problems }
}

/// Reads the parts of an Ingress, and collects what is wrong with them.
struct Reader<'a> {
    scene: Scene<'a>,
    namespace: &'a str,
    ingress: &'a Ingress,
    problems: Vec<Problem>,
}

impl Reader<'_> {
    fn keep<T>(&mut self, part: Result<T, Problem>) -> Option<T> {
        match part {
            Ok(part) => Some(part),
            Err(problem) => {
                self.problems.push(problem);
                None
            }
        }
    }

    fn rule(&mut self, written: &HTTPIngressPath) -> Option<Rule> {
        let path = self.keep(path_of(written))?;
        let matching = match written.path_type.as_str() {
            "Exact" => Match::Exact,
            "Prefix" => Match::Segments,
            _ => Match::Text,
        };
        Some(Rule { path, matching, endpoints: self.backend(&written.backend) })
    }

    /// A backend that cannot be found keeps its route, and answers 502.
    fn backend(&mut self, backend: &IngressBackend) -> Endpoints {
        self.keep(self.endpoints(backend)).unwrap_or_default()
    }

    fn endpoints(&self, backend: &IngressBackend) -> Result<Endpoints, Problem> {
        let Some(service) = &backend.service else {
            return Err(Problem::new("BackendNotFound", "only a Service can be a backend"));
        };
        let port = PortRef {
            name: service.port.as_ref().and_then(|port| port.name.as_deref()),
            number: service.port.as_ref().and_then(|port| port.number),
        };
        self.scene.endpoints(&ObjectId::namespaced(self.namespace, &service.name), port)
    }

    fn certificate(&mut self, host: &Host) -> Option<Certificate> {
        let tls = tls_for(host, self.ingress.spec.tls.as_deref()?)?;
        let id = ObjectId::namespaced(self.namespace, tls.secret_name.as_deref().unwrap_or_default());

        let secret = self.scene.view.get(&self.scene.inputs.secrets, &id).found();
        let certificate = secret.and_then(|secret| secret.value().clone());
        self.keep(certificate.ok_or_else(|| {
            let wanted = "of type kubernetes.io/tls with a certificate and an unencrypted key";
            Problem::new("InvalidSecret", format!("there is no Secret {id} {wanted}, so {host} has no TLS"))
        }))
    }
}

fn host_of(rule: &IngressRule) -> Result<Host, Problem> {
    let text = rule.host.as_deref().unwrap_or_default();
    Host::new(text)
        .ok_or_else(|| Problem::new("InvalidHost", format!("a rule needs a DNS name as its host, not {text:?}")))
}

fn path_of(written: &HTTPIngressPath) -> Result<Path, Problem> {
    let text = written.path.as_deref().filter(|path| !path.is_empty()).unwrap_or("/");
    Path::new(text).map_err(|why| Problem::new("InvalidPath", format!("the path {text:?} is left out: {why}")))
}

/// The entry that names the host, or else its wildcard, or else no host at all.
fn tls_for<'a>(host: &Host, entries: &'a [IngressTLS]) -> Option<&'a IngressTLS> {
    let naming = |name: &str| entries.iter().find(|tls| tls.hosts.iter().flatten().any(|listed| listed == name));
    let naming_wildcard = || {
        let (_, parent) = host.as_str().split_once('.')?;
        naming(&format!("*.{parent}"))
    };
    let naming_none = || entries.iter().find(|tls| tls.hosts.as_ref().is_none_or(Vec::is_empty));
    naming(host.as_str()).or_else(naming_wildcard).or_else(naming_none)
}
