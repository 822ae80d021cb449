//! Ingresses.

use shoal_runtime::{
    k8s_openapi::api::networking::v1::{IngressBackend, IngressRule, IngressSpec},
    kube::api::ObjectMeta,
};

use super::object::{Object, Stored};

const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";

/// Any Ingress. The spec is `None` for another class.
pub(crate) type AnyIngress = Object<Option<Ingress>>;

pub(crate) fn project(stored: Stored<IngressSpec>, our_class: &str) -> AnyIngress {
    let Stored { metadata, spec, status } = stored;
    let is_ours = class_of(&metadata, &spec) == Some(our_class);
    let spec = is_ours.then(|| Ingress::new(&metadata, spec));
    Stored { metadata, spec, status }.into()
}

fn class_of<'a>(metadata: &'a ObjectMeta, spec: &'a IngressSpec) -> Option<&'a str> {
    let annotated = metadata.annotations.as_ref().and_then(|annotations| annotations.get(CLASS_ANNOTATION));
    annotated.or(spec.ingress_class_name.as_ref()).map(String::as_str)
}

/// An Ingress of our class.
#[derive(Debug, PartialEq)]
pub(crate) struct Ingress {
    pub spec: IngressSpec,
    pub unsupported_annotations: Vec<String>,
}

impl Ingress {
    fn new(metadata: &ObjectMeta, spec: IngressSpec) -> Self {
        let keys = metadata.annotations.iter().flat_map(|annotations| annotations.keys());
        let unsupported_annotations = keys.filter(|key| instructs_a_controller(key)).cloned().collect();
        Self { spec, unsupported_annotations }
    }

    pub fn rules(&self) -> &[IngressRule] {
        self.spec.rules.as_deref().unwrap_or_default()
    }

    pub fn uses_service(&self, name: &str) -> bool {
        self.backends().filter_map(|backend| backend.service.as_ref()).any(|service| service.name == name)
    }

    pub fn uses_secret(&self, name: &str) -> bool {
        self.spec.tls.iter().flatten().any(|tls| tls.secret_name.as_deref() == Some(name))
    }

    fn backends(&self) -> impl Iterator<Item = &IngressBackend> {
        let paths = self.rules().iter().flat_map(|rule| &rule.http).flat_map(|http| &http.paths);
        paths.map(|path| &path.backend).chain(&self.spec.default_backend)
    }
}

/// Whether an annotation asks something of an ingress controller.
fn instructs_a_controller(key: &str) -> bool {
    if key == CLASS_ANNOTATION {
        return false;
    }
    let domain = key.split('/').next().unwrap_or_default();
    domain.contains("nginx") || domain.ends_with("ingress.kubernetes.io") || key.starts_with("kubernetes.io/ingress.")
}
