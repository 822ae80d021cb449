//! A list of names, and the rule that none of a release's may go.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::release::Release;

pub struct List {
    /// What its names are, and the stem of its file.
    pub topic: &'static str,
    pub names: BTreeSet<String>,
}

impl List {
    fn file(&self) -> String {
        format!("interface/{}.txt", self.topic)
    }

    pub fn pin(&self, release: &Release) -> Result<()> {
        ensure!(!self.names.is_empty(), "{} has no {}", release.name, self.topic);
        release.write(&self.file(), &self.names.iter().map(|name| format!("{name}\n")).collect::<String>())
    }

    /// Fails unless it has every name that the release had.
    pub fn check(&self, release: &Release) -> Result<()> {
        let pinned = release.read(&self.file())?;
        let missing: Vec<_> = pinned.lines().filter(|name| !self.names.contains(*name)).collect();
        ensure!(
            missing.is_empty(),
            "these {} of {} are missing:\n  {}",
            self.topic,
            release.name,
            missing.join("\n  ")
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_come_but_not_go() {
        let release = Release::latest().unwrap();
        let check = |names: &[&str]| {
            List { topic: "routes", names: names.iter().map(ToString::to_string).collect() }.check(&release)
        };
        check(&["/healthz", "/metrics", "/new", "/readyz"]).unwrap();
        assert!(check(&["/healthz", "/readyz"]).unwrap_err().to_string().ends_with("missing:\n  /metrics"));
    }
}
