//! Projections of the objects that every replica caches.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::Timestamp};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::api::{
    self,
    kind::Kind,
    ledger::OWNER_LABEL,
    policy::Policy,
    spec::Spec,
    status::RolloutStatus,
    validate::{self, Problem, Reason},
};

/// On a Skyhook whose work a NodeWright of the same name has taken over.
pub(crate) const SUPERSEDED: &str = "shoal.dev/superseded";

/// Any custom resource. It always decodes, so that a bad one can be told what is wrong with it.
#[derive(Deserialize)]
pub(crate) struct Raw {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: Value,
    #[serde(default)]
    pub status: Value,
}

/// The part of a NodeWright or Skyhook that decides what happens on nodes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Intent {
    pub kind: Kind,
    pub uid: String,
    pub generation: i64,
    pub spec: Spec,
    pub problem: Option<Problem>,
    pub paused: bool,
    pub disabled: bool,
    pub superseded: bool,
    pub deleted: Option<Timestamp>,
}

/// A NodeWright or Skyhook.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Object {
    pub intent: Intent,
    pub finalizers: Vec<String>,
    pub has_version: bool,
    /// `None` until some operator has written one.
    pub status: Option<RolloutStatus>,
}

impl Object {
    pub fn new(kind: Kind, raw: Raw) -> Self {
        let meta = raw.metadata;
        let annotation = |key: &str| meta.annotations.as_ref()?.get(key);
        let is_true = |suffix| annotation(&kind.key(suffix)).is_some_and(|value| value == "true");
        let (spec, mut problem) = match api::decode::<Spec>("spec", &raw.spec) {
            Ok((spec, unknown)) => {
                let name = meta.name.as_deref().unwrap_or_default();
                let problem = validate::unknown_fields(&unknown).or_else(|| validate::rollout(kind, name, &spec));
                (spec, problem)
            }
            Err(message) => (Spec::default(), Some(Problem::new(Reason::InvalidSpec, message))),
        };
        // The status decides which interrupts are owed, so one that cannot be read must not pass for none.
        let status = serde_path_to_error::deserialize::<_, Option<RolloutStatus>>(raw.status).unwrap_or_else(|error| {
            problem = Some(Problem::new(Reason::InvalidSpec, format!("status.{error}")));
            None
        });
        let intent = Intent {
            kind,
            uid: meta.uid.clone().unwrap_or_default(),
            generation: meta.generation.unwrap_or(1),
            spec,
            problem,
            paused: is_true("pause"),
            disabled: is_true("disable"),
            superseded: kind == Kind::Skyhook && annotation(SUPERSEDED).is_some(),
            deleted: meta.deletion_timestamp.as_ref().map(|time| time.0),
        };
        let has_version = annotation(&kind.key("version")).is_some();
        let status = status.filter(|status| *status != RolloutStatus::default());
        Self { intent, has_version, finalizers: meta.finalizers.unwrap_or_default(), status }
    }
}

/// A DeploymentPolicy.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PolicyObject {
    pub digest: String,
    pub policy: Result<Policy, String>,
}

impl From<Raw> for PolicyObject {
    fn from(raw: Raw) -> Self {
        let policy = api::decode::<Policy>("spec", &raw.spec).and_then(|(policy, unknown)| {
            let problem = validate::unknown_fields(&unknown).map(|problem| problem.message);
            problem.or_else(|| validate::policy(&policy)).map_or(Ok(policy), Err)
        });
        Self { digest: api::digest(&raw.spec), policy }
    }
}

/// A ledger or a report. The budget rests on these, so one that was edited by hand reads as empty.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sealed<T> {
    pub owner: String,
    pub content: Option<T>,
}

const SEAL: &str = "seal";

fn seal_of(spec: &mut Value) -> String {
    spec.sort_all_objects();
    api::digest(spec)
}

impl<T: Serialize + DeserializeOwned> Sealed<T> {
    pub fn open(mut raw: Raw) -> Self {
        let owner = raw.metadata.labels.and_then(|mut labels| labels.remove(OWNER_LABEL)).unwrap_or_default();
        let seal = raw.spec.as_object_mut().and_then(|spec| spec.remove(SEAL));
        let intact = seal.is_some_and(|seal| seal == seal_of(&mut raw.spec));
        Self { owner, content: serde_json::from_value(raw.spec).ok().filter(|_| intact) }
    }

    pub fn spec(content: &T) -> Value {
        let mut spec = json!(content);
        spec[SEAL] = json!(seal_of(&mut spec));
        spec
    }
}

/// The digest of the data that shoal last wrote.
pub(crate) const REVISION: &str = "shoal.dev/revision";
/// An earlier revision that nodes need not be moved from, because the peer has done it.
pub(crate) const ALIAS: &str = "shoal.dev/same-as";
/// The keys that the latest update changed, as a JSON list.
pub(crate) const CHANGED_KEYS: &str = "shoal.dev/changed-keys";

/// A package's ConfigMap. Its annotations change in the same write as its data, so a config
/// update is one atomic step.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LiveConfig {
    /// The digest of each file.
    pub files: BTreeMap<String, String>,
    pub digest: String,
    pub revision: Option<String>,
    pub alias: Option<String>,
    pub changed_keys: Option<Vec<String>>,
    /// The UID in its owner label.
    pub owner: Option<String>,
}

pub(crate) fn file_digests(data: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    data.iter().map(|(key, content)| (key.clone(), api::digest(content))).collect()
}

/// The value of a label or annotation under either prefix, the newer first.
pub(crate) fn either<'a>(map: &'a Option<BTreeMap<String, String>>, suffix: &str) -> Option<&'a String> {
    Kind::ALL.into_iter().rev().find_map(|kind| map.as_ref()?.get(&kind.key(suffix)))
}

impl From<ConfigMap> for LiveConfig {
    fn from(config: ConfigMap) -> Self {
        let files = file_digests(&config.data.unwrap_or_default());
        let mut annotations = config.metadata.annotations.unwrap_or_default();
        Self {
            digest: api::digest(&files),
            files,
            revision: annotations.remove(REVISION),
            alias: annotations.remove(ALIAS),
            changed_keys: annotations.get(CHANGED_KEYS).and_then(|keys| serde_json::from_str(keys).ok()),
            owner: config.metadata.labels.and_then(|mut labels| labels.remove(OWNER_LABEL)),
        }
    }
}

impl LiveConfig {
    /// The peer keeps no revision, so its data is taken as current.
    pub fn revision(&self) -> &str {
        self.revision.as_deref().unwrap_or(&self.digest)
    }

    /// Someone else has changed the data since shoal wrote it.
    pub fn is_altered(&self) -> bool {
        self.revision() != self.digest
    }
}
