//! A cluster's key, certificate and tokens, and the kubeconfigs that use them.

use std::{fs, net::IpAddr, path::PathBuf};

use anyhow::Result;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{checkout::NAMESPACE, process::Sandbox};

/// Who a client is. Each has a random token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    Admin,
    /// The service account of shoal's chart. Only service accounts' requests are audited.
    Operator,
    /// Has only what a test grants to the user `guest`.
    Guest,
}

impl User {
    const ALL: [Self; 3] = [Self::Admin, Self::Operator, Self::Guest];

    /// Its name, ID and group, as the token file has them.
    fn identity(self) -> String {
        match self {
            Self::Admin => "admin,1,system:masters".into(),
            Self::Operator => format!("system:serviceaccount:{NAMESPACE}:shoal,2,system:serviceaccounts"),
            Self::Guest => "guest,3".into(),
        }
    }
}

/// The paths of the files. One key both serves TLS and signs service accounts' tokens.
pub(super) struct Credentials {
    pub key: PathBuf,
    pub public_key: PathBuf,
    pub certificate: PathBuf,
    pub tokens: PathBuf,
    secret: String,
}

impl Credentials {
    /// For API servers on loopback and on `address`.
    pub fn generate(sandbox: &Sandbox, address: IpAddr) -> Result<Self> {
        let key = rcgen::KeyPair::generate()?;
        let certificate =
            rcgen::CertificateParams::new(["127.0.0.1".into(), address.to_string()])?.self_signed(&key)?;
        let credentials = Self {
            key: sandbox.path("tls.key"),
            public_key: sandbox.path("tls.pub"),
            certificate: sandbox.path("tls.crt"),
            tokens: sandbox.path("tokens.csv"),
            secret: hex::encode(Sha256::digest(key.serialize_der())),
        };
        let tokens = User::ALL.map(|user| format!("{},{}\n", credentials.token(user), user.identity()));

        fs::write(&credentials.key, key.serialize_pem())?;
        fs::write(&credentials.public_key, key.public_key_pem())?;
        fs::write(&credentials.certificate, certificate.pem())?;
        fs::write(&credentials.tokens, tokens.concat())?;
        Ok(credentials)
    }

    fn token(&self, user: User) -> String {
        format!("{user:?}-{}", self.secret)
    }

    pub fn kubeconfig(&self, url: &str, user: User) -> String {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": url, "certificate-authority": self.certificate}}],
            "users": [{"name": "lab", "user": {"token": self.token(user)}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        });
        config.to_string()
    }
}
