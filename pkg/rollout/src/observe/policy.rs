//! The projection of a DeploymentPolicy.

use crate::{
    api::{
        decode::{RawObject, decode},
        peer::{policy::Policy, validate},
    },
    syntax::digest::digest,
};

/// A DeploymentPolicy.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PolicyObject {
    pub digest: String,
    pub policy: Result<Policy, String>,
}

impl From<RawObject> for PolicyObject {
    fn from(raw: RawObject) -> Self {
        let policy = decode::<Policy>("spec", &raw.spec).and_then(|(policy, unknown)| {
            let problem = validate::unknown_fields(&unknown).map(|problem| problem.message);
            problem.or_else(|| validate::policy(&policy)).map_or(Ok(policy), Err)
        });
        Self { digest: digest(&raw.spec), policy }
    }
}
