//! The settings of one instance.

use std::path::PathBuf;

use shoal_runtime::NodeName;

/// The settings of one instance. Start from [`Settings::new`] and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The node whose pods it looks after.
    pub node: NodeName,
    /// The container runtime's socket.
    pub cri_socket: PathBuf,
    /// The Multus daemon's socket.
    pub multus_socket: PathBuf,
}

impl Settings {
    /// Where containerd puts its socket.
    pub const DEFAULT_CRI_SOCKET: &str = "/run/containerd/containerd.sock";
    /// Where Multus puts its socket.
    pub const DEFAULT_MULTUS_SOCKET: &str = "/run/multus/multus.sock";

    /// With the sockets where containerd and Multus put them.
    pub fn new(node: NodeName) -> Self {
        Self { node, cri_socket: Self::DEFAULT_CRI_SOCKET.into(), multus_socket: Self::DEFAULT_MULTUS_SOCKET.into() }
    }
}
