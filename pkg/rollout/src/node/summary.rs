//! How a node stands in one rollout. Reports are summed from these.

use super::phase::Phase;
use crate::{
    api::{
        own::{report::Flag, wait::Wait},
        peer::{
            drain_blocked::Blocker,
            state::{Entries, Status},
        },
    },
    rules::load::Load,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Summary<'a> {
    pub selected: bool,
    /// It would be selected, but for `shoal skip`.
    pub skipped: bool,
    /// `None` if the rollout has nothing to do with the node, or cannot read its state.
    pub phase: Option<Phase>,
    pub status: Status,
    /// See [`Phase::is_done`].
    pub done: bool,
    /// It is done, but the Node does not show that yet.
    pub done_is_unwritten: bool,
    /// The ledger has a ticket for a node of its name.
    pub is_in_ledger: bool,
    /// It counts against the budget.
    pub active: bool,
    /// It keeps its batch open.
    pub working: bool,
    /// It waits for nothing but a ticket.
    pub eligible: bool,
    /// It counts against the budget already, and waits for nothing but a ticket for the present aim.
    pub placed: bool,
    /// It counts against the budget only because it fell ill.
    pub is_only_ill: bool,
    /// Its policy leaves it out until it is back.
    pub passed_over: bool,
    /// It holds no wave, since nobody can work on it.
    pub is_kept_off: bool,
    /// It is queued, and nothing holds it back but its pods and its place in the order.
    pub is_due: bool,
    /// That of a node which is due.
    pub load: Load,
    /// Its group is not finished without it.
    pub holds_its_group: bool,
    /// It goes on with its work in the present revision, without a new ticket. The Node may not show that yet.
    pub carried_over: bool,
    pub wait: Option<Wait>,
    pub flags: Vec<Flag>,
    /// The pods that block its drain.
    pub blockers: Vec<Blocker>,
    /// As stored.
    pub entries: Option<&'a Entries>,
    /// Packages that are finished and have no pod.
    pub settled: Vec<&'a str>,
    pub claim: Option<Claim>,
    /// The node's own keys need not be written yet, because a ticket is on its way.
    pub deferred: bool,
}

impl Summary<'_> {
    /// It is getting on with its stages or its drain, which nobody is waiting to hear.
    pub fn is_routine(&self) -> bool {
        let is_under_way =
            matches!(self.phase, Some(Phase::Cordoning | Phase::Draining | Phase::Running | Phase::Interrupting));
        is_under_way
            && self.working
            && self.flags.is_empty()
            && self.blockers.is_empty()
            && self.status != Status::Erroring
    }
}

/// A node's interest in its slots under DisruptionLimits.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub id: String,
    /// It needs a slot. Otherwise it only keeps one that it has.
    pub wanted: bool,
    /// It is disrupted already, so it counts whether or not there is room.
    pub disrupted: bool,
}
