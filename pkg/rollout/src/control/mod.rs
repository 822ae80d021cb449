//! Orders to a rollout. Each says what it changed, or why it changed nothing.

mod halt;
mod nodes;
pub mod pause;
mod restart;
pub mod retry;
pub mod skip;
