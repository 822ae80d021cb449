//! What the `shoal` commands know about rollouts. The types are also their JSON output.
//!
//! [`explain`] and [`preview`] run the controller's own planners on a copy of the cluster.

mod explain;
mod manifest;
mod preview;
mod progress;
mod rehearsal;
mod retry;
mod snapshot;

use kube::{Api, api::DynamicObject};
use serde_json::Value;

use crate::api::peer::kind::Kind;

pub use self::{
    explain::{Explanation, Failure, Standing, explain},
    manifest::{BadManifest, Manifest},
    preview::{Batch, Preview, Route, preview},
    progress::{Compartment, Group, Notice, Progress, progress},
    retry::{Retried, retry, set_paused},
};

/// Why a question could not be answered, or an order not carried out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A request failed.
    #[error("cannot {action}: {}", shoal_runtime::describe(.error))]
    Api {
        /// What was tried.
        action: String,
        /// What the client said.
        error: Box<kube::Error>,
    },
    /// The object does not exist.
    #[error("there is no {0}")]
    NotFound(String),
    /// The request makes no sense in the present state.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    /// Whether the same request may well succeed later.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Api { error, .. } if !matches!(&**error, kube::Error::Api(status) if (400..429).contains(&status.code)))
    }
}

fn failed(action: impl Into<String>) -> impl FnOnce(kube::Error) -> Error {
    |error| Error::Api { action: action.into(), error: error.into() }
}

/// A rollout as a user names it: `NAME`, `nodewright/NAME` or `skyhook/NAME`.
#[derive(Clone, Debug)]
pub struct Target {
    kind: Option<Kind>,
    name: String,
}

impl std::str::FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').map_or((None, text), |(kind, name)| (Some(kind), name));
        let named = |given: &str| {
            let word = given.split('.').next().unwrap_or_default().to_lowercase();
            let kind = Kind::ALL.into_iter().find(|kind| word.trim_end_matches('s') == kind.dialect().word);
            kind.ok_or("write NAME, nodewright/NAME or skyhook/NAME")
        };
        Ok(Self { kind: kind.map(named).transpose()?, name: object_name(name)?.into() })
    }
}

/// A name goes into a URL, so anything that no object could be called is refused first.
fn object_name(text: &str) -> Result<&str, String> {
    let plain = text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte));
    let valid = plain && text.len() <= 253 && text.starts_with(|c: char| c.is_ascii_alphanumeric());
    valid.then_some(text).ok_or_else(|| format!("{text:?} is not a name of lower-case letters, digits, - and ."))
}

impl Target {
    /// The object that acts under this name.
    async fn find(&self, client: &kube::Client) -> Result<(Kind, Value), Error> {
        for kind in Kind::ALL.into_iter().rev() {
            let api = Api::<DynamicObject>::all_with(client.clone(), &kind.resource());
            let found = api.get_opt(&self.name).await.map_err(failed(format!("read {kind} {}", self.name)))?;
            match found {
                Some(object) if self.kind.is_none_or(|wanted| wanted == kind) => {
                    return Ok((kind, serde_json::json!(object)));
                }
                Some(_) if kind == Kind::NodeWright => {
                    return Err(Error::Refused(format!(
                        "{} is a NodeWright, which acts in place of any such Skyhook",
                        self.name
                    )));
                }
                Some(_) | None => {}
            }
        }
        let kind = self.kind.map_or("NodeWright or Skyhook".into(), |kind| kind.to_string());
        Err(Error::NotFound(format!("{kind} named {}", self.name)))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}
