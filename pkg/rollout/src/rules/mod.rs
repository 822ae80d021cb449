//! The rules of a rollout, as pure functions that know nothing of Kubernetes.

pub mod batch;
pub mod eviction;
pub mod lifecycle;
pub mod retarget;
pub mod ticket;
