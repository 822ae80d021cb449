//! The operator's requests, as the API server's audit log has them.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufRead, BufReader, Seek, SeekFrom},
    path::PathBuf,
};

use anyhow::Result;
use serde_json::Value;

use crate::api::text;

#[derive(Clone, Debug)]
pub struct Request {
    pub user: String,
    pub verb: String,
    /// With its subresource, as in `pods/binding`.
    pub resource: String,
    pub uri: String,
    pub code: u64,
}

impl Request {
    pub fn is_lease(&self) -> bool {
        self.resource == "leases"
    }

    /// A write to anything but a Lease.
    pub fn is_work(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
            && !self.is_lease()
            && !self.resource.ends_with("reviews")
    }
}

/// Reads what has been logged since it was made.
pub struct Audit {
    path: PathBuf,
    from: u64,
}

impl Audit {
    pub fn from_now(path: PathBuf) -> Self {
        Self { from: path.metadata().map_or(0, |meta| meta.len()), path }
    }

    pub fn requests(&self) -> Result<Vec<Request>> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.from))?;
        let events = BufReader::new(file).lines().filter_map(|line| serde_json::from_str::<Value>(&line.ok()?).ok());
        // A watch is logged twice. Its start is the request.
        let requests =
            events.filter(|event| (event["verb"] == "watch") == (event["stage"] == "ResponseStarted")).map(|event| {
                let parts = ["resource", "subresource"].map(|part| text(&event["objectRef"][part]));
                Request {
                    user: text(&event["user"]["username"]).into(),
                    verb: text(&event["verb"]).into(),
                    resource: parts.join("/").trim_end_matches('/').into(),
                    uri: text(&event["requestURI"]).into(),
                    code: event["responseStatus"]["code"].as_u64().unwrap_or(0),
                }
            });
        Ok(requests.collect())
    }

    /// Writes to anything but Leases, by verb and resource.
    pub fn writes(&self) -> Result<BTreeMap<String, usize>> {
        let mut counts = BTreeMap::new();
        for request in self.requests()?.into_iter().filter(Request::is_work) {
            *counts.entry(format!("{} {}", request.verb, request.resource)).or_default() += 1;
        }
        Ok(counts)
    }
}
