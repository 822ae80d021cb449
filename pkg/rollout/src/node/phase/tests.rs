//! Each row is some facts, the phase that they mean, and the step that follows.

use std::time::Duration;

use shoal_runtime::ObjectId;

use super::Phase::{self, *};
use crate::{
    api::{
        own::{
            record::{Carried, Run, Spent, Watch},
            wait::WaitReason,
        },
        peer::{
            drain_blocked::{Blocker, Cause},
            spec::{Interrupt, InterruptKind},
            state::{
                Stage::{self, Apply, Config},
                State,
            },
        },
    },
    node::{
        facts::{
            Facts,
            drain::{Look, Occupant, Refusal},
            example::{NOW, running_pod},
            ticket::{Admission, Admitted},
        },
        step::{Begin, CordonStep, DrainStep, Launch, Step, TicketStep},
    },
    observe::stage_pod::{Progress, StagePod},
    rules::eviction::Verdict,
};

/// A step in words, leaving out what it keeps as it is.
fn describe(step: &Step<'_>) -> String {
    let mut parts = Vec::new();
    if step.ticket == TicketStep::GiveBack {
        parts.push("give ticket back".into());
    }
    match step.cordon {
        CordonStep::AsItIs => {}
        CordonStep::On => parts.push("cordon".into()),
        CordonStep::Release => parts.push("uncordon".into()),
    }
    match &step.drain {
        None => {}
        Some(DrainStep::Finish { .. }) => parts.push("drained".into()),
        Some(DrainStep::GoOn(draining)) => {
            parts.extend(draining.evict.iter().map(|pod| format!("evict {}", pod.id.name())));
            parts.extend(draining.state.blockers.iter().map(|pod| format!("{} is held by {}", pod.name, pod.reason)));
            parts.push(draining.read_in.map_or("read now".into(), |pause| format!("read in {pause:?}")));
        }
    }
    parts.extend(step.put_off.iter().map(|name| format!("put off {name}")));
    for stage in &step.stages {
        let name = stage.task.name;
        match &stage.begin {
            None => {}
            Some(Begin::Stage) => parts.push(format!("begin {name} {}", stage.task.stage)),
            Some(Begin::Interrupt { merged, others }) => {
                let others: Vec<_> = others.iter().map(|task| task.name).collect();
                parts.push(format!("begin {name} {:?} with {others:?}", merged.kind));
            }
        }
        match stage.launch {
            None => {}
            Some(Launch::Create) => parts.push(format!("create {name}")),
            Some(Launch::Bind { uid }) => parts.push(format!("bind {uid}")),
        }
    }
    if let Some(pause) = step.look_again {
        parts.push(format!("look again in {pause:?}"));
    }
    if let Some(wait) = &step.wait {
        parts.push(format!("({wait})"));
    }
    parts.join(", ")
}

#[track_caller]
fn check<const N: usize>(table: [(&str, Facts<'static>, Phase, &str); N]) {
    for (case, facts, phase, step) in table {
        assert_eq!(Phase::of(&facts), phase, "{case}");
        assert_eq!(describe(&phase.step(&facts)), step, "{case}");
    }
}

fn idle() -> Facts<'static> {
    Facts::example()
}

fn plain() -> Facts<'static> {
    idle().task("sysctls", Apply)
}

fn disruptive() -> Facts<'static> {
    idle().task("kernel", Apply)
}

/// Admitted, cordoned, and shown empty by a live read.
fn drained() -> Facts<'static> {
    idle().admitted().cordoned().with(|facts| facts.drain.look = Look::Empty)
}

fn occupied(pods: &[(&str, Verdict)]) -> Facts<'static> {
    let occupant = |(name, verdict): &(&str, Verdict)| Occupant {
        id: ObjectId::namespaced("default", name),
        uid: "uid".into(),
        verdict: *verdict,
    };
    disruptive()
        .admitted()
        .cordoned()
        .with(|facts| facts.drain.look = Look::Occupied(pods.iter().map(occupant).collect()))
}

fn rebooting(run: &mut Run) {
    run.carries =
        Some(Carried { interrupt: Interrupt { kind: InterruptKind::Reboot, services: vec![] }, others: vec![] });
}

#[test]
fn a_node_with_nothing_left_to_do_lets_go() {
    const RELEASE: &str = "give ticket back, uncordon";
    let stale = running_pod("sysctls", Apply);
    let cut_off = |facts: &mut Facts<'_>| {
        facts.is_cut_off = true;
        facts.gates.proceed.push(WaitReason::Dependency { package: "driver".into(), needs: "kernel".into() }.into());
    };
    check([
        ("finished long ago", idle(), Done, RELEASE),
        ("just finished", idle().admitted().cordoned(), Releasing, RELEASE),
        ("no longer selected", idle().admitted().cordoned().with(|facts| facts.is_leaving = true), Done, RELEASE),
        (
            "finished, and ignored since",
            idle().with(|f| f.gates.proceed.push(WaitReason::Ignored.into())),
            Done,
            RELEASE,
        ),
        ("a late pod that was never bound", idle().pod(StagePod { bound: false, ..stale.clone() }), Done, RELEASE),
        ("a stale pod still runs", idle().pod(stale), WindingDown, RELEASE),
        ("the rest is cut off", idle().with(cut_off), Blocked, RELEASE),
    ]);
}

