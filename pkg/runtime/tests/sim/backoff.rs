//! Failing writes of a subject that only whole passes plan, as a rollout's reports and limits are.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use serde_json::json;
use shoal_runtime::{
    Fate, Input, Sim, World,
    k8s_openapi::{api::core::v1::Node, jiff::Timestamp},
    kube::ResourceExt,
};

use crate::node;

const MIN_INTERVAL: Duration = Duration::from_millis(200);
const MINUTE: Duration = Duration::from_secs(60);
/// Delays that double from 200 ms fit this many attempts into the first minute.
const ATTEMPTS_IN_A_MINUTE: std::ops::RangeInclusive<usize> = 5..=9;

#[derive(Clone, Copy)]
enum Habit {
    /// A targeted pass plans nothing at all.
    IgnoresTargets,
    /// A targeted pass asks for a whole one, as with limits.
    AsksForWholePass,
    /// Besides, a whole pass soon after an attempt only asks for a later one, as with reports.
    PacesItself,
}

/// Labels a node, under a subject that is no object's key.
fn reporter(habit: Habit) -> Sim {
    let mut world = World::new("reporter").min_interval(MIN_INTERVAL);
    let nodes = world.input(Input::filtered().project(|node: Node| node.labels().contains_key("reported")));
    let mut attempted = Timestamp::UNIX_EPOCH;
    world.plan(move |view, plan| {
        let is_targeted = view.targets().is_some();
        let is_too_soon = view.now() < attempted + Duration::from_millis(500);
        match habit {
            Habit::IgnoresTargets if is_targeted => return,
            Habit::AsksForWholePass | Habit::PacesItself if is_targeted => return plan.again_in(Duration::ZERO),
            Habit::PacesItself if is_too_soon => return plan.again_in(MIN_INTERVAL),
            Habit::IgnoresTargets | Habit::AsksForWholePass | Habit::PacesItself => {}
        }
        for node in view.iter(&nodes).filter(|node| !node.value()) {
            attempted = view.now();
            plan.subject("report/r").urgent().push(node.patch(json!({"metadata": {"labels": {"reported": "yes"}}})));
        }
    });
    Sim::new(world).with(node("a"))
}

/// Refuses every write, and counts them.
fn refuse(sim: &mut Sim, code: u16) -> Arc<AtomicUsize> {
    let attempts = Arc::new(AtomicUsize::new(0));
    let counted = attempts.clone();
    sim.intercept(move |_| {
        counted.fetch_add(1, SeqCst);
        Fate::Refuse(code, "refused".into())
    });
    attempts
}

fn assert_backs_off_and_recovers(habit: Habit) {
    let mut sim = reporter(habit);
    let attempts = refuse(&mut sim, 403);
    sim.advance(MINUTE);
    assert!(ATTEMPTS_IN_A_MINUTE.contains(&attempts.load(SeqCst)), "{attempts:?} attempts");

    sim.intercept(|_| Fate::Land);
    assert_eq!(sim.advance(Duration::from_secs(31)).writes().len(), 1);
}

#[test]
fn a_pass_for_the_retry_that_plans_nothing_does_not_end_the_backoff() {
    assert_backs_off_and_recovers(Habit::AsksForWholePass);
}

#[test]
fn a_whole_pass_that_puts_the_write_off_does_not_end_the_backoff() {
    assert_backs_off_and_recovers(Habit::PacesItself);
}

#[test]
fn what_only_a_whole_pass_plans_is_retried_by_one() {
    assert_backs_off_and_recovers(Habit::IgnoresTargets);
}

#[test]
fn a_race_that_is_always_lost_backs_off_too() {
    let mut sim = reporter(Habit::AsksForWholePass);
    let attempts = refuse(&mut sim, 409);
    sim.advance(MINUTE);
    assert!(ATTEMPTS_IN_A_MINUTE.contains(&attempts.load(SeqCst)), "{attempts:?} attempts");
}

#[test]
fn a_success_ends_the_backoff() {
    let mut sim = reporter(Habit::AsksForWholePass);
    refuse(&mut sim, 403);
    sim.advance(MINUTE);
    sim.intercept(|_| Fate::Land);
    sim.advance(Duration::from_secs(31));

    let attempts = refuse(&mut sim, 403);
    sim.put(node("b"));
    sim.advance(Duration::from_secs(2));
    assert!(attempts.load(SeqCst) >= 3, "{attempts:?} attempts");
}
