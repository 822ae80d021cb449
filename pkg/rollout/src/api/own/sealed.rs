//! The seal on a ledger or a report, which shows an edit by hand.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::ledger::OWNER_LABEL;
use crate::{api::decode::RawObject, syntax::digest::digest};

/// A ledger or a report. The budget rests on these, so one that was edited by hand reads as empty.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sealed<T> {
    pub owner: String,
    pub content: Option<T>,
}

const SEAL: &str = "seal";

fn seal_of(spec: &mut Value) -> String {
    spec.sort_all_objects();
    digest(spec)
}

impl<T: Serialize + DeserializeOwned> Sealed<T> {
    pub fn open(mut raw: RawObject) -> Self {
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
