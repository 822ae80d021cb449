//! The rules that one object must meet. The CRDs check most of them too, but objects may predate
//! those CRDs, and some rules are beyond CEL.
//!
//! Each check stops at the first rule that is broken. Its message begins with the field's path.

mod dependencies;
mod package;
mod policy;
mod problem;
mod rollout;

pub(crate) use self::{
    policy::check_policy,
    problem::{Problem, Reason},
    rollout::check_rollout,
};
