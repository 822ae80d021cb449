//! Finding the cluster, as kubectl does.

use std::path::PathBuf;

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, env = "SHOAL_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, env = "SHOAL_CONTEXT", value_name = "NAME")]
    context: Option<String>,
}

impl Connection {
    pub async fn config(&self) -> Result<kube::Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let mut config = match &self.kubeconfig {
            Some(path) => {
                let file = Kubeconfig::read_from(path).with_context(|| format!("cannot read {}", path.display()))?;
                kube::Config::from_custom_kubeconfig(file, &options).await.context("cannot use the kubeconfig")?
            }
            None if self.context.is_some() => {
                kube::Config::from_kubeconfig(&options).await.context("cannot use the kubeconfig")?
            }
            None => kube::Config::infer()
                .await
                .map_err(|error| anyhow::anyhow!("no cluster found; set KUBECONFIG or pass --kubeconfig ({error})"))?,
        };
        let agent = concat!("shoal/", env!("CARGO_PKG_VERSION"));
        config.headers.push((axum::http::header::USER_AGENT, axum::http::HeaderValue::from_static(agent)));
        Ok(config)
    }
}
