//! Decodes what users write, with errors that name the field.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

/// Any custom resource. It always decodes, so that a bad one can be told what is wrong with it.
#[derive(Deserialize)]
pub(crate) struct RawObject {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: Value,
    #[serde(default)]
    pub status: Value,
}

pub(crate) struct Decoded<T> {
    pub value: T,
    /// A complaint that names the fields that `T` does not know, if there are any.
    pub unknown_fields: Option<String>,
}

/// Decodes one top-level field of an object. `root` is that field's name, for messages.
pub(crate) fn decode<T: DeserializeOwned>(root: &str, field: &Value) -> Result<Decoded<T>, String> {
    let mut field = if field.is_null() { json!({}) } else { field.clone() };
    drop_nulls(&mut field);

    let mut unknown_paths = Vec::new();
    // An `Option` adds a `?` step to the path, which means nothing to a user.
    let mut note_unknown =
        |path: serde_ignored::Path<'_>| unknown_paths.push(format!("{root}.{path}").replace(".?", ""));
    let decoded = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&field, &mut note_unknown));
    let unknown_fields = complaint_about(&unknown_paths);

    let error = match decoded {
        Ok(value) => return Ok(Decoded { value, unknown_fields }),
        Err(error) => error,
    };
    let cause = error.inner().to_string();
    // A field that is missing has most often been misspelt.
    if cause.starts_with("missing")
        && let Some(complaint) = unknown_fields
    {
        return Err(complaint);
    }
    let path = format!("{root}.{}", error.path());
    Err(format!("{}: {cause}", path.trim_end_matches('.')))
}

/// Like [`decode`], but an unknown field is an error.
pub(crate) fn decode_strictly<T: DeserializeOwned>(root: &str, field: &Value) -> Result<T, String> {
    let decoded = decode(root, field)?;
    match decoded.unknown_fields {
        Some(complaint) => Err(complaint),
        None => Ok(decoded.value),
    }
}

fn complaint_about(unknown_paths: &[String]) -> Option<String> {
    if unknown_paths.is_empty() {
        return None;
    }
    Some(format!("shoal does not support {}; remove it or fix its spelling", unknown_paths.join(", ")))
}

/// The API server reads `field: null` as an absent field.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for field in fields.values_mut() {
                drop_nulls(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                drop_nulls(item);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
    }
}
