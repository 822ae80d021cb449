//! The projection of a DeploymentPolicy.

use serde_json::Value;

use crate::{
    api::{
        decode::{RawObject, decode_strictly},
        peer::{policy::Policy, validate::check_policy},
    },
    syntax::digest::digest,
};

/// A DeploymentPolicy.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PolicyObject {
    pub digest: String,
    /// The error says which rule it breaks.
    pub policy: Result<Policy, String>,
}

impl From<RawObject> for PolicyObject {
    fn from(raw: RawObject) -> Self {
        Self { digest: digest(&raw.spec), policy: read_policy(&raw.spec) }
    }
}

fn read_policy(spec: &Value) -> Result<Policy, String> {
    let policy = decode_strictly("spec", spec)?;
    check_policy(&policy)?;
    Ok(policy)
}
