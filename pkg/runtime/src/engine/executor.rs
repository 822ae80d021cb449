//! Runs one job's steps, and teaches the caches what each did.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use k8s_openapi::jiff::Timestamp;
use tracing::{Instrument, Span, field::Empty, info, info_span};

use super::{
    ring_cache::RingCache,
    shard::{Doubt, InputObject, OwnedShard},
};
use crate::{
    client::transport::Transport,
    metrics::recorder::WriteOutcome,
    object::{entry::Entry, id::ObjectId, kind::InputIndex},
    request::{
        call::{Call, Label},
        event::Event,
        failure::Failure,
        query::{Answer, Query},
        reply::{Envelope, Page},
        write::{Seen, Verb, Write},
    },
    world::{
        effect::{EffectRequest, Performed},
        plan::Step,
    },
};

/// How a job's steps went.
#[derive(Default)]
pub(super) struct Report {
    pub answers: Vec<Answer>,
    pub results: Vec<Performed>,
    /// The Events that are to be sent once, and now have been.
    pub told: Vec<Event>,
    /// Failures of optional writes.
    pub tolerated: Vec<Failure>,
    /// The failure that ended the steps early.
    pub stopped: Option<Failure>,
    pub writes: u64,
    /// It did more than ask.
    pub acted: bool,
}

/// Where a job's earlier writes left their objects, so that the next can be conditional on that.
#[derive(Default)]
struct Trail(Vec<Written>);

struct Written {
    plural: String,
    id: ObjectId,
    seen: Seen,
}

impl Trail {
    fn record(&mut self, write: &Write, seen: Seen) {
        self.0.push(Written { plural: write.resource().plural.clone(), id: write.id.clone(), seen });
    }

    /// The version of its object that a write must find.
    fn precondition(&self, write: &Write) -> Option<Seen> {
        let earlier =
            self.0.iter().rfind(|written| written.plural == write.resource().plural && written.id == write.id);
        earlier.map(|written| &written.seen).or(write.seen.as_ref()).cloned()
    }
}

pub(super) struct Executor<'a> {
    pub cache: &'a RingCache,
    pub shard: &'a Arc<OwnedShard>,
    pub transport: &'a dyn Transport,
}

