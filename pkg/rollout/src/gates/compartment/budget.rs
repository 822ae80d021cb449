//! The nodes at work never exceed the budget. A failed node is still at work, and so is one with a ticket on its way.

use super::{allowance::Allowance, facts::Facts};
use crate::{api::own::wait::WaitReason, rules::batch};

pub(super) fn gate(facts: &Facts<'_>) -> Allowance {
    let members = facts.census.members;
    if batch::is_unlimited(facts.limits, members) {
        return Allowance::Any;
    }
    let at_work = facts.census.active.saturating_add(facts.pending);
    Allowance::of(batch::ceiling(facts.limits, members).saturating_sub(at_work), WaitReason::Budget)
}

#[cfg(test)]
mod tests {
    use super::{super::facts::Example, *};

    #[test]
    fn it_allows_what_active_nodes_and_pending_tickets_leave() {
        let spent = Allowance::Closed(WaitReason::Budget);
        for (budget, active, pending, wanted) in [
            (4, 0, 0, Allowance::UpTo(4)),
            (4, 1, 2, Allowance::UpTo(1)),
            (4, 2, 2, spent.clone()),
            (4, 9, 0, spent.clone()),
            (0, 0, 0, Allowance::UpTo(1)),
            (0, 0, 1, spent),
            (10, 10, 0, Allowance::Any),
        ] {
            let mut example = Example::with_budget(budget);
            example.census.active = active;
            assert_eq!(gate(&Facts { pending, ..example.facts() }), wanted, "{budget}, {active}, {pending}");
        }
    }
}
