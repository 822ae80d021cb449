//! Finds what would keep a replica from working, and says what to do about it in one line.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, anyhow, bail};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::{
    authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec},
    coordination::v1::Lease,
};
use kube::{Api, Client, api::PostParams};

use shoal_runtime::describe;

use super::settings::Controller;

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
enum Scope {
    Cluster,
    /// The replica's namespace.
    Own,
}

/// An API group, resources, and the verbs needed on each.
type Need = (Scope, &'static str, &'static str, &'static str);

const LEASES: Need = (Scope::Own, "coordination.k8s.io", "leases", "get list watch create update patch delete");

/// Events are left out: without them, only Events are lost.
const ROLLOUT: &[Need] = &[
    LEASES,
    (Scope::Cluster, "", "nodes", "list watch patch"),
    (Scope::Cluster, "", "nodes/status", "patch"),
    (Scope::Cluster, "", "pods", "list"),
    (Scope::Cluster, "", "pods/eviction", "create"),
    (Scope::Own, "", "pods configmaps", "list watch create patch delete"),
    (Scope::Own, "", "pods/binding", "create"),
    (Scope::Own, "batch", "jobs", "list watch delete"),
    (Scope::Cluster, "skyhook.nvidia.com", "skyhooks skyhooks/status", "patch"),
    (Scope::Cluster, "skyhook.nvidia.com", "skyhooks deploymentpolicies", "list watch"),
    (Scope::Cluster, "nodewright.nvidia.com", "nodewrights nodewrights/status", "patch"),
    (Scope::Cluster, "nodewright.nvidia.com", "nodewrights deploymentpolicies", "list watch"),
    (Scope::Cluster, "shoal.dev", "disruptionlimits", "list watch"),
    (Scope::Cluster, "shoal.dev", "disruptionlimits/status", "patch"),
    (Scope::Own, "shoal.dev", "rollouts shardreports", "list watch create patch delete"),
];

const ROUTE_INPUTS: &[Need] = &[
    (Scope::Cluster, "", "services secrets namespaces", "list watch"),
    (Scope::Cluster, "networking.k8s.io", "ingresses", "list watch"),
    (Scope::Cluster, "gateway.networking.k8s.io", "gatewayclasses gateways tlsroutes referencegrants", "list watch"),
];

const ROUTES: &[Need] = &[
    LEASES,
    (Scope::Cluster, "networking.k8s.io", "ingresses/status", "patch"),
    (Scope::Cluster, "gateway.networking.k8s.io", "gatewayclasses/status gateways/status tlsroutes/status", "patch"),
];

const PROXY: &[Need] = &[(Scope::Cluster, "discovery.k8s.io", "endpointslices", "list watch")];

const SCALER: &[Need] = &[
    LEASES,
    (Scope::Cluster, "flagger.app", "canaries", "list watch patch"),
    (Scope::Cluster, "autoscaling", "horizontalpodautoscalers", "list watch create patch"),
    (Scope::Cluster, "keda.sh", "scaledobjects", "list watch create patch"),
];

const NETWORKS: &[Need] = &[
    (Scope::Cluster, "", "pods", "list watch patch"),
    (Scope::Cluster, "k8s.cni.cncf.io", "network-attachment-definitions", "list watch"),
];

pub async fn check(client: &Client, namespace: &str, controllers: &BTreeSet<Controller>) -> Result<()> {
    in_reach(client, async {
        for controller in controllers {
            let needs = match controller {
                Controller::Rollout => crds(client).await.map(|()| ROLLOUT)?,
                Controller::Routes => &[ROUTES, ROUTE_INPUTS].concat(),
                Controller::Scaler => SCALER,
                Controller::Networks => NETWORKS,
            };
            permissions(client, namespace, needs).await?;
        }
        if controllers.iter().all(|controller| *controller == Controller::Networks) {
            return Ok(());
        }
        namespace_exists(client, namespace).await
    })
    .await
}

pub async fn check_proxy(client: &Client) -> Result<()> {
    in_reach(client, permissions(client, "", &[ROUTE_INPUTS, PROXY].concat())).await
}

/// Runs the checks once the API server has answered at all.
async fn in_reach(client: &Client, checks: impl Future<Output = Result<()>>) -> Result<()> {
    let checks = async {
        let version = client.apiserver_version().await;
        version.map_err(|error| anyhow!("cannot reach the API server; check the kubeconfig: {}", describe(&error)))?;
        checks.await
    };
    tokio::time::timeout(TIMEOUT, checks)
        .await
        .map_err(|_| anyhow!("the API server did not answer in {TIMEOUT:?}; check the kubeconfig"))?
}

async fn crds(client: &Client) -> Result<()> {
    let mut missing = Vec::new();
    for crd in shoal_rollout::crds() {
        let text = |pointer| crd.pointer(pointer).and_then(|value| value.as_str()).unwrap_or_default();
        let version = format!("{}/{}", text("/spec/group"), text("/spec/versions/0/name"));
        let served = match client.list_api_group_resources(&version).await {
            Ok(list) => list.resources.iter().any(|resource| resource.name == text("/spec/names/plural")),
            Err(kube::Error::Api(status)) if status.is_not_found() => false,
            Err(error) => bail!("cannot discover {version}: {}", describe(&error)),
        };
        missing.extend((!served).then(|| text("/metadata/name").to_owned()));
    }
    if !missing.is_empty() {
        bail!(
            "missing CRDs ({}); install them with: shoal crds | kubectl apply --server-side -f -",
            missing.join(", ")
        );
    }
    Ok(())
}

async fn permissions(client: &Client, namespace: &str, needs: &[Need]) -> Result<()> {
    let api = &Api::<SelfSubjectAccessReview>::all(client.clone());
    let wanted = needs.iter().flat_map(|&(scope, group, resources, verbs)| {
        resources.split(' ').flat_map(move |resource| verbs.split(' ').map(move |verb| (scope, group, resource, verb)))
    });
    let reviews = stream::iter(wanted).map(async |(scope, group, path, verb)| {
        let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
        let namespace = matches!(scope, Scope::Own).then(|| namespace.to_owned());
        let place = namespace.as_ref().map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
        let attributes = ResourceAttributes {
            namespace,
            group: Some(group.into()),
            resource: Some(resource.into()),
            subresource: Some(subresource.into()),
            verb: Some(verb.into()),
            ..ResourceAttributes::default()
        };
        let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), non_resource_attributes: None };
        let review = api.create(&PostParams::default(), &SelfSubjectAccessReview { spec, ..Default::default() }).await;
        let review =
            review.map_err(|error| anyhow!("cannot check permissions; check the credentials: {}", describe(&error)))?;
        let name = [path, group].join(".");
        anyhow::Ok(
            (!review.status.is_some_and(|status| status.allowed))
                .then(|| format!("{verb} {}{place}", name.trim_end_matches('.'))),
        )
    });
    let denied: Vec<_> = reviews.buffered(8).try_collect::<Vec<_>>().await?.into_iter().flatten().collect();
    if !denied.is_empty() {
        let more = if denied.len() > 6 { format!(" and {} more", denied.len() - 6) } else { String::new() };
        let denied = denied[..denied.len().min(6)].join(", ");
        bail!("missing permission to {denied}{more}; grant it by RBAC, as the roles in shoal's chart do");
    }
    Ok(())
}

/// A dry run needs no permission on namespaces.
async fn namespace_exists(client: &Client, namespace: &str) -> Result<()> {
    let mut lease = Lease::default();
    lease.metadata.generate_name = Some("shoal-preflight-".into());
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    match Api::namespaced(client.clone(), namespace).create(&dry_run, &lease).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => {
            bail!(
                "namespace {namespace} does not exist; run `kubectl create namespace {namespace}`, or pass --namespace"
            )
        }
        Ok(_) | Err(_) => Ok(()),
    }
}
