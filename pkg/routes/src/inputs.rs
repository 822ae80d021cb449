//! What is watched, how little of it is kept, and which changes call for a pass.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
};

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use sha2::{Digest, Sha256};
use shoal_runtime::{
    Handle, Input, ObjectId, Wake, World,
    k8s_openapi::{
        api::{
            core::v1::{self, Namespace, Secret},
            discovery::v1::{Endpoint, EndpointSlice},
            networking::v1::{self as networking, IngressBackend, IngressSpec},
        },
        jiff::Timestamp,
    },
    kube::api::{ApiResource, ObjectMeta},
};

use crate::{
    Settings,
    gateway::{self, Class, Gateway, Grant, Route},
    table::Certificate,
};

const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";

/// A proxy needs endpoints and keys but no status, and the controller the opposite.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Proxy,
    Controller,
}

#[derive(Deserialize)]
struct Stored<S> {
    metadata: ObjectMeta,
    spec: S,
    #[serde(default)]
    status: Value,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Object<S> {
    pub spec: S,
    pub created: Timestamp,
    pub generation: i64,
    pub status: Value,
}

/// An Ingress of our class.
#[derive(Debug, PartialEq)]
pub(crate) struct Ingress {
    pub spec: IngressSpec,
    /// The annotations that ask something of an ingress controller.
    pub unsupported: Vec<String>,
}

impl Ingress {
    fn new(metadata: &ObjectMeta, spec: IngressSpec, class: &str) -> Option<Self> {
        let annotated = metadata.annotations.as_ref().and_then(|all| all.get(CLASS_ANNOTATION));
        let asks = |key: &&String| {
            let prefix = key.split('/').next().unwrap_or_default();
            prefix.contains("nginx")
                || prefix.ends_with("ingress.kubernetes.io")
                || key.starts_with("kubernetes.io/ingress.") && *key != CLASS_ANNOTATION
        };
        let unsupported = metadata.annotations.iter().flat_map(BTreeMap::keys).filter(asks).cloned().collect();
        (annotated.or(spec.ingress_class_name.as_ref())? == class).then_some(Self { spec, unsupported })
    }

