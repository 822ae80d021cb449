//! Plays rollouts to their end in memory, with a kubelet on which every stage succeeds.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ApiResource;
use serde_json::{Value, json};
use shoal_runtime::{Fate, ObjectId, Outcome, ShardCount, Sim, Write};

use super::{name_of, text};
use crate::{
    api::own::ledger::Ledger,
    observe::{
        node::ObservedNode,
        stage_pod::{Purpose, StagePod},
    },
    settings::Settings,
    shard::pass::world,
    syntax::{duration::parse_duration, selector::Selector},
};

/// Longer than any report or status is put off.
const LULL: Duration = Duration::from_secs(7);
/// Longer than any stage waits for its next attempt.
const LONGEST_BACKOFF: Duration = Duration::from_secs(330);

/// What happened in one rollout.
#[derive(Default)]
pub(super) struct Log {
    /// By compartment and batch number, in the order in which they began.
    pub batches: Vec<((String, u32), Vec<String>)>,
    /// By node.
    pub stages: BTreeMap<String, Vec<String>>,
    /// The node and resource ID of each.
    pub reboots: BTreeSet<(String, String)>,
    pub evicted: BTreeSet<ObjectId>,
    last_ticket: u64,
}

pub(super) struct Rehearsal {
    pub sim: Sim,
    /// By rollout.
    pub logs: BTreeMap<String, Log>,
    running: Vec<ObjectId>,
    /// Longer than any timer that could set a node going again.
    patience: Duration,
    /// The node of each workload.
    homes: BTreeMap<ObjectId, String>,
    /// The rollout that admitted each node last.
    admitted: BTreeMap<String, String>,
}

pub(super) fn id_of(object: &Value) -> ObjectId {
    ObjectId::namespaced(text(&object["metadata"]["namespace"]), name_of(object))
}

/// The pods that no eviction may take even when all are healthy, each with its PodDisruptionBudget.
fn protected(objects: &[Value]) -> BTreeMap<ObjectId, String> {
    let has_no_slack = |status: &Value| {
        status["disruptionsAllowed"] == 0
            && status["desiredHealthy"].as_i64()
                >= status["expectedPods"].as_i64().max(status["currentHealthy"].as_i64())
    };
    let spent = objects.iter().filter(|one| one["kind"] == "PodDisruptionBudget" && has_no_slack(&one["status"]));
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    for budget in spent {
        let selector = serde_json::from_value::<Selector>(budget["spec"]["selector"].clone());
        by_namespace
            .entry(text(&budget["metadata"]["namespace"]))
            .or_default()
            .extend(selector.map(|one| (budget, one)));
    }
    let running = objects.iter().filter(|one| one["kind"] == "Pod" && one["status"]["phase"] == "Running");
    let covered = running.filter_map(|pod| {
        let budgets = by_namespace.get(text(&pod["metadata"]["namespace"]))?;
        let labels = serde_json::from_value(pod["metadata"]["labels"].clone()).unwrap_or_default();
        let counts = |budget: &Value| {
            pod["status"]["conditions"][0]["status"] == "True"
                || budget["spec"]["unhealthyPodEvictionPolicy"] != "AlwaysAllow"
        };
        let covering = budgets.iter().find(|(budget, selector)| selector.matches(&labels) && counts(budget));
        covering.map(|(budget, _)| (id_of(pod), name_of(budget).to_owned()))
    });
    covered.collect()
}

impl Rehearsal {
    pub fn new(settings: &Settings, objects: Vec<Value>) -> Self {
        // The result does not depend on the shard count, only the time that it takes.
        let nodes = objects.iter().filter(|one| one["kind"] == "Node").count();
        let shards = ShardCount::try_from((nodes / 100).clamp(1, 16) as u16).unwrap_or(ShardCount::ONE);
        // However much time is skipped, a stage that is out of attempts stays so.
        let settings = Settings { failed_ttl: Duration::from_secs(u32::MAX.into()), ..settings.clone() };
        let (mut sim, protected) = (Sim::sharded(world(settings), shards), protected(&objects));
        let timeouts =
            objects.iter().filter_map(|one| parse_duration(one["spec"]["drainConfig"]["timeout"].as_str()?).ok());
        let patience = timeouts.fold(LONGEST_BACKOFF, Duration::max).min(Duration::from_secs(86_400));
        sim.intercept(move |write| match protected.get(write.object()) {
            Some(budget) if write.subresource() == Some("eviction") => {
                Fate::Refuse(429, format!("The disruption budget {budget} allows no eviction now"))
            }
            _ if write.resource().kind == "Event" => Fate::Refuse(403, "of no use here".into()),
            _ => Fate::Land,
        });
        let (logs, running, homes, admitted) = Default::default();
        let mut rehearsal = Self { sim, logs, running, patience, homes, admitted };
        for mut object in objects {
            match text(&object["kind"]) {
                "Rollout" => rehearsal.note_tickets(name_of(&object), &object["spec"]),
                "Pod" if object["spec"]["nodeName"].is_string() => {
                    // The snapshot keeps the init containers of package pods only.
                    if object["spec"]["initContainers"].is_array() {
                        rehearsal.running.push(id_of(&object));
                    } else {
                        rehearsal.homes.insert(id_of(&object), text(&object["spec"]["nodeName"]).into());
                    }
                }
                // The peer's. Its pod is among those that run.
                "Job" if object["status"]["conditions"].is_null() && object["spec"]["suspend"] != true => {
                    object["status"]["conditions"] = json!([{"type": "Complete", "status": "True"}]);
                }
                "Node" => {
                    let node = ObservedNode::of(&object);
                    let open = node.records.into_iter().filter(|(_, record)| record.open_ticket().is_some());
                    rehearsal.admitted.extend(open.map(|(rollout, _)| (name_of(&object).into(), rollout)));
                }
                _ => {}
            }
            rehearsal.sim.put(object);
        }
        rehearsal
    }

