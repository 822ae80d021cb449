//! After too many failed batches, no node starts until the compartment is reset.

use super::{allowance::Allowance, facts::Facts};
use crate::api::own::wait::WaitReason;

pub(super) fn gate(facts: &Facts<'_>) -> Allowance {
    if facts.state.should_stop { Allowance::Closed(WaitReason::Halted) } else { Allowance::Any }
}

#[cfg(test)]
mod tests {
    use super::{super::facts::Example, *};

    #[test]
    fn failures_close_it_only_once_they_have_halted_the_compartment() {
        for (should_stop, wanted) in [(false, Allowance::Any), (true, Allowance::Closed(WaitReason::Halted))] {
            let mut example = Example::with_budget(3);
            example.state.consecutive_failures = 2;
            example.state.should_stop = should_stop;
            assert_eq!(gate(&example.facts()), wanted);
        }
    }
}
