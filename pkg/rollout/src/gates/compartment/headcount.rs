//! No node starts until a live count shows that the reports cover every node.

use super::{
    allowance::Allowance,
    facts::{Coverage, Facts},
};
use crate::api::own::wait::WaitReason;

pub(super) fn gate(facts: &Facts<'_>) -> Allowance {
    match facts.coverage {
        // Admission can bear churn: a node that no report knows yet is not at work.
        Coverage::Confirmed | Coverage::Churning => Allowance::Any,
        Coverage::Unconfirmed => Allowance::Closed(WaitReason::Uncounted),
    }
}

#[cfg(test)]
mod tests {
    use super::{super::facts::Example, *};

    #[test]
    fn it_needs_a_matching_count_unless_the_fleet_is_in_churn() {
        for (coverage, wanted) in [
            (Coverage::Confirmed, Allowance::Any),
            (Coverage::Churning, Allowance::Any),
            (Coverage::Unconfirmed, Allowance::Closed(WaitReason::Uncounted)),
        ] {
            assert_eq!(gate(&Facts { coverage, ..Example::with_budget(5).facts() }), wanted, "{coverage:?}");
        }
    }
}