    /// Runs until every node is finished or blocked.
    pub fn play(&mut self) {
        loop {
            let outcome = self.sim.settle();
            self.note(&outcome);
            if self.running.is_empty() && !self.wait(Duration::ZERO) && !self.wait(self.patience) {
                return;
            }
            std::mem::take(&mut self.running).iter().for_each(|pod| _ = self.finish(pod));
        }
    }

    /// Skips some time and sits a lull out. Returns whether anything happened.
    fn wait(&mut self, skipped: Duration) -> bool {
        self.sim.tick(skipped);
        let outcome = self.sim.advance(LULL);
        self.note(&outcome);
        !outcome.writes().is_empty()
    }

    fn note(&mut self, outcome: &Outcome) {
        for write in outcome.writes() {
            match (write.resource().kind.as_str(), write.subresource()) {
                ("Rollout", _) => self.note_tickets(write.object().name(), &write.body()["spec"]),
                ("Pod", Some("binding")) => self.running.push(write.object().clone()),
                ("Pod", _) => self.note_eviction(write),
                _ => {}
            }
        }
    }

    fn note_tickets(&mut self, rollout: &str, spec: &Value) {
        let Ok(ledger) = serde_json::from_value::<Ledger>(spec.clone()) else { return };
        let log = self.logs.entry(rollout.into()).or_default();
        for ticket in ledger.tickets.iter().filter(|ticket| ticket.number > log.last_ticket) {
            let number = ledger.compartments.get(&ticket.compartment).map_or(1, |batch| batch.state.current_batch);
            let key = (ticket.compartment.clone(), number);
            match log
                .batches
                .iter_mut()
                .rfind(|((compartment, _), _)| *compartment == key.0)
                .filter(|(last, _)| *last == key)
            {
                Some((_, nodes)) => nodes.push(ticket.node.clone()),
                None => log.batches.push((key, vec![ticket.node.clone()])),
            }
            self.admitted.insert(ticket.node.clone(), rollout.into());
        }
        log.last_ticket = ledger.last_ticket;
    }

    fn note_eviction(&mut self, write: &Write) {
        if let Some(rollout) = self.homes.get(write.object()).and_then(|node| self.admitted.get(node)) {
            self.logs.entry(rollout.clone()).or_default().evicted.insert(write.object().clone());
        }
    }

    fn finish(&mut self, id: &ObjectId) -> Option<()> {
        let pods = ApiResource::erase::<Pod>(&());
        let pod = self.sim.get(&pods, id)?;
        let (node, containers) =
            (pod["spec"]["nodeName"].as_str()?.to_owned(), pod["spec"]["initContainers"].as_array()?);
        let work = Some(StagePod::of(&pod)).filter(StagePod::is_live)?;
        let Purpose { name, stage, skyhook, .. } = work.purpose?;
        let log = self.logs.entry(skyhook).or_default();

        let payload = work.agent.payload.and_then(|payload| BASE64_STANDARD.decode(payload).ok());
        let interrupt: Value = payload.and_then(|payload| serde_json::from_slice(&payload).ok()).unwrap_or_default();
        // The agent acts once for a resource ID.
        let once = (node.clone(), work.agent.env.get("SKYHOOK_RESOURCE_ID").cloned().unwrap_or_default());
        let what = match text(&interrupt["type"]) {
            "node_restart" if log.reboots.insert(once) => {
                let status = json!({"nodeInfo": {"bootID": format!("rehearsal-{}", log.reboots.len())}});
                self.sim.patch(&ApiResource::erase::<Node>(&()), &ObjectId::cluster(&node), &json!({"status": status}));
                " (reboot)".into()
            }
            "service_restart" => {
                let services: Vec<_> = interrupt["services"].as_array()?.iter().map(text).collect();
                format!(" (restart {})", services.join(", "))
            }
            "restart_all_services" => " (restart all services)".into(),
            _ => String::new(),
        };
        log.stages.entry(node).or_default().push(format!("{name}:{stage}{what}"));
        let done = containers.iter().map(|one| json!({"name": one["name"], "state": {"terminated": {"exitCode": 0}}}));
        self.sim.patch(
            &pods,
            id,
            &json!({"status": {"phase": "Running", "initContainerStatuses": done.collect::<Value>()}}),
        );
        Some(())
    }
}
