//! The stored formats: the peer's kinds and node keys, and shoal's own kinds.

pub mod crds;
pub mod kind;
pub mod ledger;
pub mod limit;
pub mod policy;
pub mod report;
pub mod spec;
pub mod state;
pub mod status;
pub mod validate;
pub mod values;

use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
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

/// A short digest, for telling whether something changed.
pub(crate) fn digest(value: &impl serde::Serialize) -> String {
    use sha2::Digest;
    hex::encode(&sha2::Sha256::digest(serde_json::to_vec(value).unwrap_or_default())[..8])
}

/// The resource of one of shoal's own kinds.
fn own_resource(kind: &str, plural: &str) -> kube::api::ApiResource {
    kube::api::ApiResource::from_gvk_with_plural(
        &kube::api::GroupVersionKind::gvk("shoal.dev", "v1alpha1", kind),
        plural,
    )
}
