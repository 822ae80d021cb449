//! The rules of a rollout, as pure functions that know nothing of Kubernetes.

pub mod batch;
pub mod lifecycle;
pub mod ticket;
