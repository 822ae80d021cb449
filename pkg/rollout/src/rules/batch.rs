//! The arithmetic of batches: how large the next is, and how the last went.

use crate::api::{
    own::report::Census,
    peer::{
        policy::{Limits, Parameters, Strategy},
        status::BatchState,
    },
};

fn progress(state: &BatchState, members: u32) -> u64 {
    (u64::from(state.completed_nodes) + u64::from(state.failed_nodes)) * 100 / u64::from(members.max(1))
}

/// The size of the next batch, before the ceiling caps it.
pub(crate) fn size(limits: Limits, state: &BatchState, members: u32) -> u32 {
    let last = state.last_batch_size;
    let slow = |of: Parameters| state.last_batch_failed && progress(state, members) < of.safety_limit.into();
    let wanted = match limits.strategy {
        None => return limits.budget.ceiling(members).max(1),
        Some(Strategy::Fixed(of)) => of.initial_batch,
        Some(Strategy::Linear(of) | Strategy::Exponential(of)) if last == 0 => of.initial_batch,
        Some(Strategy::Linear(of)) if slow(of) => last.saturating_sub(of.delta),
        Some(Strategy::Linear(of)) => last.saturating_add(of.delta),
        Some(Strategy::Exponential(of)) if slow(of) => last / of.growth_factor.max(1),
        Some(Strategy::Exponential(of)) => last.saturating_mul(of.growth_factor),
    };
    wanted.min(members.saturating_sub(state.completed_nodes.saturating_add(state.failed_nodes))).max(1)
}

/// Takes the present counts as those that the next batch is measured against.
pub(crate) fn recount(state: &mut BatchState, census: &Census) {
    (state.completed_nodes, state.failed_nodes) = (census.complete, census.erroring);
}

/// Judges a batch that has ended.
pub(crate) fn evaluate(limits: Limits, state: &mut BatchState, census: &Census) {
    let outcome =
        census.complete.checked_sub(state.completed_nodes).zip(census.erroring.checked_sub(state.failed_nodes));
    recount(state, census);
    let Some((succeeded, failed)) = outcome.filter(|outcome| *outcome != (0, 0)) else { return };
    let of = limits.strategy.map(Strategy::parameters).unwrap_or_default();
    state.last_batch_size = succeeded.saturating_add(failed);
    state.last_batch_failed = u64::from(succeeded) * 100 / u64::from(state.last_batch_size) < of.batch_threshold.into();
    state.consecutive_failures = if state.last_batch_failed { state.consecutive_failures + 1 } else { 0 };
    let too_many =
        state.last_batch_failed && of.failure_threshold.is_some_and(|most| state.consecutive_failures >= most);
    state.should_stop |= too_many && progress(state, census.members) < of.safety_limit.into();
    state.current_batch = state.current_batch.saturating_add(1);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sizes of batches over 100 nodes, where batch `i` has `failures[i]` nodes fail.
    fn sizes(strategy: Strategy, failures: &[u32]) -> (Vec<u32>, BatchState) {
        let limits = Limits { budget: Default::default(), strategy: Some(strategy) };
        let (mut state, mut census) = (BatchState::fresh(), Census { members: 100, ..Census::default() });
        let sizes = failures.iter().map(|failed| {
            let size = size(limits, &state, 100);
            (census.complete, census.erroring) = (census.complete + size - failed, census.erroring + failed);
            evaluate(limits, &mut state, &census);
            size
        });
        (sizes.collect(), state)
    }

    #[test]
    fn strategies_grow_and_slow_down() {
        let of = Parameters { initial_batch: 2, delta: 3, ..Parameters::default() };
        assert_eq!(sizes(Strategy::Fixed(of), &[0, 1, 0]).0, [2, 2, 2]);
        assert_eq!(sizes(Strategy::Linear(of), &[0, 0, 1, 0, 0]).0, [2, 5, 8, 5, 8]);
        assert_eq!(sizes(Strategy::Exponential(of), &[0, 0, 1, 0, 0, 0, 1, 0]).0, [2, 4, 8, 4, 8, 16, 32, 26]);
    }

    #[test]
    fn failures_in_a_row_stop_only_below_the_safety_limit() {
        let of =
            Parameters { initial_batch: 10, failure_threshold: Some(2), batch_threshold: 80, ..Parameters::default() };
        let stopped = |failures| sizes(Strategy::Fixed(of), failures).1.should_stop;
        assert!(stopped(&[3, 3]));
        assert!(!stopped(&[3, 2, 3]));
        assert!(!stopped(&[0, 0, 0, 3, 3]));
    }

    #[test]
    fn counts_that_went_down_are_saved_and_judge_nothing() {
        let mut state = BatchState { completed_nodes: 9, ..BatchState::fresh() };
        let limits = Limits { budget: Default::default(), strategy: None };
        evaluate(limits, &mut state, &Census { members: 10, complete: 2, ..Census::default() });
        assert_eq!(state, BatchState { completed_nodes: 2, ..BatchState::fresh() });
    }
}
