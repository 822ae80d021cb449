//! Whether a toleration covers a taint.

use k8s_openapi::api::core::v1::{Taint, Toleration};

pub(crate) fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let text = |field: &Option<String>| field.clone().unwrap_or_default();
    let (key, effect) = (text(&toleration.key), text(&toleration.effect));
    (effect.is_empty() || effect == taint.effect)
        && (key.is_empty() || key == taint.key)
        && (text(&toleration.operator) == "Exists" || text(&toleration.value) == text(&taint.value))
}
