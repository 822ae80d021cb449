//! All that is known about one node in one rollout, as plain data. Phases decide from this alone.

pub mod drain;
#[cfg(test)]
pub mod example;
mod gather;
mod known;
pub mod ticket;

pub(super) use self::{
    gather::{Surroundings, gather},
    known::{Facts, Gates},
};
