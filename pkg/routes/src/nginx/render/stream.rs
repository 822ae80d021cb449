//! The `stream` block, which has the TLS port.
//!
//! That port only reads the name in the handshake. It passes each connection to one of two inner
//! servers by the PROXY protocol, which ends there, so that HTTPS keeps the client's address.

use super::{
    syntax::{quoted, socket_address},
    upstreams::Upstreams,
};
use crate::{
    nginx::layout::{Layout, Socket},
    table::{Host, Share, Table},
};

/// The upstream that closes each connection.
const REFUSE: &str = "refuse";
/// `split_clients` takes percentages with two decimals.
const WHOLE: u64 = 10_000;

pub(super) fn render(table: &Table, layout: &Layout) -> String {
    let tls = layout.listen.tls;
    let https = socket_address(layout, Socket::Https);
    let passthrough = socket_address(layout, Socket::Passthrough);
    let refuse = socket_address(layout, Socket::Refuse);

    let inner_by_host = inner_by_host(table);
    let Backends { upstreams, splits, by_host: backend_by_host } = Backends::of(table);
    format!(
        r#"  map_hash_bucket_size 512;
  map_hash_max_size 65536;
  variables_hash_bucket_size 128;
  variables_hash_max_size 65536;
  upstream https {{ server {https}; }}
  upstream passthrough {{ server {passthrough}; }}
  upstream {REFUSE} {{ server {refuse}; }}
{upstreams}{splits}  map $ssl_preread_server_name $inner {{
    hostnames;
    default https;
{inner_by_host}  }}
  map $ssl_preread_server_name $backend {{
    hostnames;
    default {REFUSE};
{backend_by_host}  }}
  server {{ listen {tls}; ssl_preread on; proxy_protocol on; proxy_pass $inner; }}
  server {{ listen {passthrough} proxy_protocol; ssl_preread on; proxy_pass $backend; }}
  server {{ listen {refuse}; return ""; }}
"#
    )
}

/// Which inner server gets each name. Sites are listed although they are the default, so that a
/// route's wildcard does not take their names.
fn inner_by_host(table: &Table) -> String {
    let mut entries = String::new();
    for host in table.passthrough.keys() {
        entries += &map_entry(host, "passthrough");
    }
    for (host, site) in &table.sites {
        if site.certificate.is_some() && !table.passthrough.contains_key(host) {
            entries += &map_entry(host, "https");
        }
    }
    entries
}

fn map_entry(host: &Host, value: &str) -> String {
    // The backslash keeps a host such as `default` or `include` from being a keyword.
    format!("    {} {value};\n", quoted(&format!("\\{host}")))
}

/// The directives that lead from a passed-through name to its endpoints.
struct Backends {
    upstreams: String,
    splits: String,
    by_host: String,
}

impl Backends {
    fn of(table: &Table) -> Self {
        let mut upstreams = Upstreams::default();
        let mut splits = String::new();
        let mut by_host = String::new();
        for (number, (host, shares)) in table.passthrough.iter().enumerate() {
            let backend = match lightest_first(shares, &mut upstreams).as_slice() {
                [] => REFUSE.into(),
                [only] => only.upstream.clone(),
                [lighter @ .., heaviest] => {
                    let variable = format!("$split_{number}");
                    splits += &split_clients(&variable, lighter, heaviest);
                    variable
                }
            };
            by_host += &map_entry(host, &backend);
        }
        Self { upstreams: upstreams.render(), splits, by_host }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Weighted {
    weight: u64,
    upstream: String,
}

fn lightest_first<'a>(shares: &'a [Share], upstreams: &mut Upstreams<'a>) -> Vec<Weighted> {
    let mut weighted = Vec::new();
    for share in shares {
        let upstream = upstreams.add(&share.endpoints).unwrap_or_else(|| REFUSE.into());
        weighted.push(Weighted { weight: share.weight.into(), upstream });
    }
    weighted.sort();
    weighted
}

/// The heaviest takes what rounding leaves.
fn split_clients(variable: &str, lighter: &[Weighted], heaviest: &Weighted) -> String {
    let total = heaviest.weight + lighter.iter().map(|share| share.weight).sum::<u64>();
    let mut parts = String::new();
    for Weighted { weight, upstream } in lighter {
        let part = (weight * WHOLE / total).max(1);
        parts += &format!(" {}.{:02}% {upstream};", part / 100, part % 100);
    }
    format!("  split_clients \"$connection $msec\" {variable} {{{parts} * {}; }}\n", heaviest.upstream)
}
