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
    fn of(event: &Value) -> Self {
        let resource = text(&event["objectRef"]["resource"]);
        let resource = match event["objectRef"]["subresource"].as_str() {
            Some(subresource) => format!("{resource}/{subresource}"),
            None => resource.into(),
        };
        Self {
            user: text(&event["user"]["username"]).into(),
            verb: text(&event["verb"]).into(),
            resource,
            uri: text(&event["requestURI"]).into(),
            code: event["responseStatus"]["code"].as_u64().unwrap_or(0),
        }
    }

    pub fn is_lease(&self) -> bool {
        self.resource == "leases"
    }

    /// A write to anything but a Lease.
    pub fn is_work(&self) -> bool {
        !self.is_read() && !self.is_lease()
    }

    /// A review of permissions is created, but stores nothing.
    fn is_read(&self) -> bool {
        matches!(self.verb.as_str(), "get" | "list" | "watch") || self.resource.ends_with("reviews")
    }
}

/// Reads what has been logged since it was made.
pub struct Audit {
    path: PathBuf,
    offset: u64,
}

impl Audit {
    pub fn from_now(path: PathBuf) -> Self {
        let offset = path.metadata().map_or(0, |metadata| metadata.len());
        Self { path, offset }
    }

    pub fn requests(&self) -> Result<Vec<Request>> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.offset))?;
        // The first and the last line may be cut short.
        let events = BufReader::new(file).lines().filter_map(|line| serde_json::from_str::<Value>(&line.ok()?).ok());
        Ok(events.filter(stands_for_its_request).map(|event| Request::of(&event)).collect())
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

/// A watch is logged twice, and counts when it starts. All else counts when it ends.
fn stands_for_its_request(event: &Value) -> bool {
    let is_start = event["stage"] == "ResponseStarted";
    if event["verb"] == "watch" { is_start } else { !is_start }
}
