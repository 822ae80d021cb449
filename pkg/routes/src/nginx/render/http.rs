//! The `http` block, which serves Ingresses.

use super::{
    locations::{self, Modifier},
    syntax::{quoted, socket_address},
    upstreams::Upstreams,
};
use crate::{
    nginx::layout::{Layout, Socket, certificate_file},
    table::{Endpoints, Host, Site, Table},
};

/// The temporary paths are relative, since NGINX's own are in directories that only root may write to.
const SETTINGS: &str = r#"  client_body_temp_path client_body;
  proxy_temp_path proxy;
  fastcgi_temp_path fastcgi;
  uwsgi_temp_path uwsgi;
  scgi_temp_path scgi;
  access_log off;
  server_tokens off;
  server_names_hash_bucket_size 512;
  server_names_hash_max_size 65536;
  ssl_protocols TLSv1.2 TLSv1.3;
  set_real_ip_from unix:;
  real_ip_header proxy_protocol;
  map $http_upgrade $upgrading { default upgrade; "" close; }
  proxy_http_version 1.1;
  proxy_max_temp_file_size 0;
  proxy_set_header Host $host;
  proxy_set_header Upgrade $http_upgrade;
  proxy_set_header Connection $upgrading;
  proxy_set_header X-Real-IP $remote_addr;
  proxy_set_header X-Forwarded-For $remote_addr;
  proxy_set_header X-Forwarded-Host $host;
  proxy_set_header X-Forwarded-Proto $scheme;
"#;

pub(super) fn render(table: &Table, layout: &Layout, version: &str) -> String {
    let mut upstreams = Upstreams::default();
    let plain = layout.listen.http;
    let https = socket_address(layout, Socket::Https);
    let version_socket = socket_address(layout, Socket::Version);
    let fallback = action(table.fallback.as_ref(), &mut upstreams);

    let mut text = format!(
        "{SETTINGS}  server {{ listen {version_socket}; return 200 {version}; }}
  server {{ listen {https} ssl proxy_protocol default_server; ssl_reject_handshake on; return 404; }}
  server {{ listen {plain} default_server; location / {{ {fallback} }} }}
"
    );
    for (host, site) in &table.sites {
        text += &server(host, site, layout, &mut upstreams);
    }
    text + &upstreams.render()
}

fn server<'a>(host: &Host, site: &'a Site, layout: &Layout, upstreams: &mut Upstreams<'a>) -> String {
    let mut text = String::from("  server {\n");
    text += &format!("    listen {};\n", layout.listen.http);
    text += &format!("    server_name {};\n", quoted(&server_name(host)));

    if let Some(certificate) = &site.certificate {
        let file = certificate_file(certificate);
        text += &format!("    listen {};\n", socket_address(layout, Socket::Https));
        text += &format!("    ssl_certificate {file};\n");
        text += &format!("    ssl_certificate_key {file};\n");
    }

    for (location, endpoints) in locations::of(site) {
        let modifier = match location.modifier {
            Modifier::Exact => "=",
            Modifier::Prefix => "^~",
        };
        text += &format!("    location {modifier} {} {{ {} }}\n", quoted(&location.path), action(endpoints, upstreams));
    }
    text + "  }\n"
}

/// NGINX's own wildcard takes any number of labels, and an Ingress's just one.
fn server_name(host: &Host) -> String {
    match host.suffix() {
        Some(suffix) => format!("~^[^.]+{}$", suffix.replace('.', r"\.")),
        None => host.to_string(),
    }
}

fn action<'a>(backend: Option<&'a Endpoints>, upstreams: &mut Upstreams<'a>) -> String {
    let Some(endpoints) = backend else { return "return 404;".into() };
    match upstreams.add(endpoints) {
        Some(upstream) => format!("proxy_pass http://{upstream};"),
        None => "return 502;".into(),
    }
}
