//! The table as an NGINX configuration. Equal tables give equal bytes.
//!
//! The TLS port only reads the name in the handshake. It passes each connection to one of two inner
//! servers by the PROXY protocol, which ends there, so that HTTPS keeps the client's address.

use std::{collections::BTreeMap, fmt::Write};

use super::Layout;
use crate::table::{Endpoints, Host, Match, Site, Table};

/// Inside quotes, NGINX gives a meaning only to these two, as long as the directive takes no variables.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}

/// Numbers the distinct sets of endpoints.
#[derive(Default)]
struct Upstreams<'a>(BTreeMap<&'a Endpoints, usize>);

impl<'a> Upstreams<'a> {
    fn name(&mut self, endpoints: &'a Endpoints) -> Option<String> {
        let next = self.0.len();
        (!endpoints.is_empty()).then(|| format!("backend_{}", self.0.entry(endpoints).or_insert(next)))
    }

    fn render(&self) -> String {
        let block = |(endpoints, number): (&&Endpoints, &usize)| {
            let servers: String = endpoints.iter().map(|address| format!(" server {address};")).collect();
            format!("  upstream backend_{number} {{{servers} }}\n")
        };
        self.0.iter().map(block).collect()
    }
}

/// `version` is what the workers answer on the version socket.
pub(super) fn render(table: &Table, layout: &Layout, version: &str) -> String {
    let module = layout.stream_module.iter().map(|path| format!("load_module {};\n", quoted(&path.to_string_lossy())));
    format!(
        "{}daemon off;
pid nginx.pid;
error_log stderr warn;
worker_processes {};
worker_shutdown_timeout 10m;
worker_rlimit_nofile 16384;
events {{ worker_connections 8192; }}
http {{\n{}}}
stream {{\n{}}}\n",
        module.collect::<String>(),
        layout.workers,
        http(table, layout, version),
        stream(table, layout),
    )
}

fn http(table: &Table, layout: &Layout, version: &str) -> String {
    let (plain, secure, versions) =
        (layout.listen.http, quoted(&layout.socket("https")), quoted(&layout.socket("version")));
    let temporary: String = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .iter()
        .map(|kind| format!("  {kind}_temp_path {kind};\n"))
        .collect();
    let mut upstreams = Upstreams::default();
    let mut text = format!(
        r#"{temporary}  access_log off;
  server_tokens off;
  server_names_hash_bucket_size 512;
  server_names_hash_max_size 65536;
  ssl_protocols TLSv1.2 TLSv1.3;
  set_real_ip_from unix:;
  real_ip_header proxy_protocol;
  map $http_upgrade $upgrading {{ default upgrade; "" close; }}
  proxy_http_version 1.1;
  proxy_max_temp_file_size 0;
  proxy_set_header Host $host;
  proxy_set_header Upgrade $http_upgrade;
  proxy_set_header Connection $upgrading;
  proxy_set_header X-Real-IP $remote_addr;
  proxy_set_header X-Forwarded-For $remote_addr;
  proxy_set_header X-Forwarded-Host $host;
  proxy_set_header X-Forwarded-Proto $scheme;
  server {{ listen {versions}; return 200 {version}; }}
  server {{ listen {secure} ssl proxy_protocol default_server; ssl_reject_handshake on; return 404; }}
  server {{ listen {plain} default_server; location / {{ {} }} }}
"#,
        action(table.fallback.as_ref(), &mut upstreams)
    );
    for (host, site) in &table.sites {
        // NGINX's own wildcard takes any number of labels, and an Ingress's just one.
        let name =
            host.suffix().map_or(host.as_str().into(), |suffix| format!("~^[^.]+{}$", suffix.replace('.', r"\.")));
        let _ = write!(text, "  server {{\n    listen {plain};\n    server_name {};\n", quoted(&name));
        if let Some(file) = site.certificate.as_ref().map(Layout::certificate) {
            let _ =
                writeln!(text, "    listen {secure};\n    ssl_certificate {file};\n    ssl_certificate_key {file};");
        }
        for ((path, exact), endpoints) in locations(site) {
            let _ = writeln!(
                text,
                "    location {} {} {{ {} }}",
                if exact { "=" } else { "^~" },
                quoted(&path),
                action(endpoints, &mut upstreams)
            );
        }
        text += "  }\n";
    }
    text + &upstreams.render()
}

fn action<'a>(endpoints: Option<&'a Endpoints>, upstreams: &mut Upstreams<'a>) -> String {
    match endpoints.map(|endpoints| upstreams.name(endpoints)) {
        Some(Some(upstream)) => format!("proxy_pass http://{upstream};"),
        Some(None) => "return 502;".into(),
        None => "return 404;".into(),
    }
}

