//! Runs one subject's steps, and teaches the caches what each did.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use k8s_openapi::jiff::Timestamp;
use tracing::{Instrument, Span, field::Empty, info_span};

use crate::{
    Answer, Event, Failure, ObjectId, Verb, Write,
    cache::decode::{Envelope, Page},
    effect::{Reply, Request},
    input::Placement,
    metrics::Outcome,
    plan::Step,
    replica::RingCache,
    shard::{Doubt, Shard},
    transport::{Call, Transport},
    write::Seen,
};

pub(crate) struct Executor<'a> {
    pub replica: &'a RingCache,
    pub shard: &'a Shard,
    pub transport: &'a dyn Transport,
}

#[derive(Default)]
pub(crate) struct Report {
    pub answers: Vec<Answer>,
    pub results: Vec<(usize, Reply)>,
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

/// Where these steps last left an object.
type Written = Vec<(String, ObjectId, Seen)>;

impl Executor<'_> {
    pub async fn run(&self, steps: Vec<Step>, wall: Timestamp) -> Report {
        let (mut report, mut written) = (Report::default(), Written::new());
        for step in steps {
            report.acted |= !matches!(step, Step::Ask(_));
            let result = match step {
                Step::Ask(query) => self.transport.send(&Call::list(&query)).await.and_then(|text| {
                    let page = serde_json::from_str(&text).map_err(Failure::other)?;
                    report.answers.push(Answer::new(query, &page, self.transport.now()));
                    Ok(())
                }),
                Step::Perform(effect, request) => {
                    self.perform(effect, request).await.map(|reply| report.results.push((effect, reply)))
                }
                Step::Write(write) => self.step(write, &mut written, &mut report).await,
                Step::Tell { event, once } => {
                    let failures = report.tolerated.len();
                    let sent = self.step(event.write(&self.replica.world.name, wall), &mut written, &mut report).await;
                    sent.map(|()| report.told.extend((once && report.tolerated.len() == failures).then_some(event)))
                }
            };
            if let Err(failure) = result {
                report.stopped = Some(failure);
                break;
            }
        }
        report
    }

    async fn perform(&self, effect: usize, request: Request) -> Result<Reply, Failure> {
        self.transport.check_permit()?;
        let work = async { Some(self.replica.world.effects.get(effect)?(request)?.await) };
        let done = AssertUnwindSafe(work).catch_unwind().instrument(info_span!("effect")).await;
        done.map_err(|_| Failure::other("an effect panicked"))?
            .ok_or_else(|| Failure::other("the effect is another world's"))
    }

    async fn step(&self, write: Write, written: &mut Written, report: &mut Report) -> Result<(), Failure> {
        report.writes += 1;
        let (verb, resource, subresource, object) =
            (write.verb.name(), &write.resource().plural, write.subresource, &write.id);
        let span = info_span!("write", verb, resource, subresource, %object, code = Empty, otel.status_code = Empty);
        match self.write(&write, written).instrument(span).await {
            Err(failure) if write.optional && !failure.fenced => {
                let (step, failure) = (write.to_string(), Failure { write: Some(write.into()), ..failure });
                if !failure.is_race() {
                    tracing::info!(step, reason = failure.redacted(), "an optional write failed");
                }
                report.tolerated.push(failure);
                Ok(())
            }
            result => result.map_err(|failure| Failure { write: Some(write.into()), ..failure }),
        }
    }

