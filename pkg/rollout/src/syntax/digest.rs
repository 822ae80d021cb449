//! Digests of values.

use sha2::{Digest, Sha256};

/// A short digest, for telling whether something changed.
pub(crate) fn digest(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_vec(value).unwrap_or_default();
    hex::encode(&Sha256::digest(json)[..8])
}
