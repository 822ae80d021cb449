//! All that exists only because of the peer: its leader Lease, what it left on nodes, its CLI, and its two kinds.

pub mod adopt;
pub mod cli_resets;
pub mod leader_lease;
pub mod prefix;
pub mod succession;
