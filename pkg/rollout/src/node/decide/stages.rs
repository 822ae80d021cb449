//! Which stages go next on an admitted node, and whether their pods may be made.

use std::time::Duration;

use crate::{
    api::{
        own::{
            record::{Carried, Run},
            wait::{Particulars, Wait, WaitReason},
        },
        peer::{spec::Interrupt, state::Stage},
    },
    node::{
        catch_up::Task,
        facts::{Facts, ticket::Admission},
        step::{Begin, CordonStep, Launch, StageStep, Step},
    },
    observe::stage_pod::{Progress, StagePod},
};

/// All that could be done for the tasks now, if the node were known to be drained.
pub(crate) struct Next<'a> {
    moves: Vec<Move<'a>>,
    put_off: Vec<&'a str>,
    cordon: CordonStep,
}

/// What could be done for one task.
struct Move<'a> {
    step: StageStep<'a>,
    needs_drain: Option<NeedsDrain>,
    hindrance: Option<Hindrance>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum NeedsDrain {
    /// A node that has yet to be drained shows no stage as begun.
    ToBegin,
    /// Each pod of a disruptive package follows a live list of the node's pods.
    ToLaunch,
}

enum Hindrance {
    Wait(Wait),
    BackOff(Duration),
}

impl<'a> Next<'a> {
    pub fn of(facts: &Facts<'a>) -> Self {
        let cordon = if facts.needs_cordon() { CordonStep::On } else { CordonStep::AsItIs };
        let mut next = Self { moves: Vec::new(), put_off: Vec::new(), cordon };
        if facts.is_interrupting() {
            return next;
        }
        let (interrupts, stages): (Vec<_>, Vec<_>) = runnable(&facts.tasks).partition(|task| task.stage.is_interrupt());
        if stages.is_empty() {
            next.moves = Vec::from_iter(interrupt_move(facts, &interrupts));
            return next;
        }

        next.put_off = interrupts.iter().map(|task| task.name).collect();
        for task in allowed_together(facts, stages) {
            // A run of another version is an uninstall that must finish first.
            next.moves.push(match facts.state.record.run(task.name) {
                Some(run) => carry_on(facts, task, run),
                None => begin(facts, task, Begin::Stage),
            });
        }
        next
    }

    pub fn needs_drain(&self) -> bool {
        self.moves.iter().any(|one| one.needs_drain.is_some())
    }

    /// Leaves out what must wait for the drain.
    pub fn without_drain(mut self) -> Self {
        for one in &mut self.moves {
            if one.needs_drain == Some(NeedsDrain::ToBegin) {
                one.step.begin = None;
                one.hindrance = None;
            }
            if one.needs_drain.is_some() {
                one.step.launch = None;
            }
        }
        self
    }

    pub fn into_step(self) -> Step<'a> {
        let mut step = Step { cordon: self.cordon, put_off: self.put_off, ..Step::hold() };
        for one in self.moves {
            match one.hindrance {
                Some(Hindrance::Wait(wait)) => step.wait = Some(wait),
                Some(Hindrance::BackOff(left)) => step.look_again = Some(step.look_again.unwrap_or(left).min(left)),
                None => {}
            }
            if one.step.begin.is_some() || one.step.launch.is_some() {
                step.stages.push(one.step);
            }
        }
        step
    }
}

/// Uninstalls go first, dependants before what they depend on. Then installs whose dependencies have finished.
fn runnable<'t, 'a>(tasks: &'t [Task<'a>]) -> impl Iterator<Item = &'t Task<'a>> {
    tasks.iter().filter(|task| {
        if task.stage.is_uninstall() {
            !tasks.iter().any(|other| other.is_leaving() && other.needs(task))
        } else if task.is_leaving() {
            // The stage that it is in must end before its uninstall can begin.
            true
        } else {
            !tasks.iter().any(|other| other.is_leaving() || task.needs(other))
        }
    })
}

/// With `serial`, only the stage that is under way, or else the first.
fn allowed_together<'t, 'a>(facts: &Facts<'a>, stages: Vec<&'t Task<'a>>) -> Vec<&'t Task<'a>> {
    if !facts.spec.serial {
        return stages;
    }
    let under_way = stages.iter().find(|task| facts.state.record.run(task.name).is_some());
    Vec::from_iter(under_way.or(stages.first()).copied())
}

/// One interrupt serves all the packages that wait for one. The first of the strongest kind carries it.
fn interrupt_move<'a>(facts: &Facts<'a>, waiting: &[&Task<'a>]) -> Option<Move<'a>> {
    let stage = waiting.iter().map(|task| task.stage).min()?;
    let waiting: Vec<_> = waiting.iter().copied().filter(|task| task.stage == stage).collect();
    let noop = Interrupt::NOOP;
    let merged = Interrupt::merge(waiting.iter().map(|task| task.interrupt.as_ref().unwrap_or(&noop)))?;

    let strongest: Vec<_> =
        waiting.iter().copied().filter(|task| task.interrupt.as_ref().unwrap_or(&noop).kind == merged.kind).collect();
    // The package whose reboot caused this reapply has the resource ID that the agent will skip.
    let caused_reapply = |task: &&&Task<'_>| {
        let id = facts.state.record.packages.get(task.name).and_then(|record| record.interrupt.as_ref());
        id.is_some_and(|id| id.reapplying)
    };
    let carrier = *strongest.iter().find(caused_reapply).or(strongest.first())?;
    let others: Vec<_> = waiting.into_iter().filter(|task| task.name != carrier.name).cloned().collect();

    let wanted = Carried { interrupt: merged, others: others.iter().map(|task| task.name.into()).collect() };
    let still_serves = |run: &&Run| run.carries.as_ref() == Some(&wanted) || run.spent.is_some();
    Some(match facts.state.record.run(carrier.name).filter(still_serves) {
        Some(run) => carry_on(facts, carrier, run),
        None => begin(facts, carrier, Begin::Interrupt { merged: wanted.interrupt, others }),
    })
}

