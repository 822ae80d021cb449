//! Commands for people who operate shoal.

pub mod shards;

use anyhow::Result;

use crate::connect::Connection;

/// Which installation a command is about.
#[derive(clap::Args, Debug)]
pub struct Installation {
    /// The namespace that shoal runs in
    #[arg(long, short, env = "NAMESPACE", default_value = "skyhook", value_parser = crate::run::namespace)]
    namespace: String,
    #[command(flatten)]
    connection: Connection,
}

impl Installation {
    async fn client(&self) -> Result<kube::Client> {
        Ok(self.connection.config().await?.try_into()?)
    }
}
