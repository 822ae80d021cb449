//! Asks the API server which permissions this process lacks.

use std::fmt;

use anyhow::{Result, anyhow, bail};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::{Api, Client, api::PostParams};
use shoal_runtime::describe;

use super::needs::{Need, Scope};

const REVIEWS_AT_ONCE: usize = 8;
const MOST_NAMED: usize = 6;

/// A process with no namespace of its own has to meet all its needs in the whole cluster.
pub async fn check(client: &Client, own_namespace: Option<&str>, needs: &[Need]) -> Result<()> {
    let permissions = spell_out(needs, own_namespace);
    let reviews = stream::iter(&permissions).map(|permission| permission.is_granted(client));
    let granted: Vec<bool> = reviews.buffered(REVIEWS_AT_ONCE).try_collect().await?;

    let mut denied = Vec::new();
    for (permission, is_granted) in permissions.iter().zip(granted) {
        if !is_granted {
            denied.push(permission.to_string());
        }
    }
    if denied.is_empty() {
        return Ok(());
    }

    let (named, others) = denied.split_at(denied.len().min(MOST_NAMED));
    let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
    bail!("missing permission to {}{more}; grant it by RBAC, as the roles in shoal's chart do", named.join(", "))
}

fn spell_out<'a>(needs: &[Need], own_namespace: Option<&'a str>) -> Vec<Permission<'a>> {
    let mut permissions = Vec::new();
    for need in needs {
        let namespace = match need.scope {
            Scope::Cluster => None,
            Scope::Own => own_namespace,
        };
        for resource in need.resources {
            for verb in need.verbs {
                permissions.push(Permission { namespace, group: need.group, resource, verb });
            }
        }
    }
    permissions
}

struct Permission<'a> {
    namespace: Option<&'a str>,
    group: &'static str,
    /// Perhaps with a subresource, as in `nodes/status`.
    resource: &'static str,
    verb: &'static str,
}

impl Permission<'_> {
    async fn is_granted(&self, client: &Client) -> Result<bool> {
        let (resource, subresource) = self.resource.split_once('/').unwrap_or((self.resource, ""));
        let attributes = ResourceAttributes {
            namespace: self.namespace.map(Into::into),
            group: Some(self.group.into()),
            resource: Some(resource.into()),
            subresource: Some(subresource.into()),
            verb: Some(self.verb.into()),
            ..ResourceAttributes::default()
        };
        let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), non_resource_attributes: None };
        let question = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };

        let answer = Api::all(client.clone())
            .create(&PostParams::default(), &question)
            .await
            .map_err(|error| anyhow!("cannot check permissions; check the credentials: {}", describe(&error)))?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }
}

impl fmt::Display for Permission<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        if !self.group.is_empty() {
            write!(f, ".{}", self.group)?;
        }
        if let Some(namespace) = self.namespace {
            write!(f, " in namespace {namespace}")?;
        }
        Ok(())
    }
}
