//! An object from a user's file, checked as the controller would check it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::{object_name, text};
use crate::{
    api::{
        decode::{RawObject, decode},
        own::limit,
        peer::{kind::Kind, validate},
    },
    observe::{policy::PolicyObject, rollout_object::RolloutObject},
};

/// A valid NodeWright, Skyhook, DeploymentPolicy or DisruptionLimit.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub(super) role: Role,
    /// Without what the API server owns.
    pub(super) object: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Rollout(Kind),
    Policy,
    Limit,
}

/// What is wrong with an object.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct BadManifest {
    /// The dotted path of the first field that is at fault.
    pub path: String,
    /// The problem, with that path.
    pub message: String,
}

impl From<String> for BadManifest {
    fn from(message: String) -> Self {
        let is_path =
            |word: &&str| ["spec", "metadata", "apiVersion", "kind"].iter().any(|root| word.starts_with(root));
        let path = message.split(' ').find(is_path).unwrap_or_default().trim_end_matches([':', ',', ';']).into();
        Self { path, message }
    }
}

impl Manifest {
    /// Checks one object. `None` if it is of a kind that has no part in rollouts.
    pub fn new(object: &Value) -> Result<Option<Self>, BadManifest> {
        let Some(role) = role(object)? else { return Ok(None) };
        let known = ["apiVersion", "kind", "metadata", "spec", "status"];
        if let Some(field) =
            object.as_object().into_iter().flat_map(|all| all.keys()).find(|key| !known.contains(&key.as_str()))
        {
            return Err(BadManifest {
                path: field.clone(),
                message: format!("{field} is an unknown field; check its spelling and indentation"),
            });
        }
        let (metadata, unknown) = decode::<ObjectMeta>("metadata", &object["metadata"])?;
        validate::unknown_fields(&unknown).map_or(Ok(()), |problem| Err(problem.message))?;
        let name = metadata.name.as_deref().ok_or("metadata.name: give it one".to_owned())?;
        object_name(name).map_err(|problem| format!("metadata.name: {problem}"))?;

        let kept = json!({"name": name, "labels": metadata.labels, "annotations": metadata.annotations});
        let raw = RawObject { metadata, spec: object["spec"].clone(), status: Value::Null };
        let problem = match role {
            Role::Rollout(kind) => RolloutObject::new(kind, raw).intent.problem.map(|problem| problem.message),
            Role::Policy => PolicyObject::from(raw).policy.err(),
            Role::Limit => {
                let (spec, unknown) = decode::<limit::LimitSpec>("spec", &raw.spec)?;
                let selector = spec.node_selector.problem().map(|problem| format!("spec.nodeSelector: {problem}"));
                validate::unknown_fields(&unknown).map(|problem| problem.message).or(selector)
            }
        };
        let mut clean = json!({});
        let fields = json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": kept, "spec": object["spec"]});
        // Merging drops the nulls.
        json_patch::merge(&mut clean, &fields);
        problem.map_or(Ok(Some(Self { role, object: clean })), |problem| Err(problem.into()))
    }
}

fn role(object: &Value) -> Result<Option<Role>, String> {
    let (version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
    if let Some(missing) = [("apiVersion", version), ("kind", kind)].iter().find(|(_, value)| value.is_empty()) {
        return Err(format!("{} is missing, so this is no Kubernetes object", missing.0));
    }
    let peers = Kind::ALL
        .into_iter()
        .flat_map(|one| [(one.resource(), Role::Rollout(one)), (one.policy_resource(), Role::Policy)]);
    let all: Vec<_> = peers.chain([(limit::resource(), Role::Limit)]).collect();
    if let Some((_, role)) =
        all.iter().find(|(one, _)| (one.api_version.as_str(), one.kind.as_str()) == (version, kind))
    {
        return Ok(Some(*role));
    }
    // Half a match is a slip, not another project's object.
    if let Some((one, _)) = all.iter().rfind(|(one, _)| one.kind == kind) {
        return Err(format!("apiVersion: a {kind} has {}, not {version}", one.api_version));
    }
    let kinds: Vec<_> =
        all.iter().filter(|(one, _)| one.api_version == version).map(|(one, _)| one.kind.as_str()).collect();
    if kinds.is_empty() { Ok(None) } else { Err(format!("kind: {version} has {}, not {kind}", kinds.join(" and "))) }
}
