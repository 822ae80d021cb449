//! The names, addresses and paths of the scratch machine.

use std::{
    net::{Ipv4Addr, SocketAddrV4},
    process::Command,
};

pub const NODE: &str = "real";
pub const NODE_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 99, 0, 1);
/// That of the `kubernetes` Service, so that pods reach the API server with no kube-proxy.
pub(super) const API_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(10, 96, 0, 1), 443);
pub const CRI_SOCKET: &str = "/run/containerd/containerd.sock";
pub const CNI_PLUGINS: &str = "/usr/lib/cni";
/// One line for each call of a fake `reboot`, `systemctl` and so on.
pub(super) const CALLS: &str = "/var/log/fake-calls.log";

/// containerd's client, for what the kubelet runs.
pub(super) fn ctr() -> Command {
    let mut ctr = Command::new("ctr");
    ctr.args(["--address", CRI_SOCKET, "--namespace", "k8s.io"]);
    ctr
}
