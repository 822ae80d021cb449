//! Whether a toleration covers a taint.

use k8s_openapi::api::core::v1::{Taint, Toleration};

pub(crate) fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    covers(&toleration.effect, &taint.effect) && covers(&toleration.key, &taint.key) && covers_value(toleration, taint)
}

/// A key or effect that a toleration leaves out covers any.
fn covers(tolerated: &Option<String>, actual: &str) -> bool {
    text(tolerated).is_empty() || text(tolerated) == actual
}

fn covers_value(toleration: &Toleration, taint: &Taint) -> bool {
    text(&toleration.operator) == "Exists" || text(&toleration.value) == text(&taint.value)
}

/// Kubernetes makes no difference between an absent field and an empty one.
fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}
