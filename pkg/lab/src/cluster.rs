//! A real etcd, kube-apiserver and kube-controller-manager on loopback.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, bail, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    api::Api,
    assets::Sources,
    eventually,
    process::{Process, Sandbox, Usage, free_port},
};

/// Those that act on what shoal does. The node controller would find no kubelet, and evict.
const CONTROLLERS: &str = "garbage-collector-controller,disruption-controller,serviceaccount-controller,\
                           namespace-controller,pod-garbage-collector-controller,endpointslice-controller,\
                           statefulset-controller,daemonset-controller,deployment-controller,replicaset-controller,\
                           root-ca-certificate-publisher-controller";

/// Who a client is. Each has a random token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    Admin,
    /// The service account of shoal's chart. Only service accounts' requests are audited.
    Operator,
    /// Has only what a test grants to the user `guest`.
    Guest,
}

pub struct ApiServer {
    pub url: String,
    address: SocketAddr,
    process: Mutex<Option<Process>>,
}

pub struct Cluster {
    pub server: ApiServer,
    manager: Mutex<Option<Process>>,
    etcd: Process,
    etcd_url: String,
    programs: [PathBuf; 3],
    secret: String,
    /// Last, so that it is dropped after the processes.
    pub sandbox: Sandbox,
}

/// A Go program that spends memory to save CPU, which is what the lab is short of.
pub(crate) fn go(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env("GOGC", "400").env("GOMEMLIMIT", "4GiB");
    command
}

impl Cluster {
    /// Starts etcd and an API server.
    pub async fn start() -> Result<Self> {
        Self::start_with(ApiServer::new()?).await
    }

