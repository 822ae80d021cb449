//! The API group of shoal's own kinds.

use kube::api::{ApiResource, GroupVersionKind};

/// The resource of one of shoal's own kinds.
pub(crate) fn own_resource(kind: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk("shoal.dev", "v1alpha1", kind), plural)
}
