//! The reports of all shards, added up. A silent shard is never a zero.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use crate::api::{
    own::report::{Census, Flag, PackageCount, Report, Tally},
    peer::state::Status,
};

#[derive(Debug, Default)]
pub(crate) struct Totals<'a> {
    /// By shard.
    pub reports: Vec<&'a Report>,
    pub nodes: u32,
    /// All compartments together.
    pub all: Census,
    pub compartments: BTreeMap<&'a str, Census>,
    pub matches: BTreeMap<&'a str, u32>,
    pub statuses: BTreeMap<Status, Tally>,
    pub flags: BTreeMap<Flag, Tally>,
    pub reasons: BTreeMap<&'a crate::api::own::wait::WaitCode, Tally>,
    pub packages: BTreeMap<&'a str, PackageCount>,
    pub latest: Option<&'a (Timestamp, String)>,
}

impl<'a> Totals<'a> {
    pub fn new(reports: Vec<&'a Report>) -> Self {
        let mut sum = Self::default();
        for report in &reports {
            sum.nodes = sum.nodes.saturating_add(report.nodes);
            sum.latest = sum.latest.max(report.latest.as_ref());
            for (name, census) in &report.compartments {
                sum.all.add_counts(census);
                sum.compartments.entry(name).or_default().add_counts(census);
            }
            report.matches.iter().for_each(|(name, count)| *sum.matches.entry(name).or_default() += count);
            report.statuses.iter().for_each(|(status, tally)| sum.statuses.entry(*status).or_default().merge(tally));
            report.flags.iter().for_each(|(flag, tally)| sum.flags.entry(*flag).or_default().merge(tally));
            report.reasons.iter().for_each(|(reason, tally)| sum.reasons.entry(reason).or_default().merge(tally));
            for (key, count) in &report.packages {
                let total = sum.packages.entry(key).or_default();
                total.restarts = total.restarts.saturating_add(count.restarts);
                total.settled += count.settled;
                for (stage, states) in &count.entries {
                    states.iter().for_each(|(state, nodes)| total.add(*stage, *state, *nodes));
                }
            }
        }
        Self { reports, ..sum }
    }

    pub fn with_status(&self, status: Status) -> u32 {
        self.statuses.get(&status).map_or(0, |tally| tally.count)
    }

    pub fn census(&self, compartment: &str) -> Census {
        self.compartments.get(compartment).cloned().unwrap_or_default()
    }

    pub fn all_complete(&self) -> bool {
        self.all.complete == self.all.members
    }

    /// The nodes that have an entry for a package at this version.
    pub fn entries(&self, key: &str) -> u32 {
        self.packages.get(key).map_or(0, |count| count.count(|_, _| true))
    }
}