    pub async fn start_with(server: ApiServer) -> Result<Self> {
        let programs = tokio::task::spawn_blocking(|| Sources::from_env()?.control_plane()).await??;
        let sandbox = Sandbox::new()?;
        let key = rcgen::KeyPair::generate()?;
        let secret = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(key.serialize_der()));
        let certificate =
            rcgen::CertificateParams::new(["127.0.0.1".into(), server.address.ip().to_string()])?.self_signed(&key)?;
        let operator = format!("system:serviceaccount:{}:shoal", crate::NAMESPACE);
        let tokens = format!(
            "Admin-{secret},admin,1,system:masters\nOperator-{secret},{operator},2,system:serviceaccounts\nGuest-{secret},guest,3\n"
        );
        let rules =
            json!([{"level": "Metadata", "userGroups": ["system:serviceaccounts"], "omitStages": ["RequestReceived"]}]);
        let audit = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules});
        for (name, content) in [
            ("tls.key", key.serialize_pem()),
            ("tls.pub", key.public_key_pem()),
            ("tls.crt", certificate.pem()),
            ("tokens.csv", tokens),
            ("audit.json", audit.to_string()),
        ] {
            fs::write(sandbox.path(name), content)?;
        }

        let (etcd_url, peers) =
            (format!("http://127.0.0.1:{}", free_port()?), format!("http://127.0.0.1:{}", free_port()?));
        let mut etcd = go(&programs[0]);
        etcd.arg("--data-dir").arg(sandbox.path("etcd")).env("ETCD_UNSUPPORTED_ARCH", "arm64");
        etcd.args([
            "--listen-client-urls",
            &etcd_url,
            "--advertise-client-urls",
            &etcd_url,
            "--listen-peer-urls",
            &peers,
        ]);
        etcd.args(["--quota-backend-bytes", "8000000000", "--heartbeat-interval", "50", "--election-timeout", "250"]);
        let etcd = sandbox.spawn("etcd", &mut etcd)?;
        let cluster = Self { server, manager: Mutex::default(), etcd, etcd_url, programs, secret, sandbox };
        cluster.start_server(&cluster.server).await?;
        Ok(cluster)
    }

    /// Starts, or restarts, an API server on this cluster's etcd.
    pub async fn start_server(&self, server: &ApiServer) -> Result<()> {
        server.stop();
        let mut command = go(&self.programs[1]);
        for (flag, file) in [
            ("tls-cert-file", "tls.crt"),
            ("tls-private-key-file", "tls.key"),
            ("service-account-key-file", "tls.pub"),
            ("service-account-signing-key-file", "tls.key"),
            ("token-auth-file", "tokens.csv"),
            ("audit-policy-file", "audit.json"),
        ] {
            command.arg(format!("--{flag}")).arg(self.sandbox.path(file));
        }
        command.arg("--audit-log-path").arg(self.audit_log(server)).args(["--etcd-servers", &self.etcd_url]);
        let (ip, port) = (server.address.ip().to_string(), server.address.port().to_string());
        command.args(["--secure-port", &port, "--bind-address", &ip, "--advertise-address", &ip]).args([
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--allow-privileged=true",
            "--disable-admission-plugins=TaintNodesByCondition",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--audit-log-maxsize=4000",
        ]);
        *server.process.lock() = Some(self.sandbox.spawn(&format!("kube-apiserver-{port}"), &mut command)?);
        let api = Api::new(self.config(&server.url, User::Admin).await?)?;
        let failure = eventually("the API server", async || {
            if let Some(process) = server.process.lock().as_mut()
                && process.exited().is_some()
            {
                return Ok(Some(process.log_tail()));
            }
            ensure!(api.text("/readyz").await? == "ok", "it is not ready");
            api.get("/api/v1/namespaces/default").await.map(|_| None)
        });
        match failure.await? {
            Some(log) => bail!("kube-apiserver exited:\n{log}\netcd:\n{}", self.etcd.log_tail()),
            None => Ok(()),
        }
    }

    /// Its garbage collector learns of new kinds only every 30 s, so install CRDs first.
    pub fn start_manager(&self) -> Result<()> {
        *self.manager.lock() = Some(self.spawn_manager("kube-controller-manager", CONTROLLERS)?);
        Ok(())
    }

    /// Runs Jobs until it is dropped. Only the peer operator makes any, so other labs are spared its cost.
    pub fn start_job_controller(&self) -> Result<Process> {
        self.spawn_manager("job-controller", "job-controller")
    }

    fn spawn_manager(&self, name: &str, controllers: &str) -> Result<Process> {
        let mut command = go(&self.programs[2]);
        command.arg("--kubeconfig").arg(self.kubeconfig("admin", &self.server.url, User::Admin)?);
        command.arg("--root-ca-file").arg(self.sandbox.path("tls.crt"));
        command.args(["--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=200"]);
        command.args(["--controllers", controllers]);
        self.sandbox.spawn(name, &mut command)
    }

    pub fn audit_log(&self, server: &ApiServer) -> PathBuf {
        self.sandbox.path(&format!("audit-{}.log", server.address.port()))
    }

    pub fn etcd_url(&self) -> &str {
        &self.etcd_url
    }

    /// Discards etcd's history, as its periodic compaction does.
    pub async fn compact(&self) -> Result<()> {
        let list = self.api().await?.get("/api/v1/namespaces?limit=1").await?;
        let body = json!({"revision": list["metadata"]["resourceVersion"]}).to_string();
        let url = format!("{}/v3/kv/compaction", self.etcd_url);
        Ok(tokio::task::spawn_blocking(move || ureq::post(url).send(body).map(drop)).await??)
    }

    /// The CPU time of etcd and the API server.
    pub fn cpu(&self) -> Result<std::time::Duration> {
        let server = self.server.process.lock().as_ref().map(Process::usage).transpose()?;
        Ok(self.etcd.usage()?.cpu + server.unwrap_or(Usage::default()).cpu)
    }

    fn kubeconfig_text(&self, url: &str, user: User) -> String {
        let cluster = json!({"server": url, "certificate-authority": self.sandbox.path("tls.crt")});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": format!("{user:?}-{}", self.secret)}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        });
        config.to_string()
    }

    /// Writes a kubeconfig file, and returns its path.
    pub fn kubeconfig(&self, name: &str, url: &str, user: User) -> Result<PathBuf> {
        let path = self.sandbox.path(&format!("{name}.kubeconfig"));
        let draft = self.sandbox.path(&format!("{name}.{}", fastrand::u64(..)));
        fs::write(&draft, self.kubeconfig_text(url, user))?;
        fs::rename(draft, &path)?;
        Ok(path)
    }

    pub async fn config(&self, url: &str, user: User) -> Result<kube::Config> {
        let file = Kubeconfig::from_yaml(&self.kubeconfig_text(url, user))?;
        let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        Ok(config)
    }

    /// A client with every permission.
    pub async fn api(&self) -> Result<Api> {
        Api::new(self.config(&self.server.url, User::Admin).await?)
    }
}

impl ApiServer {
    /// Reserves a port; [`Cluster::start_server`] starts it.
    pub fn new() -> Result<Self> {
        Ok(Self::at(([127, 0, 0, 1], free_port()?).into()))
    }

    pub fn at(address: SocketAddr) -> Self {
        Self { url: format!("https://{address}"), address, process: Mutex::default() }
    }

    pub fn stop(&self) {
        self.process.lock().take();
    }
}
