//! Projections of the objects that every replica caches.

use k8s_openapi::jiff::Timestamp;

use crate::api::{
    decode::{RawObject, decode},
    peer::{
        kind::Kind,
        spec::Spec,
        status::RolloutStatus,
        validate::{self, Problem, Reason},
    },
};

/// On a Skyhook whose work a NodeWright of the same name has taken over.
pub(crate) const SUPERSEDED: &str = "shoal.dev/superseded";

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
pub(crate) struct RolloutObject {
    pub intent: Intent,
    pub finalizers: Vec<String>,
    pub has_version: bool,
    /// `None` until some operator has written one.
    pub status: Option<RolloutStatus>,
}

impl RolloutObject {
    pub fn new(kind: Kind, raw: RawObject) -> Self {
        let meta = raw.metadata;
        let annotation = |key: &str| meta.annotations.as_ref()?.get(key);
        let is_true = |suffix| annotation(&kind.key(suffix)).is_some_and(|value| value == "true");
        let (spec, mut problem) = match decode::<Spec>("spec", &raw.spec) {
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