    async fn write(&self, write: &Write, written: &mut Written) -> Result<(), Failure> {
        let same = |(plural, id, _): &&(String, ObjectId, Seen)| *plural == write.resource().plural && *id == write.id;
        let seen = written.iter().rfind(same).map(|(.., seen)| seen).or(write.seen.as_ref()).cloned();
        let label = self.label(write);
        let labelled = label.is_some();
        let result = self.transport.send(&Call::write(write, seen.as_ref(), label)?).await;
        self.replica.metrics.wrote(match &result {
            Ok(_) => Outcome::Done,
            Err(failure) if failure.fenced => Outcome::Fenced,
            Err(failure) if failure.is_race() => Outcome::Conflict,
            Err(_) => Outcome::Failed,
        });
        let doubt = |doubt| {
            if let Some(input) = write.kind.input.filter(|_| !write.id.name().is_empty()) {
                self.shard.doubt(input, write.id.clone(), doubt);
            }
        };
        match result {
            // A binding's reply does not show the pod.
            Ok(_) if write.verb == Verb::Post => doubt(Doubt::Read),
            Ok(text) if write.verb == Verb::Delete && !is_lingering(&text) => {
                doubt(seen.map_or(Doubt::Read, |seen| Doubt::Deleted(seen.uid)));
            }
            Ok(text) => {
                let meta = serde_json::from_str::<Envelope<'_>>(&text).map_err(Failure::other)?.metadata;
                let seen = Seen { uid: meta.uid.to_string(), version: meta.version() };
                if let Some(input) = write.kind.input {
                    let entry = self.replica.decode(input, Some(self.shard.id), &text)?;
                    let (id, source) = (entry.id.clone(), self.replica.source(input));
                    let stripped = labelled && !entry.is_filed();
                    self.replica.learned(self.shard, input, &id, Some(entry), seen.version);
                    // Only the API server can say whether the result is still among the input's objects.
                    let elsewhere = source.namespace.as_ref().is_some_and(|namespace| namespace != id.namespace());
                    if elsewhere || !source.labels.is_empty() || !source.fields.is_empty() {
                        self.shard.doubt(input, id, Doubt::Read);
                    }
                    if stripped && write.is_only_label() {
                        return Err(Failure::other(
                            "the shard label does not stick; an admission webhook may be removing it",
                        ));
                    }
                }
                written.push((write.resource().plural.clone(), write.id.clone(), seen));
            }
            Err(failure) => {
                Span::current().record("code", failure.code.map(i64::from));
                Span::current().record("otel.status_code", (!failure.is_race()).then_some("error"));
                // A race proves the cache stale, and without an answer the write may have landed.
                if !failure.fenced && (failure.is_race() || failure.code.is_none_or(|code| code >= 500)) {
                    doubt(Doubt::Read);
                }
                let already_gone = write.verb == Verb::Delete && failure.code == Some(404);
                return if already_gone { Ok(()) } else { Err(failure) };
            }
        }
        Ok(())
    }

    /// The shard label rides on creates and patches, which saves it a write of its own.
    fn label(&self, write: &Write) -> Option<(&str, String)> {
        let input = write.kind.input.filter(|input| self.replica.source(*input).placement == Placement::Labelled)?;
        let shard = match write.verb {
            Verb::Create => {
                let decoded =
                    self.replica.world.inputs[input].decode(&write.id, &serde_json::to_string(&write.body).ok()?);
                self.replica.ring.shard_of(&decoded.ok()??.0)
            }
            Verb::Merge | Verb::Strategic => {
                self.shard.stores[input].get(&write.id).filter(|e| !e.is_filed())?.shard()?
            }
            Verb::Set | Verb::Delete | Verb::Post => return None,
        };
        Some((&self.replica.label.key, self.replica.label.value(shard)))
    }

    /// Reads one object live. A list says at which version an object was absent; a 404 does not.
    pub async fn resolve(&self, input: usize, id: &ObjectId) -> Result<(), Failure> {
        if self.replica.source(input).namespace.as_ref().is_some_and(|namespace| namespace != id.namespace()) {
            let version = self.shard.stores[input].get(id).map_or(0, |entry| entry.version);
            self.replica.learned(self.shard, input, id, None, version);
            return Ok(());
        }
        let text = match self.transport.send(&Call::list(&self.replica.whole_input(input).object(id))).await {
            Err(failure) if failure.code == Some(404) && self.replica.source(input).optional => return Ok(()),
            reply => reply?,
        };
        let page: Page<'_> = serde_json::from_str(&text).map_err(Failure::other)?;
        let entry =
            page.items.first().map(|item| self.replica.decode(input, Some(self.shard.id), item.get())).transpose()?;
        self.replica.learned(self.shard, input, id, entry, page.metadata.version());
        Ok(())
    }
}

/// Whether a delete's reply shows an object that is still there, for a grace period or a finalizer.
fn is_lingering(reply: &str) -> bool {
    serde_json::from_str::<Envelope<'_>>(reply)
        .is_ok_and(|reply| reply.metadata.is_deleting() && !reply.metadata.is_expiring())
}