#[test]
fn a_node_that_is_down_keeps_its_place() {
    const WAIT: &str = "(waiting for the node to be Ready)";
    let ill = |facts: &mut Facts<'_>| facts.state.record.watch = Some(Watch { fell_ill: true, ..Watch::default() });
    check([
        ("after its last stage", idle().admitted().cordoned().down(), Verifying, WAIT),
        ("with no cordon", idle().admitted().down(), Verifying, WAIT),
        ("no longer selected", idle().cordoned().down().with(|facts| facts.is_leaving = true), Verifying, WAIT),
        ("long after its work", idle().down(), Done, "give ticket back, uncordon"),
        ("soon after its work", idle().down().with(ill), Unhealthy, "give ticket back"),
        ("with new work to do", plain().down().with(ill), Unhealthy, "give ticket back"),
    ]);
}

#[test]
fn gates_and_tickets_come_before_any_work() {
    let ignored = |facts: &mut Facts<'_>| facts.gates.proceed.push(WaitReason::Ignored.into());
    let paused = |facts: &mut Facts<'_>| facts.gates.rollout = Some(WaitReason::Paused.into());
    let halted = |facts: &mut Facts<'_>| facts.gates.start = Some(WaitReason::Halted.into());
    check([
        ("no ticket", plain(), Queued, "(waiting for the budget)"),
        (
            "a gate of the coordinator",
            plain().with(|f| f.gates.compartment = Some(WaitReason::Uncounted.into())),
            Queued,
            "(waiting until every node is accounted for)",
        ),
        ("a start gate", plain().with(halted), Queued, "(halted after failed batches)"),
        ("slots out of order", plain().with(|f| f.admission = Admission::MustRequeue), Queued, "give ticket back"),
        ("a proceed gate", plain().admitted().with(ignored), Blocked, "give ticket back"),
        (
            "one in mid-work keeps the cordon",
            drained().task("kernel", Apply).with(ignored),
            Blocked,
            "give ticket back",
        ),
        ("a rollout gate", drained().task("kernel", Stage::Interrupt).with(paused), Paused, ""),
    ]);
}

#[test]
fn the_cordon_follows_the_stored_ticket_and_every_slot() {
    let no_slot = Admitted { is_stored: true, missing_slot: Some("racks"), ..Admitted::default() };
    check([
        ("the ticket is not stored", disruptive().admitted_as(Admitted::default()), Cordoning, "(cordoning)"),
        ("no slot", disruptive().admitted_as(no_slot.clone()), Cordoning, "(waiting for DisruptionLimit racks)"),
        ("ready", disruptive().admitted(), Cordoning, "cordon, (cordoning)"),
        ("a plain stage waits too", disruptive().task("sysctls", Apply).admitted(), Cordoning, "cordon, (cordoning)"),
        ("a limit that came later", disruptive().admitted_as(no_slot).cordoned(), Draining, "cordon, read now"),
    ]);
}

#[test]
fn a_drain_evicts_only_when_it_can_finish() {
    let web = ("web", Verdict::Evict);
    let refused = |facts: &mut Facts<'_>| {
        let blocker = Blocker {
            namespace: "default".into(),
            name: "web".into(),
            reason: Cause::PodDisruptionBudget,
            detail: None,
        };
        facts.drain.refusals.push(Refusal { at: NOW, blocker });
    };
    let looking = |look: Look| disruptive().admitted().cordoned().with(|facts| facts.drain.look = look);
    let overdue = |facts: &mut Facts<'_>| facts.state.drain.since = Some(NOW - Duration::from_secs(600));
    check([
        ("occupied", occupied(&[web]), Draining, "cordon, evict web, read in 100ms, (draining: default/web)"),
        (
            "terminating",
            occupied(&[("web", Verdict::Leaving)]).with(|facts| facts.drain.polling.looks = 3),
            Draining,
            "cordon, read in 800ms, (draining: default/web)",
        ),
        (
            "one pod may not be removed",
            occupied(&[("bare", Verdict::Blocks(Cause::UnmanagedPod)), web]),
            Draining,
            "cordon, bare is held by UnmanagedPod, read in 100ms, (draining: default/bare, default/web)",
        ),
        (
            "refused a moment ago",
            occupied(&[web]).with(refused),
            Draining,
            "cordon, web is held by PodDisruptionBudget, read in 100ms, (draining: default/web)",
        ),
        ("out of time", occupied(&[web]).with(overdue), Failed, "cordon, read in 100ms, (draining: default/web)"),
        (
            "protected",
            looking(Look::Protected(vec![ObjectId::namespaced("default", "job")])),
            Draining,
            "cordon, read in 100ms, (waiting for pods that match podNonInterruptLabels: default/job)",
        ),
        ("the cache shows it empty", looking(Look::Unconfirmed), Draining, "cordon, read now"),
        ("the cordon was just lifted", looking(Look::NotCordoned), Draining, "cordon, read in 100ms, (cordoning)"),
        (
            "a plain stage waits for the first look",
            looking(Look::Unread).task("sysctls", Apply),
            Draining,
            "cordon, read now",
        ),
        (
            "but not for one that fails",
            looking(Look::Unread).task("sysctls", Apply).with(|facts| facts.drain.has_failures = true),
            Draining,
            "cordon, read now, begin sysctls apply, create sysctls",
        ),
        (
            "nor for the drain",
            occupied(&[web]).task("sysctls", Apply),
            Draining,
            "cordon, evict web, read in 100ms, begin sysctls apply, create sysctls, (draining: default/web)",
        ),
        ("empty", looking(Look::Empty), Running, "cordon, drained, begin kernel apply, create kernel"),
    ]);
}

