//! No node starts while a report says something that only a later release understands. It may be a reason to wait.

use super::{allowance::Allowance, facts::Facts};
use crate::api::own::wait::WaitReason;

pub(super) fn gate(facts: &Facts<'_>) -> Allowance {
    if facts.has_unknown_values { Allowance::Closed(WaitReason::NewerFormat) } else { Allowance::Any }
}

#[cfg(test)]
mod tests {
    use super::{super::facts::Example, *};

    #[test]
    fn an_unknown_value_closes_it() {
        for (has_unknown_values, wanted) in
            [(false, Allowance::Any), (true, Allowance::Closed(WaitReason::NewerFormat))]
        {
            assert_eq!(gate(&Facts { has_unknown_values, ..Example::with_budget(5).facts() }), wanted);
        }
    }
}
