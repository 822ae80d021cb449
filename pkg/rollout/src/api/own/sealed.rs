//! The seal on a ledger or a report, which tells an edit by hand from what some release of shoal wrote.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    format::FormatVersion,
    ledger::{Ledger, OWNER_LABEL},
    report::Report,
};
use crate::{api::decode::RawObject, syntax::digest::digest};

const SEAL: &str = "seal";

/// A ledger or a report. The budget rests on these, so one that was edited by hand reads as empty.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sealed<T> {
    /// The UID of its rollout.
    pub owner: String,
    /// `None` if it is damaged, or `newer`.
    pub content: Option<T>,
    /// Its version, if a later release wrote it and this one cannot read it. It must then be left as it is.
    pub newer: Option<FormatVersion>,
}

pub(crate) trait Content: Serialize + Sized {
    fn decode(spec: Value) -> serde_json::Result<Self>;
}

impl Content for Ledger {
    fn decode(spec: Value) -> serde_json::Result<Self> {
        serde_json::from_value(spec)
    }
}

impl Content for Report {
    fn decode(spec: Value) -> serde_json::Result<Self> {
        Report::decode(spec)
    }
}

impl<T: Content> Sealed<T> {
    pub fn open(raw: RawObject) -> Self {
        let RawObject { metadata, mut spec, .. } = raw;
        let owner = metadata.labels.and_then(|mut labels| labels.remove(OWNER_LABEL)).unwrap_or_default();

        // A later version may be sealed in another way, so this comes first.
        if let Some(version) = FormatVersion::too_new(&spec) {
            return Self { owner, content: None, newer: Some(version) };
        }
        let seal = spec.as_object_mut().and_then(|spec| spec.remove(SEAL));
        if seal.is_none_or(|seal| seal != seal_of(&mut spec)) {
            return Self { owner, content: None, newer: None };
        }
        match T::decode(spec) {
            Ok(content) => Self { owner, content: Some(content), newer: None },
            // The seal shows that shoal wrote it.
            Err(_) => Self { owner, content: None, newer: Some(FormatVersion::CURRENT) },
        }
    }

    pub fn spec(content: &T) -> Value {
        let mut spec = json!(content);
        spec[SEAL] = json!(seal_of(&mut spec));
        spec
    }

    pub fn object(metadata: ObjectMeta, content: &T) -> Value {
        json!({"metadata": metadata, "spec": Self::spec(content)})
    }
}

/// It covers the fields as stored, known or not, so that all releases agree on it.
fn seal_of(spec: &mut Value) -> String {
    spec.sort_all_objects();
    digest(spec)
}
