//! Starting what a trial measures.

use std::{path::Path, process::Command};

use anyhow::Result;
use shoal_lab::{Lab, NAMESPACE, cluster::User, process::free_port, replica::Replica};

/// The peer runs as shoal's service account, so that it is audited, and needs more than shoal's roles.
const PEER_BINDING: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: peer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:serviceaccounts'}]
";

#[derive(Clone, Copy)]
pub enum Operator<'a> {
    Peer(&'a Path),
    /// The lab's own binary.
    Shoal {
        replicas: usize,
    },
}

impl Operator<'_> {
    pub async fn start(self, lab: &Lab) -> Result<Vec<Replica>> {
        match self {
            Self::Peer(program) => Ok(vec![start_peer(lab, program).await?]),
            Self::Shoal { replicas } => lab.replicas(replicas).await,
        }
    }
}

async fn start_peer(lab: &Lab, program: &Path) -> Result<Replica> {
    lab.api.apply_yaml(PEER_BINDING).await?;

    let address = format!("127.0.0.1:{}", free_port()?);
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("KUBECONFIG", lab.cluster.kubeconfig("peer", &lab.server().url, User::Operator)?)
        .env("NAMESPACE", NAMESPACE)
        .env("ENABLE_WEBHOOKS", "false")
        .env("LEADER_ELECTION", "false")
        .env("LOG_LEVEL", "info")
        .env("PROBE_PORT", &address)
        .env("METRICS_PORT", format!("127.0.0.1:{}", free_port()?));
    let process = lab.cluster.sandbox.spawn("peer", &mut command)?;

    let mut peer = Replica { identity: "peer".into(), address, process, proxy: None };
    peer.ready().await?;
    Ok(peer)
}
