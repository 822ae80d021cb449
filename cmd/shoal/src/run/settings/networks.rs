//! The flags of the networks controller.

use std::path::PathBuf;

use anyhow::{Context, Result};
use shoal_networks::Settings;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Networks")]
pub struct NetworkArgs {
    /// The node whose pods to look after
    #[arg(long, env = "NODE_NAME", value_name = "NAME")]
    node_name: Option<String>,
    /// The container runtime's socket
    #[arg(long, env = "SHOAL_CRI_SOCKET", default_value = Settings::DEFAULT_CRI_SOCKET, value_name = "PATH")]
    cri_socket: PathBuf,
    /// The Multus daemon's socket
    #[arg(long, env = "SHOAL_MULTUS_SOCKET", default_value = Settings::DEFAULT_MULTUS_SOCKET, value_name = "PATH")]
    multus_socket: PathBuf,
}

impl NetworkArgs {
    pub fn settings(&self) -> Result<Settings> {
        let node = self.node_name.as_deref().unwrap_or_default();
        let mut settings = Settings::new(node.parse().context("the networks controller needs NODE_NAME")?);
        settings.cri_socket.clone_from(&self.cri_socket);
        settings.multus_socket.clone_from(&self.multus_socket);
        Ok(settings)
    }
}