impl Executor<'_> {
    /// `now` is the time that Events get.
    pub async fn run(&self, steps: Vec<Step>, now: Timestamp) -> Report {
        let mut report = Report::default();
        report.stopped = self.run_until_failure(steps, now, &mut report).await.err();
        report
    }

    async fn run_until_failure(&self, steps: Vec<Step>, now: Timestamp, report: &mut Report) -> Result<(), Failure> {
        let mut trail = Trail::default();
        for step in steps {
            report.acted |= !matches!(step, Step::Ask(_));
            let (write, told_once) = match step {
                Step::Ask(query) => {
                    report.answers.push(self.ask(query).await?);
                    continue;
                }
                Step::Perform { effect, request } => {
                    report.results.push(self.perform(effect, request).await?);
                    continue;
                }
                Step::Write(write) => (write, None),
                Step::Tell(event) => (event.write(&self.cache.world.name, now), None),
                Step::TellOnce(event) => (event.write(&self.cache.world.name, now), Some(event)),
            };

            report.writes += 1;
            match self.write(&write, &mut trail).instrument(write_span(&write)).await {
                Ok(()) => {
                    if let Some(event) = told_once {
                        report.told.push(event);
                    }
                }
                Err(failure) if write.optional && !failure.fenced => report.tolerated.push(tolerate(write, failure)),
                Err(failure) => return Err(Failure { write: Some(write.into()), ..failure }),
            }
        }
        Ok(())
    }

    async fn ask(&self, query: Query) -> Result<Answer, Failure> {
        let reply = self.transport.send(&Call::List(query.clone())).await?;
        let page = serde_json::from_str(&reply).map_err(Failure::other)?;
        let rest = query.rest_of_count(&page);
        let mut answer = Answer::new(query, &page, self.transport.now());
        if let Some(rest) = rest {
            answer.remaining = self.count(rest).await?;
            answer.at = self.transport.now();
        }
        Ok(answer)
    }

    /// All pages of one list show the same moment.
    async fn count(&self, mut query: Query) -> Result<usize, Failure> {
        let mut count = 0;
        loop {
            let reply = self.transport.send(&Call::List(query.clone())).await?;
            let page: Page<'_> = serde_json::from_str(&reply).map_err(Failure::other)?;
            count += page.items.len();
            match query.rest_of_count(&page) {
                Some(rest) => query = rest,
                None => return Ok(count),
            }
        }
    }

    async fn perform(&self, effect: usize, request: EffectRequest) -> Result<Performed, Failure> {
        self.transport.check_permit()?;
        let work = async {
            let performer = self.cache.world.effects.get(effect)?;
            Some(performer(request)?.await)
        };
        match AssertUnwindSafe(work).catch_unwind().instrument(info_span!("effect")).await {
            Ok(Some(result)) => Ok(Performed { effect, result }),
            Ok(None) => Err(Failure::other("the effect is another world's")),
            Err(_) => Err(Failure::other("an effect panicked")),
        }
    }

    async fn write(&self, write: &Write, trail: &mut Trail) -> Result<(), Failure> {
        let seen = trail.precondition(write);
        let label = self.label_to_carry(write);
        let carries_label = label.is_some();
        let result = self.transport.send(&Call::write(write, seen.as_ref(), label)?).await;
        self.cache.metrics.wrote(outcome(&result));
        let reply = match result {
            Ok(reply) => reply,
            Err(failure) => return self.write_failed(write, failure),
        };

        // A binding's reply does not show the pod.
        if write.verb == Verb::Post {
            let replaced = seen.and_then(|seen| seen.version).filter(|_| write.binds_new_pod());
            self.doubt(write, replaced.map_or(Doubt::Read, |version| Doubt::Replaced { version }));
            return Ok(());
        }
        if write.verb == Verb::Delete && !is_lingering(&reply) {
            self.doubt(write, seen.map_or(Doubt::Read, |seen| Doubt::Deleted { uid: seen.uid }));
            return Ok(());
        }

        let meta = serde_json::from_str::<Envelope<'_>>(&reply).map_err(Failure::other)?.metadata;
        trail.record(write, Seen { uid: meta.uid.to_string(), version: Some(meta.version()) });
        let Some(input) = write.kind.input else { return Ok(()) };
        let entry = self.learn_from_reply(input, &reply)?;
        if carries_label && !entry.is_filed() && write.is_only_label() {
            return Err(Failure::other("the shard label does not stick; an admission webhook may be removing it"));
        }
        Ok(())
    }

    fn write_failed(&self, write: &Write, failure: Failure) -> Result<(), Failure> {
        Span::current().record("code", failure.code.map(i64::from));
        Span::current().record("otel.status_code", (!failure.is_race()).then_some("error"));
        // A race proves the cache stale.
        if failure.is_race() || failure.may_have_landed() {
            self.doubt(write, Doubt::Read);
        }
        let was_already_gone = write.verb == Verb::Delete && failure.is_not_found();
        if was_already_gone { Ok(()) } else { Err(failure) }
    }

    fn doubt(&self, write: &Write, doubt: Doubt) {
        // A create that leaves the name to the API server names nothing that could be read.
        if let Some(input) = write.kind.input
            && !write.id.name().is_empty()
        {
            self.shard.doubt(input, write.id.clone(), doubt);
        }
    }

    fn learn_from_reply(&self, input: InputIndex, reply: &str) -> Result<Arc<Entry>, Failure> {
        let entry = Arc::new(self.cache.decode(input, Some(self.shard.id), reply)?);
        self.learn_present(input, &entry, entry.version);
        // Only the API server can say whether the result is still among the input's objects.
        let query = &self.cache.source(input).query;
        if query.has_selectors() || query.excludes_namespace_of(&entry.id) {
            self.shard.doubt(input, entry.id.clone(), Doubt::Read);
        }
        Ok(entry)
    }

    fn learn_present(&self, input: InputIndex, entry: &Arc<Entry>, as_of: u64) {
        self.shard.forget_misfiled(input, &entry.id);
        self.cache.put(&self.cache.destination(input, self.shard), entry, as_of);
    }

    fn learn_absent(&self, input: InputIndex, id: &ObjectId, as_of: u64) {
        self.shard.forget_misfiled(input, id);
        self.cache.remove(&self.cache.destination(input, self.shard), id, as_of);
    }

    /// The shard label rides on creates and patches, which saves it a write of its own.
    fn label_to_carry(&self, write: &Write) -> Option<Label<'_>> {
        let input = write.kind.input.filter(|input| self.cache.source(*input).is_labelled())?;
        let home = match write.verb {
            // An apply that left the label out would remove it.
            Verb::Apply if write.seen.is_some() => self.shard.stores[input].get(&write.id)?.shard()?,
            Verb::Create | Verb::Apply => {
                let json = serde_json::to_string(&write.body).ok()?;
                let projected = self.cache.world.inputs[input].project_json(&write.id, &json).ok().flatten()?;
                self.cache.ring.shard_of(&projected.key)
            }
            Verb::Merge | Verb::Strategic => {
                let mislabelled = self.shard.stores[input].get(&write.id).filter(|entry| !entry.is_filed())?;
                mislabelled.shard()?
            }
            Verb::Set | Verb::Delete | Verb::Post => return None,
        };
        Some(Label { key: &self.cache.label.key, value: self.cache.label.value(home) })
    }

    /// Reads one object live. A list says at which version an object was absent; a 404 does not.
    pub async fn read_live(&self, object: &InputObject) -> Result<(), Failure> {
        let InputObject { input, ref id } = *object;
        let source = self.cache.source(input);
        if source.query.excludes_namespace_of(id) {
            if let Some(entry) = self.shard.stores[input].get(id) {
                self.learn_absent(input, id, entry.version);
            }
            return Ok(());
        }

        let reply = match self.transport.send(&Call::List(source.query.clone().object(id))).await {
            Err(failure) if failure.is_not_found() && source.optional => return Ok(()),
            reply => reply?,
        };
        let page: Page<'_> = serde_json::from_str(&reply).map_err(Failure::other)?;
        match page.items.first() {
            Some(item) => {
                let entry = self.cache.decode(input, Some(self.shard.id), item.get())?;
                self.learn_present(input, &entry.into(), page.metadata.version());
            }
            None => self.learn_absent(input, id, page.metadata.version()),
        }
        Ok(())
    }
}

fn write_span(write: &Write) -> Span {
    info_span!(
        "write",
        verb = write.verb.name(),
        resource = write.resource().plural,
        subresource = write.subresource,
        object = %write.id,
        code = Empty,
        otel.status_code = Empty,
    )
}

fn outcome(result: &Result<String, Failure>) -> WriteOutcome {
    match result {
        Ok(_) => WriteOutcome::Done,
        Err(failure) if failure.fenced => WriteOutcome::Fenced,
        Err(failure) if failure.is_race() => WriteOutcome::Conflict,
        Err(_) => WriteOutcome::Failed,
    }
}

fn tolerate(write: Write, failure: Failure) -> Failure {
    let step = write.to_string();
    let failure = Failure { write: Some(write.into()), ..failure };
    if !failure.is_race() {
        info!(step, reason = failure.redacted(), "an optional write failed");
    }
    failure
}

/// Whether a delete's reply shows an object that is still there, for a grace period or a finalizer.
fn is_lingering(reply: &str) -> bool {
    serde_json::from_str::<Envelope<'_>>(reply)
        .is_ok_and(|reply| reply.metadata.is_deleting() && !reply.metadata.is_expiring())
}
