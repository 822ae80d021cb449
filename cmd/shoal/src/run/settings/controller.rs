//! The controllers that a replica can run.

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Controller {
    /// Rolls packages over nodes: NodeWright and Skyhook
    Rollout,
    /// Writes the statuses of Ingresses and TLSRoutes, which `shoal proxy` serves
    Routes,
    /// Keeps a Flagger Canary's primary autoscaler
    Scaler,
    /// Attaches and detaches the extra networks of one node's running pods
    Networks,
}
