//! The stored formats: the peer's, and shoal's own.

pub mod crds;
pub mod decode;
pub mod encode;
pub mod own;
pub mod peer;
