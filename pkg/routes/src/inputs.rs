//! What is watched, and which changes call for a pass.

use std::{collections::BTreeMap, sync::Arc};

use serde::de::DeserializeOwned;
use serde_json::Value;
use shoal_runtime::{
    Change, Handle, Input, ObjectId, Wake, World,
    k8s_openapi::api::{core::v1, networking::v1 as networking},
    kube::api::ApiResource,
};

use crate::{
    gateway::{self, Class, Gateway, Grant, Route},
    observe::{
        ingress::{self, AnyIngress},
        object::{Object, Stored},
        secret,
        service::{Service, Slice},
    },
    settings::Settings,
    table::Certificate,
};

/// A proxy needs endpoints and keys but no status, and the controller the opposite.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Proxy,
    Controller,
}

impl Role {
    fn trim_object<S>(self, object: Object<S>) -> Object<S> {
        match self {
            Self::Proxy => Object { status: Value::Null, ..object },
            Self::Controller => object,
        }
    }

    fn trim_certificate(self, certificate: Certificate) -> Certificate {
        match self {
            Self::Proxy => certificate,
            Self::Controller => Certificate { pem: Arc::default(), ..certificate },
        }
    }
}

type Labels = BTreeMap<String, String>;

#[derive(Clone)]
pub(crate) struct Inputs {
    pub ingresses: Handle<AnyIngress>,
    pub classes: Handle<Object<Class>>,
    pub gateways: Handle<Object<Gateway>>,
    pub routes: Handle<Object<Route>>,
    /// Under their namespace.
    pub grants: Handle<Grant>,
    pub namespaces: Handle<Labels>,
    pub services: Handle<Service>,
    /// Under their Service's `namespace/name`. Only a proxy has them.
    pub slices: Option<Handle<Slice>>,
    pub secrets: Handle<Option<Certificate>>,
}

impl Inputs {
    pub fn declare(world: &mut World, settings: &Settings, role: Role) -> Self {
        let ingresses = watch_ingresses(world, settings.ingress_class.clone(), role);
        let classes = watch_gateway_kind(world, gateway::resource("GatewayClass", "gatewayclasses"), role);
        let gateways = watch_gateway_kind(world, gateway::resource("Gateway", "gateways"), role);
        let routes = watch_gateway_kind(world, gateway::resource(gateway::TLS_ROUTE, "tlsroutes"), role);
        let grants = watch_grants(world);
        let namespaces = watch_namespaces(world, routes.clone());

        let users = ServiceUsers {
            ingresses: ingresses.clone(),
            routes: routes.clone(),
            published: settings.publish_service.clone().filter(|_| role == Role::Controller),
        };
        let services = watch_services(world, settings.publish_service.clone(), users.clone());
        let slices = match role {
            Role::Proxy => Some(watch_slices(world, users)),
            Role::Controller => None,
        };
        let secrets = watch_secrets(world, ingresses.clone(), role);
        Self { ingresses, classes, gateways, routes, grants, namespaces, services, slices, secrets }
    }
}

fn watch_ingresses(world: &mut World, class: String, role: Role) -> Handle<AnyIngress> {
    let input = Input::broadcast_as(ApiResource::erase::<networking::Ingress>(&()))
        .optional()
        .project(move |stored| role.trim_object(ingress::project(stored, &class)))
        .filter(|ingress| ingress.spec.is_some())
        .wakes(wake_for_object);
    world.input(input)
}

fn watch_gateway_kind<S>(world: &mut World, resource: ApiResource, role: Role) -> Handle<Object<S>>
where
    S: DeserializeOwned + PartialEq + Send + Sync + 'static,
{
    let input = Input::broadcast_as(resource)
        .optional()
        .project(move |stored: Stored<S>| role.trim_object(stored.into()))
        .wakes(wake_for_object);
    world.input(input)
}

/// A change to only the status concerns only the shard that writes it.
fn wake_for_object<S: PartialEq>(change: &Change<'_, Object<S>>, wake: &mut Wake<'_>) {
    match (change.old, change.new) {
        (Some(old), Some(new)) if old.routes_like(new) => wake.owner(change.key),
        _ => wake.all(),
    }
}

fn watch_grants(world: &mut World) -> Handle<Grant> {
    let input = Input::broadcast_as(gateway::resource("ReferenceGrant", "referencegrants"))
        .optional()
        .key(|grant: &Stored<Grant>| grant.metadata.namespace.clone())
        .project(|grant| grant.spec);
    world.input(input)
}

/// Their labels matter only to the listeners that TLSRoutes attach to.
fn watch_namespaces(world: &mut World, routes: Handle<Object<Route>>) -> Handle<Labels> {
    let input = Input::broadcast()
        .project(|namespace: v1::Namespace| namespace.metadata.labels.unwrap_or_default())
        .wakes(move |_, wake| wake.all_if(wake.any(&routes, |_| true)));
    world.input(input)
}

fn watch_services(world: &mut World, published: Option<ObjectId>, users: ServiceUsers) -> Handle<Service> {
    let input = Input::broadcast()
        .project(move |service| Service::new(service, published.as_ref()))
        .wakes(move |change, wake| wake.all_if(users.any_uses(wake, change.key)));
    world.input(input)
}

fn watch_slices(world: &mut World, users: ServiceUsers) -> Handle<Slice> {
    let input = Input::broadcast().key(Slice::service_key).project(Slice::from).wakes(move |change, wake| {
        // A slice can move from one Service to another.
        wake.all_if(users.any_uses(wake, change.key) || users.any_uses(wake, change.old_key));
    });
    world.input(input)
}

fn watch_secrets(world: &mut World, ingresses: Handle<AnyIngress>, role: Role) -> Handle<Option<Certificate>> {
    let input = Input::broadcast()
        .fields("type=kubernetes.io/tls")
        .project(move |secret| secret::certificate(secret).map(|certificate| role.trim_certificate(certificate)))
        .wakes(move |change, wake| {
            let secret = change.id;
            let is_used = wake.any_object(&ingresses, |id, ingress| {
                id.namespace() == secret.namespace()
                    && ingress.spec.as_ref().is_some_and(|ingress| ingress.uses_secret(secret.name()))
            });
            wake.all_if(is_used);
        });
    world.input(input)
}

/// All that can depend on a Service.
#[derive(Clone)]
struct ServiceUsers {
    ingresses: Handle<AnyIngress>,
    routes: Handle<Object<Route>>,
    /// The Service whose addresses go into statuses.
    published: Option<ObjectId>,
}

impl ServiceUsers {
    fn any_uses(&self, wake: &Wake<'_>, service_key: &str) -> bool {
        let Some((namespace, name)) = service_key.split_once('/') else { return false };

        let is_ingress_backend = |id: &ObjectId, ingress: &AnyIngress| {
            id.namespace() == namespace && ingress.spec.as_ref().is_some_and(|ingress| ingress.uses_service(name))
        };
        let is_route_backend = |id: &ObjectId, route: &Object<Route>| {
            route.spec.backends().any(|backend| backend.name == name && backend.namespace(id.namespace()) == namespace)
        };
        wake.any_object(&self.ingresses, is_ingress_backend)
            || wake.any_object(&self.routes, is_route_backend)
            || self.published == Some(ObjectId::namespaced(namespace, name))
    }
}