#[test]
fn stages_run_in_the_order_of_their_dependencies() {
    let applying = || idle().admitted().begun("sysctls", Apply, |_| {});
    let last_stage = StagePod { progress: Progress::Succeeded, run: None, ..running_pod("sysctls", Apply) };
    let backing_off =
        idle().admitted().begun("sysctls", Apply, |run| run.not_before = Some(NOW + Duration::from_secs(10)));
    let no_files = |facts: &mut Facts<'_>| facts.tasks[0].awaited_config_map = Some("r-sysctls-1");
    check([
        (
            "a plain stage begins with its ticket",
            plain().admitted_as(Admitted::default()),
            Running,
            "begin sysctls apply, create sysctls",
        ),
        ("its pod was lost", applying(), Running, "create sysctls"),
        ("its pod runs", applying().pod(running_pod("sysctls", Apply)), Running, ""),
        ("backing off", backing_off, Running, "look again in 10s"),
        ("no ConfigMap", plain().admitted().with(no_files), Running, "(waiting for ConfigMap r-sysctls-1)"),
        (
            "the last stage's pod need not be gone",
            idle().admitted().task("sysctls", Config).pod(last_stage),
            Running,
            "begin sysctls config, create sysctls",
        ),
        (
            "a dependant waits",
            drained().task("driver", Apply).task("kernel", Config),
            Running,
            "cordon, drained, begin kernel config, create kernel",
        ),
    ]);
}

#[test]
fn an_interrupt_runs_last_alone_and_on_a_node_just_seen_empty() {
    let due = || drained().task("kernel", Stage::Interrupt);
    let begun = || drained().begun("kernel", Stage::Interrupt, rebooting);
    let pod = running_pod("kernel", Stage::Interrupt);
    let unbound = StagePod { bound: false, ..pod.clone() };
    let beside = |facts: &mut Facts<'static>| facts.other_pods.push(Box::leak(running_pod("other", Apply).into()));
    check([
        (
            "another stage is due",
            due().task("sysctls", Config),
            Running,
            "cordon, put off kernel, begin sysctls config, create sysctls",
        ),
        (
            "the strongest carries the rest",
            due().task("network", Stage::Interrupt),
            Running,
            r#"cordon, drained, begin kernel Reboot with ["network"], create kernel"#,
        ),
        (
            "another rollout's pod",
            begun().with(beside),
            Running,
            "cordon, (waiting for other package pods to end: other-apply)",
        ),
        ("one that is being made", begun().with(|facts| facts.other_launches.push(Apply)), Running, "cordon"),
        (
            "no fresh read",
            begun().pod(unbound.clone()).with(|facts| facts.drain.look = Look::Unread),
            Draining,
            "cordon, read now",
        ),
        ("a fresh read", begun().pod(unbound), Running, "cordon, drained, bind kernel-uid"),
        ("nothing starts beside it", begun().pod(pod).task("sysctls", Apply), Interrupting, "cordon"),
    ]);
}

#[test]
fn a_stage_fails_its_node_only_when_it_is_out_of_attempts() {
    let erroring = |facts: &mut Facts<'_>| facts.state.entries.get_mut("sysctls|1").unwrap().state = State::Erroring;
    let spent = || idle().admitted().begun("sysctls", Apply, |run| run.spent = Some(Spent::default())).with(erroring);
    check([
        (
            "attempts are left",
            idle().admitted().begun("sysctls", Apply, |_| {}).with(erroring),
            Running,
            "create sysctls",
        ),
        ("none are", spent(), Failed, ""),
        ("other packages go on", spent().task("driver", Apply), Failed, "begin driver apply, create driver"),
    ]);
}