/// By path, and whether it is exact rather than a prefix of text. `None` is 404.
fn locations(site: &Site) -> BTreeMap<(String, bool), Option<&Endpoints>> {
    let mut rules: Vec<_> = site
        .paths
        .iter()
        .map(|(path, how, endpoints)| match how {
            Match::Segments => (path.as_str().trim_end_matches('/'), *how, endpoints),
            Match::Exact | Match::Text => (path.as_str(), *how, endpoints),
        })
        .collect();
    // Where two rules make the same location, the first wins.
    rules.sort_by_key(|(path, how, _)| (std::cmp::Reverse(path.len().max(1)), *how));
    let mut all = BTreeMap::new();
    for (path, how, endpoints) in rules {
        let own = match how {
            Match::Exact => vec![(path.to_owned(), true)],
            Match::Segments => vec![(path.to_owned(), true), (format!("{path}/"), false)],
            Match::Text => vec![(path.to_owned(), false)],
        };
        own.into_iter()
            .filter(|(path, _)| !path.is_empty())
            .for_each(|key| _ = all.entry(key).or_insert(Some(endpoints)));
    }
    all.entry(("/".into(), false)).or_insert(site.fallback.as_ref());
    // Given a location `/a/`, NGINX redirects `/a` to it, unless that has a location of its own.
    let bare: Vec<_> = all
        .keys()
        .filter_map(|(path, _)| path.strip_suffix('/'))
        .filter(|path| !path.is_empty())
        .map(String::from)
        .collect();
    for path in bare {
        let longest = all
            .iter()
            .rfind(|((prefix, exact), _)| !exact && path.starts_with(prefix))
            .and_then(|(_, endpoints)| *endpoints);
        all.entry((path, true)).or_insert(longest);
    }
    all
}

fn stream(table: &Table, layout: &Layout) -> String {
    let [secure, passing, refusing] = ["https", "passthrough", "refuse"].map(|name| quoted(&layout.socket(name)));
    // The backslash keeps a host such as `default` or `include` from being a keyword.
    let key = |host: &Host| quoted(&format!("\\{}", host.as_str()));
    let (mut upstreams, mut splits, mut inner, mut outer) =
        (Upstreams::default(), String::new(), String::new(), String::new());
    for (number, (host, shares)) in table.passthrough.iter().enumerate() {
        let mut shares: Vec<_> = shares
            .iter()
            .map(|(weight, to)| (u64::from(*weight), upstreams.name(to).unwrap_or("refuse".into())))
            .collect();
        shares.sort();
        let total: u64 = shares.iter().map(|(weight, _)| weight).sum();
        // The largest share takes what rounding leaves.
        let mut target = shares.pop().map_or("refuse".into(), |(_, upstream)| upstream);
        if !shares.is_empty() {
            let parts = shares.iter().map(|(weight, upstream)| ((weight * 10_000 / total).max(1), upstream));
            let parts: String =
                parts.map(|(part, upstream)| format!(" {}.{:02}% {upstream};", part / 100, part % 100)).collect();
            let _ = writeln!(splits, r#"  split_clients "$connection $msec" $split_{number} {{{parts} * {target}; }}"#);
            target = format!("$split_{number}");
        }
        let _ = (writeln!(inner, "    {} {target};", key(host)), writeln!(outer, "    {} passthrough;", key(host)));
    }
    for host in table
        .sites
        .iter()
        .filter(|(host, site)| site.certificate.is_some() && !table.passthrough.contains_key(host))
        .map(|(host, _)| host)
    {
        let _ = writeln!(outer, "    {} https;", key(host));
    }
    format!(
        r#"  map_hash_bucket_size 512;
  map_hash_max_size 65536;
  variables_hash_bucket_size 128;
  variables_hash_max_size 65536;
  upstream https {{ server {secure}; }}
  upstream passthrough {{ server {passing}; }}
  upstream refuse {{ server {refusing}; }}
{}{splits}  map $ssl_preread_server_name $inner {{
    hostnames;
    default https;
{outer}  }}
  map $ssl_preread_server_name $backend {{
    hostnames;
    default refuse;
{inner}  }}
  server {{ listen {}; ssl_preread on; proxy_protocol on; proxy_pass $inner; }}
  server {{ listen {passing} proxy_protocol; ssl_preread on; proxy_pass $backend; }}
  server {{ listen {refusing}; return ""; }}
"#,
        upstreams.render(),
        layout.listen.tls
    )
}
