//! Secrets of type `kubernetes.io/tls`.

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use sha2::{Digest, Sha256};
use shoal_runtime::k8s_openapi::api::core::v1::Secret;

use crate::table::Certificate;

const DIGEST_BYTES: usize = 16;

/// `None` unless it has a chain and a key in PEM.
pub(crate) fn certificate(secret: Secret) -> Option<Certificate> {
    let name = format!("{}/{}", secret.metadata.namespace?, secret.metadata.name?);
    let data = secret.data?;
    let chain = data.get("tls.crt")?.0.as_slice();
    let key = data.get("tls.key")?.0.as_slice();

    let pem = [chain, b"\n", key].concat();
    let is_usable = is_chain(chain) && PrivateKeyDer::from_pem_slice(key).is_ok() && !is_encrypted(&pem);
    is_usable.then(|| Certificate {
        secret: name,
        digest: hex::encode(&Sha256::digest(&pem)[..DIGEST_BYTES]),
        pem: pem.into(),
    })
}

fn is_chain(pem: &[u8]) -> bool {
    let links: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    links.is_ok_and(|links| !links.is_empty())
}

/// An encrypted key would make NGINX ask for its password.
fn is_encrypted(pem: &[u8]) -> bool {
    String::from_utf8_lossy(pem).contains("ENCRYPTED")
}
