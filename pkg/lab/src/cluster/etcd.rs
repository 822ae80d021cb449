//! A cluster's one etcd.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use crate::process::{Process, Sandbox, free_port, go};

pub(super) struct Etcd {
    pub url: String,
    pub process: Process,
}

impl Etcd {
    pub fn start(program: &Path, sandbox: &Sandbox) -> Result<Self> {
        let url = format!("http://127.0.0.1:{}", free_port()?);
        let peer_url = format!("http://127.0.0.1:{}", free_port()?);

        let mut command = go(program);
        command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        command.arg("--data-dir").arg(sandbox.path("etcd"));
        command.args(["--listen-client-urls", &url, "--advertise-client-urls", &url, "--listen-peer-urls", &peer_url]);
        command.args(["--quota-backend-bytes", "8000000000"]);
        // It has nobody to wait for, and elects itself sooner so.
        command.args(["--heartbeat-interval", "50", "--election-timeout", "250"]);
        Ok(Self { url, process: sandbox.spawn("etcd", &mut command)? })
    }

    /// Discards the history before a revision.
    pub async fn compact(&self, revision: u64) -> Result<()> {
        let url = format!("{}/v3/kv/compaction", self.url);
        let body = json!({"revision": revision.to_string()}).to_string();
        tokio::task::spawn_blocking(move || ureq::post(url).send(body)).await??;
        Ok(())
    }
}
