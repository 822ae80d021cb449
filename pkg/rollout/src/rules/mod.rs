//! The rules of a rollout, as pure functions that know nothing of Kubernetes.

pub mod batch;
pub mod calendar;
pub mod checks;
pub mod eviction;
pub mod groups;
pub mod halting;
pub mod health;
pub mod lifecycle;
pub mod load;
pub mod projection;
pub mod resident;
pub mod retarget;
pub mod steering;
pub mod ticket;
pub mod waves;