    fn backends(&self) -> impl Iterator<Item = &IngressBackend> {
        let paths = self.spec.rules.iter().flatten().flat_map(|rule| &rule.http).flat_map(|http| &http.paths);
        paths.map(|path| &path.backend).chain(&self.spec.default_backend)
    }
}

/// Not the selector or target ports: where those matter, a slice changes.
#[derive(Debug, PartialEq)]
pub(crate) struct Service {
    /// The name and number of each TCP port.
    pub ports: BTreeMap<String, i32>,
    /// Only of the Service in front of the proxies.
    pub addresses: Vec<String>,
}

impl Service {
    fn new(service: v1::Service, published: bool) -> Self {
        let spec = service.spec.unwrap_or_default();
        let tcp =
            spec.ports.into_iter().flatten().filter(|port| port.protocol.as_deref().is_none_or(|one| one == "TCP"));
        let balancers = service.status.and_then(|status| status.load_balancer?.ingress).into_iter().flatten();
        let mut addresses: Vec<_> = balancers
            .filter_map(|one| one.ip.or(one.hostname))
            .chain(spec.external_ips.into_iter().flatten())
            .collect();
        let inside_only = addresses.is_empty() && spec.type_.as_deref() != Some("LoadBalancer");
        addresses.extend(spec.cluster_ip.filter(|ip| inside_only && ip != "None"));
        addresses.retain(|_| published);
        Self { ports: tcp.map(|port| (port.name.unwrap_or_default(), port.port)).collect(), addresses }
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Slice {
    pub ports: BTreeMap<String, u16>,
    pub ready: Vec<IpAddr>,
}

impl From<EndpointSlice> for Slice {
    fn from(slice: EndpointSlice) -> Self {
        let ports = slice.ports.into_iter().flatten().filter_map(|one| {
            Some((one.name.unwrap_or_default(), one.port?.try_into().ok().filter(|port| *port > 0)?))
        });
        // Its type depends on the Kubernetes version that the binary chooses.
        let ready = Option::<Vec<Endpoint>>::from(slice.endpoints)
            .into_iter()
            .flatten()
            .filter(|one| one.conditions.as_ref().and_then(|conditions| conditions.ready) != Some(false));
        let addresses = ready
            .filter(|_| slice.address_type != "FQDN")
            .filter_map(|one| one.addresses.first()?.parse::<IpAddr>().ok());
        // NGINX takes the broadcast address for a name that it must resolve, and fails the whole configuration.
        let addresses =
            addresses.map(|ip| ip.to_canonical()).filter(|ip| *ip != Ipv4Addr::BROADCAST && !ip.is_unspecified());
        Self { ports: ports.collect(), ready: addresses.collect() }
    }
}

/// `None` unless it has a chain and a key in PEM. An encrypted key would make NGINX ask for its password.
fn certificate(secret: Secret, role: Role) -> Option<Certificate> {
    let (mut data, name) = (secret.data?, format!("{}/{}", secret.metadata.namespace?, secret.metadata.name?));
    let (chain, key) = (data.remove("tls.crt")?.0, data.remove("tls.key")?.0);
    let links = CertificateDer::pem_slice_iter(&chain).collect::<Result<Vec<_>, _>>().ok()?;
    let pem = [&chain[..], b"\n", &key].concat();
    let usable = !links.is_empty()
        && PrivateKeyDer::from_pem_slice(&key).is_ok()
        && !String::from_utf8_lossy(&pem).contains("ENCRYPTED");
    let digest = hex::encode(&Sha256::digest(&pem)[..16]);
    usable.then(|| Certificate {
        secret: name,
        digest,
        pem: if role == Role::Proxy { pem.into() } else { Arc::default() },
    })
}

#[derive(Clone)]
pub(crate) struct Inputs {
    /// The spec is `None` for another class.
    pub ingresses: Handle<Object<Option<Ingress>>>,
    pub classes: Handle<Object<Class>>,
    pub gateways: Handle<Object<Gateway>>,
    pub routes: Handle<Object<Route>>,
    /// Under their namespace.
    pub grants: Handle<Grant>,
    pub namespaces: Handle<BTreeMap<String, String>>,
    pub services: Handle<Service>,
    /// Under their Service's `namespace/name`.
    pub slices: Option<Handle<Slice>>,
    pub secrets: Handle<Option<Certificate>>,
}

/// A kind that has a status. A change to only that concerns only the shard that writes it.
fn object<S, P>(
    resource: ApiResource,
    role: Role,
    spec: impl Fn(&ObjectMeta, S) -> P + Send + Sync + 'static,
    matters: fn(&P) -> bool,
) -> Input<Stored<S>, Object<P>>
where
    S: DeserializeOwned + 'static,
    P: PartialEq + 'static,
{
    let project = move |Stored { metadata, spec: stored, status }| Object {
        spec: spec(&metadata, stored),
        created: metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
        generation: metadata.generation.unwrap_or(0),
        status: if role == Role::Controller { status } else { Value::Null },
    };
    let input = Input::broadcast_as(resource).optional().project(project).filter(move |one| matters(&one.spec));
    input.wakes(|change, wake| match change.old.zip(change.new) {
        Some((old, new)) if (&old.spec, old.created) == (&new.spec, new.created) => wake.owner(change.key),
        Some(_) | None => wake.all(),
    })
}

impl Inputs {
    pub fn declare(world: &mut World, settings: &Settings, role: Role) -> Self {
        let class = settings.ingress_class.clone();
        let ours = move |metadata: &ObjectMeta, spec| Ingress::new(metadata, spec, &class);
        let ingresses =
            world.input(object(ApiResource::erase::<networking::Ingress>(&()), role, ours, Option::is_some));
        let classes =
            world.input(object(gateway::resource("GatewayClass", "gatewayclasses"), role, |_, spec| spec, |_| true));
        let gateways = world.input(object(gateway::resource("Gateway", "gateways"), role, |_, spec| spec, |_| true));
        let routes =
            world.input(object(gateway::resource("TLSRoute", "tlsroutes"), role, |_, spec: Route| spec, |_| true));
        let grants = Input::broadcast_as(gateway::resource("ReferenceGrant", "referencegrants")).optional();
        let grants =
            world.input(grants.key(|one: &Stored<Grant>| one.metadata.namespace.clone()).project(|one| one.spec));
        let any_routes = routes.clone();
        let namespaces = Input::broadcast().project(|one: Namespace| one.metadata.labels.unwrap_or_default());
        let namespaces = world.input(namespaces.wakes(move |_, wake| wake.all_if(wake.any(&any_routes, |_| true))));

        let users = Arc::new((
            ingresses.clone(),
            routes.clone(),
            settings.publish_service.clone().filter(|_| role == Role::Controller),
        ));
        let is_used = move |wake: &Wake<'_>, key: &str| {
            let ((ingresses, routes, published), (namespace, name)) =
                (&*users, key.split_once('/').unwrap_or_default());
            let by_ingress = |id: &ObjectId, one: &Object<Option<Ingress>>| {
                id.namespace() == namespace
                    && one
                        .spec
                        .iter()
                        .flat_map(Ingress::backends)
                        .any(|to| to.service.as_ref().is_some_and(|to| to.name == name))
            };
            let by_route = |id: &ObjectId, one: &Object<Route>| {
                one.spec
                    .backends()
                    .any(|to| to.name == name && to.namespace.as_deref().unwrap_or(id.namespace()) == namespace)
            };
            wake.any_object(ingresses, by_ingress)
                || wake.any_object(routes, by_route)
                || *published == Some(ObjectId::namespaced(namespace, name))
        };
        let (published, service_is_used) = (settings.publish_service.clone(), is_used.clone());
        let services = Input::broadcast().project(move |one: v1::Service| {
            let id = ObjectId::namespaced(
                one.metadata.namespace.as_deref().unwrap_or_default(),
                one.metadata.name.as_deref().unwrap_or_default(),
            );
            Service::new(one, published == Some(id))
        });
        let services = world.input(services.wakes(move |change, wake| wake.all_if(service_is_used(wake, change.key))));
        let slices = (role == Role::Proxy).then(|| {
            let service = |one: &EndpointSlice| {
                Some(format!(
                    "{}/{}",
                    one.metadata.namespace.as_ref()?,
                    one.metadata.labels.as_ref()?.get("kubernetes.io/service-name")?
                ))
            };
            let slices = Input::broadcast().key(service).project(Slice::from);
            world.input(
                slices
                    .wakes(move |change, wake| wake.all_if(is_used(wake, change.key) || is_used(wake, change.old_key))),
            )
        });
        let (secrets, with_tls) = (
            Input::broadcast().fields("type=kubernetes.io/tls").project(move |one| certificate(one, role)),
            ingresses.clone(),
        );
        let secrets = world.input(secrets.wakes(move |change, wake| {
            let names = |id: &ObjectId, one: &Object<Option<Ingress>>| {
                let mut tls = one.spec.iter().flat_map(|one| &one.spec.tls).flatten();
                id.namespace() == change.id.namespace()
                    && tls.any(|tls| tls.secret_name.as_deref() == Some(change.id.name()))
            };
            wake.all_if(wake.any_object(&with_tls, names));
        }));
        Self { ingresses, classes, gateways, routes, grants, namespaces, services, slices, secrets }
    }
}
