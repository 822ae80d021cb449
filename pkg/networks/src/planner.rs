//! Decides, for each pod of the node, what to attach and detach, and records what came of it.

use std::{collections::BTreeMap, time::Duration};

use serde_json::json;
use shoal_runtime::{Effect, Event, Item, NodeName, Steps, View, World};

use crate::{
    attachment::{self, Attachment, STATUS},
    change::{self, Change},
    inputs::{Inputs, Pod},
    job::{Job, Outcome, Task},
    notes::{Backoff, Notes},
    request::{self, REQUESTS},
};

pub(crate) fn world<F>(node: &NodeName, perform: impl Fn(Job) -> F + Send + Sync + 'static) -> World
where
    F: Future<Output = Outcome> + Send + 'static,
{
    let mut world = World::new("networks").resync(Duration::MAX);
    let inputs = Inputs::declare(&mut world, node);
    let jobs = world.effect(perform);

    let mut notes_by_uid = BTreeMap::<String, Notes>::new();
    world.plan(move |view, plan| {
        // The notes of pods that have gone stay behind in this.
        let mut earlier_notes = std::mem::take(&mut notes_by_uid);

        for pod in view.iter(&inputs.pods).filter(|pod| !pod.deleting) {
            let mut notes = earlier_notes.remove(pod.uid()).unwrap_or_default();
            if view.covers(pod.key()) {
                let steps = plan.subject(pod.key());
                let planner = PodPlanner { view, inputs: &inputs, jobs, pod };
                if let Err(obstacle) = planner.plan(&mut notes, steps) {
                    steps.tell_once(Event::warning(pod, obstacle.reason, obstacle.message));
                }
            }
            notes_by_uid.insert(pod.uid().into(), notes);
        }
    });
    world
}

/// What keeps a pod's networks from being changed. Any change to its cause brings another pass.
struct Obstacle {
    reason: &'static str,
    message: String,
}

impl Obstacle {
    fn rejected(message: impl Into<String>) -> Self {
        Self { reason: "InterfaceAddRejected", message: message.into() }
    }
}

struct PodPlanner<'a> {
    view: &'a View<'a>,
    inputs: &'a Inputs,
    jobs: Effect<Job, Outcome>,
    pod: Item<'a, Pod>,
}

impl PodPlanner<'_> {
    fn plan(&self, notes: &mut Notes, steps: &mut Steps) -> Result<(), Obstacle> {
        let pod = self.pod;
        if pod.host_network {
            return match pod.requests {
                Some(_) => Err(Obstacle::rejected("the pod uses the host's network")),
                None => Ok(()),
            };
        }

        let recorded = attachment::parse(pod.status.as_deref())
            .map_err(|error| Obstacle::rejected(format!("cannot read {STATUS}: {error}")))?;
        let mut actual = notes.unrecorded.take().unwrap_or_else(|| recorded.clone());
        if let Some(outcome) = self.view.result(pod.key(), self.jobs) {
            actual.retain(|attachment| !outcome.removed.contains(attachment));
            actual.extend_from_slice(&outcome.added);
            notes.backoff = self.report(outcome, notes.backoff.take(), steps);
        }
        notes.remember_configs(&actual, |network| self.inputs.config(self.view, network));

        // Nothing more is changed until the annotation has what was.
        if actual != recorded {
            steps.push(pod.patch(json!({"metadata": {"annotations": {STATUS: json!(actual).to_string()}}})));
            notes.unrecorded = Some(actual);
            return Ok(());
        }
        self.start_job(&actual, notes, steps)
    }

    /// Tells what a job did. Returns the pause before the next, if it failed.
    fn report(&self, outcome: &Outcome, backoff: Option<Backoff>, steps: &mut Steps) -> Option<Backoff> {
        for Attachment { interface, network, .. } in &outcome.added {
            steps.tell(Event::normal(self.pod, "AddedInterface", format!("added interface {interface} of {network}")));
        }
        for Attachment { interface, network, .. } in &outcome.removed {
            let message = format!("removed interface {interface} of {network}");
            steps.tell(Event::normal(self.pod, "RemovedInterface", message));
        }

        let failure = outcome.failure.as_ref()?;
        let backoff = Backoff::after(backoff, self.pod.requests.clone(), self.view.now());
        if backoff.is_news() {
            steps.tell(Event::warning(self.pod, failure_reason(&failure.change), &failure.message));
        }
        Some(backoff)
    }

    fn start_job(&self, actual: &[Attachment], notes: &mut Notes, steps: &mut Steps) -> Result<(), Obstacle> {
        let pod = self.pod;
        let changes = request::parse(pod.requests.as_deref(), pod.id().namespace())
            .and_then(|wanted| change::changes(&wanted, actual))
            .map_err(|why| Obstacle::rejected(format!("cannot use {REQUESTS}: {why}")))?;

        // An edit is tried at once.
        let is_edited = notes.backoff.as_ref().is_some_and(|backoff| backoff.requests != pod.requests);
        if is_edited || changes.is_empty() {
            notes.backoff = None;
        }
        if let Some(pause) = notes.backoff.as_ref().and_then(|backoff| backoff.remaining(self.view.now())) {
            steps.again_in(pause);
            return Ok(());
        }

        let tasks = self.tasks(changes, notes, steps)?;
        if !tasks.is_empty() {
            steps.perform(self.jobs, Job { pod: pod.id().clone(), uid: pod.uid().into(), tasks });
        }
        Ok(())
    }

    /// Gives each change its network's configuration.
    fn tasks(&self, changes: Vec<Change>, notes: &Notes, steps: &mut Steps) -> Result<Vec<Task>, Obstacle> {
        let mut tasks = Vec::new();
        for change in changes {
            let network = change.network();
            let config = match change {
                Change::Add(_) => self.inputs.config(self.view, network),
                Change::Remove(_) => notes.configs.get(network).cloned(),
            };
            if let Some(config) = config {
                tasks.push(Task { change, config });
                continue;
            }

            let reason = failure_reason(&change);
            let message = format!("there is no NetworkAttachmentDefinition {network} with JSON in spec.config");
            match change {
                // Later additions may build on it.
                Change::Add(_) => return Err(Obstacle { reason, message }),
                Change::Remove(_) => steps.tell_once(Event::warning(self.pod, reason, message)),
            };
        }
        Ok(tasks)
    }
}

fn failure_reason(change: &Change) -> &'static str {
    match change {
        Change::Add(_) => "FailedAddingInterface",
        Change::Remove(_) => "FailedRemovingInterface",
    }
}

#[cfg(test)]
mod tests;
