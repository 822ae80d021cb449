//! Digests of values.

/// A short digest, for telling whether something changed.
pub(crate) fn digest(value: &impl serde::Serialize) -> String {
    use sha2::Digest;
    hex::encode(&sha2::Sha256::digest(serde_json::to_vec(value).unwrap_or_default())[..8])
}
