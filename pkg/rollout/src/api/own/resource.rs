//! The API group of shoal's own kinds.

/// The resource of one of shoal's own kinds.
pub(crate) fn own_resource(kind: &str, plural: &str) -> kube::api::ApiResource {
    kube::api::ApiResource::from_gvk_with_plural(
        &kube::api::GroupVersionKind::gvk("shoal.dev", "v1alpha1", kind),
        plural,
    )
}
