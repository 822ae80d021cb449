//! Plans the correction of shard labels.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use tokio::time::Instant;

use super::{
    job::{Job, JobId},
    ring_cache::RingCache,
    shard::{InputObject, Mislabelled, OwnedShard},
};
use crate::{
    object::kind::Kind,
    request::write::{Verb, Write},
    world::plan::{Plan, Step, Steps},
};

/// How long a label is left to a write of the world's, which will probably carry it.
const LEFT_TO_THE_PLAN: Duration = Duration::from_millis(800);

/// A job for each object whose label is wrong, unless `plan` is about to write to it.
pub(super) fn relabel(cache: &RingCache, shard: &OwnedShard, plan: &Plan, most: usize) -> Vec<Job> {
    let mut jobs = Vec::new();
    for Mislabelled { input, entry } in shard.mislabelled(most) {
        let Some(home) = entry.shard() else { continue };
        let object = InputObject { input, id: entry.id.clone() };
        if writes_to(plan, &object) {
            shard.coalescer.lock().chores_at(Instant::now() + LEFT_TO_THE_PLAN);
            continue;
        }

        let kind = Arc::new(Kind { resource: cache.source(input).query.resource.clone(), input: Some(input) });
        let patch = json!({"metadata": {"labels": {&cache.label.key: cache.label.value(home)}}});
        let mut steps = Steps::default();
        steps.push(Write::on(&kind, &entry, Verb::Merge, patch));
        jobs.push(Job { id: JobId::Chore(object), steps });
    }
    jobs
}

fn writes_to(plan: &Plan, object: &InputObject) -> bool {
    let mut steps = plan.subjects.iter().flat_map(|subject| &subject.steps.sequence);
    steps.any(
        |step| matches!(step, Step::Write(write) if write.kind.input == Some(object.input) && write.id == object.id),
    )
}
