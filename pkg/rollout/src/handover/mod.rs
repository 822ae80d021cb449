//! All that exists only because of the peer: its leader Lease, and what it left on nodes.

pub mod adopt;
pub mod leader_lease;
pub mod prefix;
