//! The rollout controller's behaviour, through its real planners on simulated time.
//! A test whose name starts with `f` and a number shows that fault of the peer to be absent.

mod across_nodes;
mod attempts;
mod bench;
mod contract;
mod costs;
mod drain;
mod drain_errors;
mod failed_batches;
mod going_back;
mod handover;
mod held_edits;
mod journal;
mod later_formats;
mod later_records;
mod lifecycle;
mod limits;
mod neighbours;
mod no_surprise;
mod node_files;
mod pausing;
mod policy;
mod property;
mod released_formats;
mod sick_nodes;
mod uncounted;
mod under_load;
mod waits;
mod windows;
