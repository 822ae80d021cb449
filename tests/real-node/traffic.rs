//! Backends, and clients that speak HTTP and TLS to a proxy.

use std::{
    io::{self, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned, pki_types::CertificateDer};
use shoal_lab::{Lab, node::NODE_ADDRESS};

const TLS_HANDSHAKE: u8 = 0x16;

fn answer(mut stream: TcpStream, name: &str) -> io::Result<()> {
    let mut request = [0; 4096];
    let length = stream.read(&mut request).unwrap_or(0);
    match request[0] {
        TLS_HANDSHAKE => write!(stream, "{name}"),
        _ => write!(stream, "HTTP/1.0 200 OK\r\n\r\n{name}\n{}", String::from_utf8_lossy(&request[..length])),
    }
}

/// A Service in `default` whose one endpoint answers with its name, and with what it was sent.
pub async fn backend(lab: &Lab, name: &'static str) -> Result<()> {
    let listener = TcpListener::bind((NODE_ADDRESS, 0))?;
    let port = listener.local_addr()?.port();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten().take(100_000) {
            // A client may hang up first.
            answer(stream, name).ok();
        }
    });

    let manifests = format!(
        "
apiVersion: v1
kind: Service
metadata: {{name: {name}, namespace: default, labels: {{kubernetes.io/service-name: {name}}}}}
spec: {{ports: [{{name: web, port: 80}}]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {{name: {name}, namespace: default, labels: {{kubernetes.io/service-name: {name}}}}}
addressType: IPv4
ports: [{{name: web, port: {port}}}]
endpoints: [{{addresses: ['{NODE_ADDRESS}']}}]
"
    );
    lab.api.apply_yaml(&manifests).await
}

fn connect(address: SocketAddr) -> Result<TcpStream> {
    let stream = TcpStream::connect_timeout(&address, Duration::from_secs(30))?;
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    Ok(stream)
}

/// The body after a 200, and otherwise the status code.
fn exchange(mut stream: impl Read + Write, host: &str, path: &str) -> Result<String> {
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {host}\r\n\r\n").as_bytes())?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    let (head, body) = reply.split_once("\r\n\r\n").context("no reply")?;
    let code = head.split(' ').nth(1).context("no status")?;
    Ok(if code == "200" { body } else { code }.into())
}

/// Who answered: a backend's name, or a status code.
pub fn http(address: SocketAddr, host: &str, path: &str) -> Result<String> {
    Ok(exchange(connect(address)?, host, path)?.lines().next().unwrap_or_default().into())
}

fn client(host: &str, trusted: Option<&CertificateDer<'static>>) -> Result<ClientConnection> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.cloned());
    #[allow(deprecated, reason = "its successor only spells out the provider, and the build has just one")]
    let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    Ok(ClientConnection::new(Arc::new(config), host.to_owned().try_into()?)?)
}

/// The backend's name, and the request as it got it.
pub fn https(address: SocketAddr, host: &str, trusted: &CertificateDer<'static>) -> Result<String> {
    exchange(StreamOwned::new(client(host, Some(trusted))?, connect(address)?), host, "/")
}

/// The name of the backend that got the handshake untouched; empty if none did.
pub fn passed_to(address: SocketAddr, host: &str) -> Result<String> {
    let mut stream = connect(address)?;
    client(host, None)?.write_tls(&mut stream)?;
    let mut reply = Vec::new();
    // A refusal may be a reset.
    stream.read_to_end(&mut reply).ok();
    Ok(String::from_utf8(reply).ok().filter(|name| name.chars().all(char::is_alphabetic)).unwrap_or_default())
}
