//! A real etcd, kube-apiserver and kube-controller-manager on loopback.

mod credentials;
mod etcd;
mod server;

use std::{fs, path::PathBuf, process::Command, time::Duration};

use anyhow::{Result, bail, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};
use parking_lot::Mutex;

use self::{credentials::Credentials, etcd::Etcd};
pub use self::{credentials::User, server::ApiServer};
use crate::{
    api::{self, Api},
    assets::Sources,
    process::{Process, Sandbox, go},
    wait::eventually,
};

/// Those that act on what shoal does. The node controller would find no kubelet, and evict.
const CONTROLLERS: [&str; 11] = [
    "daemonset-controller",
    "deployment-controller",
    "disruption-controller",
    "endpointslice-controller",
    "garbage-collector-controller",
    "namespace-controller",
    "pod-garbage-collector-controller",
    "replicaset-controller",
    "root-ca-certificate-publisher-controller",
    "serviceaccount-controller",
    "statefulset-controller",
];

const AUDIT_POLICY_FILE: &str = "audit-policy.yaml";
const AUDIT_POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
  - level: Metadata
    userGroups: ['system:serviceaccounts']
    omitStages: [RequestReceived]
";

pub struct Cluster {
    pub server: ApiServer,
    manager: Mutex<Option<Process>>,
    etcd: Etcd,
    server_program: PathBuf,
    manager_program: PathBuf,
    credentials: Credentials,
    /// Last, so that it is dropped after the processes.
    pub sandbox: Sandbox,
}

impl Cluster {
    /// Starts etcd and an API server.
    pub async fn start() -> Result<Self> {
        Self::start_with(ApiServer::new()?).await
    }

    pub async fn start_with(server: ApiServer) -> Result<Self> {
        let [etcd_program, server_program, manager_program] =
            tokio::task::spawn_blocking(|| Sources::from_env()?.control_plane()).await??;
        let sandbox = Sandbox::new()?;
        let credentials = Credentials::generate(&sandbox, server.address.ip())?;
        fs::write(sandbox.path(AUDIT_POLICY_FILE), AUDIT_POLICY)?;

        let etcd = Etcd::start(&etcd_program, &sandbox)?;
        let manager = Mutex::default();
        let cluster = Self { server, manager, etcd, server_program, manager_program, credentials, sandbox };
        cluster.start_server(&cluster.server).await?;
        Ok(cluster)
    }

    /// Starts, or restarts, an API server on this cluster's etcd.
    pub async fn start_server(&self, server: &ApiServer) -> Result<()> {
        server.stop();
        let name = format!("kube-apiserver-{}", server.address.port());
        server.run_as(self.sandbox.spawn(&name, &mut self.server_command(server))?);

        let api = Api::new(self.config(&server.url, User::Admin).await?)?;
        eventually("the API server", async || {
            if server.last_words().is_none() {
                ensure!(api.text("/readyz").await? == "ok", "it is not ready");
                api.get("/api/v1/namespaces/default").await?;
            }
            Ok(())
        })
        .await?;
        if let Some(log) = server.last_words() {
            bail!("kube-apiserver exited:\n{log}\netcd:\n{}", self.etcd.process.log_tail());
        }
        Ok(())
    }

    fn server_command(&self, server: &ApiServer) -> Command {
        let credentials = &self.credentials;
        let mut command = go(&self.server_program);
        command.arg("--tls-cert-file").arg(&credentials.certificate);
        command.arg("--tls-private-key-file").arg(&credentials.key);
        command.arg("--service-account-key-file").arg(&credentials.public_key);
        command.arg("--service-account-signing-key-file").arg(&credentials.key);
        command.arg("--token-auth-file").arg(&credentials.tokens);
        command.arg("--audit-policy-file").arg(self.sandbox.path(AUDIT_POLICY_FILE));
        command.arg("--audit-log-path").arg(self.audit_log(server));
        command.args([
            format!("--etcd-servers={}", self.etcd.url),
            format!("--secure-port={}", server.address.port()),
            format!("--bind-address={}", server.address.ip()),
            format!("--advertise-address={}", server.address.ip()),
        ]);
        command.args([
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--allow-privileged=true",
            "--disable-admission-plugins=TaintNodesByCondition",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--audit-log-maxsize=4000",
        ]);
        command
    }

    /// Its garbage collector learns of new kinds only every 30 s, so install CRDs first.
    pub fn start_manager(&self) -> Result<()> {
        *self.manager.lock() = Some(self.spawn_manager("kube-controller-manager", &CONTROLLERS)?);
        Ok(())
    }

    /// Runs Jobs until it is dropped. Only the peer operator makes any, so other labs are spared its cost.
    pub fn start_job_controller(&self) -> Result<Process> {
        self.spawn_manager("job-controller", &["job-controller"])
    }

    fn spawn_manager(&self, name: &str, controllers: &[&str]) -> Result<Process> {
        let mut command = go(&self.manager_program);
        command.arg("--kubeconfig").arg(self.kubeconfig("admin", &self.server.url, User::Admin)?);
        command.arg("--root-ca-file").arg(&self.credentials.certificate);
        command.args(["--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=200"]);
        command.arg("--controllers").arg(controllers.join(","));
        self.sandbox.spawn(name, &mut command)
    }

    pub fn audit_log(&self, server: &ApiServer) -> PathBuf {
        self.sandbox.path(&format!("audit-{}.log", server.address.port()))
    }

    pub fn etcd_url(&self) -> &str {
        &self.etcd.url
    }

    /// Discards etcd's history, as its periodic compaction does.
    pub async fn compact(&self) -> Result<()> {
        let any_list = self.api().await?.get("/api/v1/namespaces?limit=1").await?;
        self.etcd.compact(api::version(&any_list)).await
    }

    /// The CPU time of etcd and the API server.
    pub fn cpu(&self) -> Result<Duration> {
        Ok(self.etcd.process.usage()?.cpu + self.server.cpu()?)
    }

    /// Writes a kubeconfig file, and returns its path.
    pub fn kubeconfig(&self, name: &str, url: &str, user: User) -> Result<PathBuf> {
        // By renaming, since a process may be reading an earlier file of this name.
        let path = self.sandbox.path(&format!("{name}.kubeconfig"));
        let draft = self.sandbox.path(&format!("{name}.{}", fastrand::u64(..)));
        fs::write(&draft, self.credentials.kubeconfig(url, user))?;
        fs::rename(draft, &path)?;
        Ok(path)
    }

    pub async fn config(&self, url: &str, user: User) -> Result<kube::Config> {
        let file = Kubeconfig::from_yaml(&self.credentials.kubeconfig(url, user))?;
        let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        Ok(config)
    }

    /// A client with every permission.
    pub async fn api(&self) -> Result<Api> {
        Api::new(self.config(&self.server.url, User::Admin).await?)
    }
}
