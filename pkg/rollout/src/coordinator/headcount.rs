//! Checks that the reports cover every node, against a live count.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use shoal_runtime::{Query, Steps};

use crate::{observe::context::Context, syntax::time::remaining};

const RETRY: Duration = Duration::from_millis(500);
/// After this many counts in a row that each differed from the last, the fleet is in churn.
const CHURN: u32 = 3;

/// The last count that did not match.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mismatch {
    at: Timestamp,
    live: usize,
    changes: u32,
}

pub(super) struct Headcount {
    agrees: bool,
    in_churn: bool,
    /// The shards should count again.
    pub recount: bool,
    wanted: bool,
}

fn query(cx: &Context<'_>) -> Query {
    Query::all(cx.inputs.nodes.resource()).limit(1)
}

impl Headcount {
    pub fn new(cx: &Context<'_>, subject: &str, reported: Option<u32>, last: &mut Option<Mismatch>) -> Self {
        let counts = cx.view.answer(subject, &query(cx)).map(|answer| answer.total()).zip(reported);
        let agrees = counts.is_some_and(|(live, reported)| live == reported as usize);
        if let Some((live, _)) = counts {
            let changes = last.filter(|last| last.live != live).map_or(0, |last| last.changes + 1);
            *last = (!agrees).then_some(Mismatch { at: cx.now, live, changes });
        }
        let recount = counts.is_some() && !agrees;
        Self { agrees, in_churn: recount && last.is_some_and(|last| last.changes >= CHURN), recount, wanted: false }
    }

    /// Whether a conclusion about all nodes may be drawn now. If not, a count is asked for.
    pub fn agrees(&mut self) -> bool {
        self.wanted |= !self.agrees;
        self.agrees
    }

    /// Like [`Self::agrees`], but also where nodes come and go too fast for any count to match.
    /// Admission can bear that: a node that no report knows yet is not at work.
    pub fn allows_admission(&mut self) -> bool {
        self.in_churn || self.agrees()
    }

    pub fn ask(self, cx: &Context<'_>, last: Option<Mismatch>, steps: &mut Steps) {
        match last.and_then(|last| remaining(last.at, RETRY, cx.now)) {
            _ if !self.wanted => {}
            Some(left) => _ = steps.again_in(left),
            None => _ = steps.ask(query(cx)),
        }
    }
}
