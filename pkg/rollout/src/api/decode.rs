//! Decodes what users write, with errors that name the field.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::peer::validate;

/// Any custom resource. It always decodes, so that a bad one can be told what is wrong with it.
#[derive(Deserialize)]
pub(crate) struct RawObject {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: Value,
    #[serde(default)]
    pub status: Value,
}

/// Decodes the field `root` of an object, and lists the paths of the fields that `T` does not know.
pub(crate) fn decode<T: DeserializeOwned>(root: &str, spec: &Value) -> Result<(T, Vec<String>), String> {
    let mut spec = if spec.is_null() { serde_json::json!({}) } else { spec.clone() };
    drop_nulls(&mut spec);
    let mut unknown = Vec::new();
    // An `Option` adds a `?` step to the path, which means nothing to a user.
    let mut note = |path: serde_ignored::Path<'_>| unknown.push(format!("{root}.{path}").replace(".?", ""));
    let decoded = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&spec, &mut note));
    match (decoded, validate::unknown_fields(&unknown)) {
        (Ok(value), _) => Ok((value, unknown)),
        // A field that is missing has most often been misspelt.
        (Err(error), Some(problem)) if error.inner().to_string().starts_with("missing") => Err(problem.message),
        (Err(error), _) => {
            Err(format!("{}: {}", format!("{root}.{}", error.path()).trim_end_matches('.'), error.inner()))
        }
    }
}

/// The API server reads `field: null` as an absent field.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
    }
}