fn begin<'a>(facts: &Facts<'a>, task: &Task<'a>, begin: Begin<'a>) -> Move<'a> {
    if let Some(wait) = awaited_config_map(task) {
        return Move::hindered(task, Hindrance::Wait(wait));
    }
    let mut next = launch(facts, task, task.stage, None);
    next.step.begin = Some(begin);
    let was_drained = matches!(&facts.admission, Admission::Admitted(admitted) if admitted.was_drained);
    if task.is_disruptive() && !was_drained {
        next.needs_drain = Some(NeedsDrain::ToBegin);
    }
    next
}

/// Gives a run the pod of its present attempt, unless it has one or is not to have one.
fn carry_on<'a>(facts: &Facts<'a>, task: &Task<'a>, run: &Run) -> Move<'a> {
    let pod = facts.pod_of(task.name, run);
    let has_pod = pod.is_some_and(|pod| pod.bound || pod.terminating);
    if has_pod || run.spent.is_some() || run.version != task.package.version {
        return Move::none(task);
    }
    if let Some(due) = run.not_before.filter(|due| *due > facts.now) {
        return Move::hindered(task, Hindrance::BackOff(due.duration_since(facts.now).unsigned_abs()));
    }
    launch(facts, task, run.stage, pod)
}

/// `unbound` is the run's own pod, if it has been created.
fn launch<'a>(facts: &Facts<'a>, task: &Task<'a>, stage: Stage, unbound: Option<&'a StagePod>) -> Move<'a> {
    let in_the_way = pods_in_the_way(facts, task, stage, unbound);
    let live: Vec<_> = in_the_way.iter().filter(|pod| pod.is_live()).map(|pod| pod.name.clone()).collect();
    if !live.is_empty() {
        return Move::hindered(task, Hindrance::Wait(WaitReason::OtherPods.with(Particulars::Pods(live))));
    }
    let crosses_launch = facts.other_launches.iter().any(|other| stage.is_interrupt() || other.is_interrupt());
    if crosses_launch || !in_the_way.is_empty() {
        return Move::none(task);
    }
    if let Some(wait) = awaited_config_map(task) {
        return Move::hindered(task, Hindrance::Wait(wait));
    }

    let mut next = Move::none(task);
    next.step.launch = Some(unbound.map_or(Launch::Create, |pod| Launch::Bind { uid: &pod.uid }));
    next.needs_drain = task.is_disruptive().then_some(NeedsDrain::ToLaunch);
    next
}

fn pods_in_the_way<'a>(facts: &Facts<'a>, task: &Task<'_>, stage: Stage, own: Option<&StagePod>) -> Vec<&'a StagePod> {
    // An interrupt runs alone, over all rollouts.
    let clashes = |pod: &StagePod| pod.is_live() && (stage.is_interrupt() || pod.is_interrupt());
    let runs_alone = |pod: &StagePod| pod.is_live() && (pod.is_job || facts.spec.serial);
    // The last stage's pod need not be gone once its result is recorded. One of this stage has this pod's name.
    let is_of_past_stage = |pod: &StagePod| {
        pod.progress == Progress::Succeeded && !pod.is_job && pod.purpose.as_ref().is_some_and(|one| one.stage != stage)
    };
    let lingers = |pod: &StagePod| pod.is_for(task.name) && !is_of_past_stage(pod);
    let may_have_its_name = |pod: &StagePod| stage.is_interrupt() && pod.is_interrupt();

    let others_of_rollout = facts.pods.iter().filter(|pod| own.is_none_or(|own| own.uid != pod.uid));
    let ours =
        others_of_rollout.filter(|pod| clashes(pod) || runs_alone(pod) || lingers(pod) || may_have_its_name(pod));
    ours.chain(facts.other_pods.iter().filter(|pod| clashes(pod))).copied().collect()
}

fn awaited_config_map(task: &Task<'_>) -> Option<Wait> {
    task.awaited_config_map.map(|name| WaitReason::ConfigMap { name: name.into() }.into())
}

impl<'a> Move<'a> {
    fn none(task: &Task<'a>) -> Self {
        Self { step: StageStep { task: task.clone(), begin: None, launch: None }, needs_drain: None, hindrance: None }
    }

    fn hindered(task: &Task<'a>, hindrance: Hindrance) -> Self {
        Self { hindrance: Some(hindrance), ..Self::none(task) }
    }
}
