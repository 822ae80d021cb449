//! Runs worlds. From the outside in:
//!
//! - `replica`: one process. It joins rings, and starts a `term` for each shard that it wins.
//! - `term`: syncs a shard's caches, then runs its passes as the `coalescer` makes them due.
//! - `worker`: one pass. It plans, turns the plan into `job`s, gives them `turns`, and remembers how they went.
//! - `executor`: one job's steps.
//! - `ring_cache`, `route`, `shard`: what is cached, and which shards a change wakes.
//!
//! Only `replica` and `term` do I/O of their own, so the simulator runs all the rest unchanged.

mod backoff;
mod chores;
mod coalescer;
mod executor;
mod job;
mod notes;
mod queue;
pub(crate) mod replica;
pub(crate) mod ring_cache;
pub(crate) mod route;
pub(crate) mod shard;
mod term;
mod turns;
mod watchdog;
pub(crate) mod worker;
