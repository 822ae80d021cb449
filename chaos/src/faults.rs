//! Faults of processes and of the network, and how each is undone.

use std::{
    collections::{BTreeMap, BTreeSet},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::future::select_all;
use http::Method;
use shoal_lab::{Lab, api, eventually, process::Signal, proxy::Faults};

use crate::{
    run::{LEASES, ROLLOUT, Run},
    scenario::{Fault, Target, Time, WriteKind},
};

pub enum Undo {
    Nothing,
    /// Start replicas of these identities anew.
    Restart(Vec<String>),
    Thaw(Vec<u32>),
    Network(Vec<u32>),
    /// The holder and epoch of each shard before the outage.
    Outage(BTreeMap<String, serde_json::Value>),
    Twin(u32),
}

impl WriteKind {
    fn matches(self, method: &Method, path: &str, body: &str) -> bool {
        let node = method == Method::PATCH && path.contains("/nodes/");
        match self {
            Self::NodeStart => node && body.contains(r#"\"open\":true"#) && !body.contains("started"),
            Self::NodeProgress => node && body.contains("nodeState_") && body.contains("started"),
            Self::Cordon => node && body.contains(r#""unschedulable":true"#),
            Self::Uncordon => node && body.contains(r#""unschedulable":null"#),
            Self::PodCreate => method == Method::POST && path.ends_with("/pods") && body.contains("interrupt"),
            Self::PodBind => path.ends_with("/binding"),
            Self::PodDelete => method == Method::DELETE && path.contains("/pods/"),
            Self::Eviction => path.ends_with("/eviction"),
            Self::ConfigMap => method != Method::GET && path.contains("/configmaps"),
            Self::Ledger => method == Method::PATCH && path.contains("/rollouts/") && body.contains("traceparent"),
            Self::Report => method == Method::PATCH && path.contains("/shardreports/"),
            Self::Status => method == Method::PATCH && path.ends_with(&format!("/{ROLLOUT}/status")),
            Self::MemberLease => method == Method::PATCH && path.contains("-member-"),
        }
    }
}

impl Run {
    pub async fn inject(&mut self, fault: Fault) -> Result<Undo> {
        match fault {
            Fault::Kill(target) => self.end(target, Signal::SIGKILL, self.scenario.expect.after_kill).await,
            Fault::Terminate(target) => self.end(target, Signal::SIGTERM, self.scenario.expect.after_terminate).await,
            Fault::Freeze(target) => {
                let mut frozen = Vec::new();
                for index in self.pick(target, false).await {
                    self.replicas[index].process.signal(Signal::SIGSTOP)?;
                    frozen.push(self.replicas[index].process.id());
                }
                self.frozen.extend(&frozen);
                Ok(Undo::Thaw(frozen))
            }
            Fault::RollingRestart => {
                for index in self.pick(Target::All, true).await {
                    self.replicas[index].stop().await?;
                    self.replicas[index] = self.lab.replica(&self.replicas[index].identity).await?;
                }
                Ok(Undo::Nothing)
            }
            Fault::Scale(count) => {
                for mut surplus in self.replicas.split_off(self.replicas.len().min(count.get().into())) {
                    surplus.stop().await?;
                }
                for index in self.replicas.len()..count.get().into() {
                    self.replicas.push(self.lab.replica(&format!("shoal-{index}")).await?);
                }
                Lab::balanced(&self.replicas).await.map(|_| Undo::Nothing)
            }
            Fault::Twin => {
                let twin = self.lab.replica(&self.replicas[0].identity).await?;
                let undo = Undo::Twin(twin.process.id());
                self.replicas.push(twin);
                Ok(undo)
            }
            Fault::SkewClock(target) => self.skew(target).await,
            Fault::CutOff(target) => Ok(self.disturb(target, |faults| faults.cut_off = true).await),
            Fault::Deafen(target) => Ok(self.disturb(target, |faults| faults.deaf = true).await),
            Fault::Slow(target) => Ok(self.disturb(target, |faults| faults.latency = Duration::from_millis(300)).await),
            Fault::Errors(target) => Ok(self.disturb(target, |faults| faults.errors = 0.25).await),
            Fault::LoseReplies(target) => Ok(self.disturb(target, |faults| faults.lost_replies = 0.3).await),
            Fault::LagWatches(target) => {
                Ok(self.disturb(target, |faults| faults.watch_lag = Duration::from_secs(3)).await)
            }
            Fault::SilenceWatches(target) | Fault::ExpireWatches(target) => {
                for proxy in self.pick(target, false).await.into_iter().map(|index| self.replicas[index].proxy()) {
                    if matches!(fault, Fault::SilenceWatches(_)) {
                        proxy.silence_watches()
                    } else {
                        proxy.expire_watches()
                    }
                }
                Ok(Undo::Nothing)
            }
            Fault::HoldWrite(kind) => self.hold(kind).await,
            Fault::Outage => {
                let before = self.settled_owners().await?;
                self.lab.server().stop();
                self.lab.cluster.compact().await?;
                Ok(Undo::Outage(before))
            }
            Fault::Delete(thing) => self.meddle(thing, true).await.map(|()| Undo::Nothing),
            Fault::Edit(thing) => self.meddle(thing, false).await.map(|()| Undo::Nothing),
            Fault::DeleteNode | Fault::RecreateNode | Fault::AddNode => {
                self.change_fleet(fault != Fault::AddNode, fault != Fault::DeleteNode).await.map(|()| Undo::Nothing)
            }
            Fault::CorruptNode => self.corrupt_node().await.map(|()| Undo::Nothing),
            Fault::EditSpec => self.next_version().await.map(|()| Undo::Nothing),
            Fault::Reshard(count) => {
                let output = self.lab.cli(&["reshard", &count.to_string(), "--no-wait", "-n", "skyhook"]).await?;
                ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
                Ok(Undo::Nothing)
            }
        }
    }

    pub async fn revert(&mut self, undo: Undo) -> Result<()> {
        match undo {
            Undo::Nothing => {}
            Undo::Restart(identities) => {
                for replica in
                    self.replicas.iter_mut().filter(|one| identities.contains(&one.identity) && one.address.is_empty())
                {
                    *replica = self.lab.replica(&replica.identity).await?;
                }
            }
            Undo::Thaw(ids) => {
                self.frozen.retain(|id| !ids.contains(id));
                let mut thawed = self.replicas.iter_mut().filter(|one| ids.contains(&one.process.id()));
                thawed.try_for_each(|replica| replica.process.signal(Signal::SIGCONT))?;
            }
            Undo::Network(ids) => {
                let healed = self.replicas.iter().filter(|one| ids.contains(&one.process.id()));
                healed.for_each(|replica| replica.proxy().set(|faults| *faults = Faults::default()));
            }
            Undo::Outage(before) => {
                self.lab.cluster.start_server(self.lab.server()).await?;
                let after = self.settled_owners().await?;
                ensure!(after == before, "an outage moved shards, from {before:?} to {after:?}");
                self.say("the API server is back, and no shard has moved");
            }
            Undo::Twin(id) => {
                for mut twin in
                    self.replicas.extract_if(.., |one| one.process.id() == id).filter(|one| !one.address.is_empty())
                {
                    twin.stop().await?;
                }
            }
        }
        Ok(())
    }

    /// Once only live replicas are members and the shards are balanced, nothing should move.
    async fn settled_owners(&self) -> Result<BTreeMap<String, serde_json::Value>> {
        eventually("the ring to be at rest", async || {
            let leases = self.lab.api.list(LEASES).await?;
            let members =
                leases.iter().filter(|lease| lease["metadata"]["labels"]["shoal.dev/role"] == "member").count();
            let held = Lab::balanced(&self.replicas).await?.concat().len();
            let shards = leases.iter().filter(|lease| api::name(lease).contains("-shard-"));
            let owners: BTreeMap<_, _> = shards.map(|lease| (api::name(lease).into(), lease["spec"].clone())).collect();
            let again = self.lab.api.list(LEASES).await?;
            let same = again.iter().all(|lease| owners.get(api::name(lease)).is_none_or(|spec| *spec == lease["spec"]));
            let ring = again.iter().find(|lease| api::name(lease).ends_with("-ring")).context("no ring")?;
            let in_force = api::text(&ring["metadata"]["annotations"]["shoal.dev/shards"]).parse() == Ok(held);
            ensure!(same && in_force, "its Leases are changing");
            ensure!(members == self.replicas.len(), "{members} Leases are labelled as members");
            let all_held = owners.len() == held && owners.values().all(|spec| spec["holderIdentity"].is_string());
            ensure!(all_held, "its shard Leases are {owners:?}");
            Ok(owners)
        })
        .await
    }

    /// Indexes of running replicas. `ending` is for faults that end the process.
    async fn pick(&mut self, target: Target, ending: bool) -> Vec<usize> {
        let (mut coordinators, mut others) = (Vec::new(), Vec::new());
        for (index, replica) in self.replicas.iter().enumerate().skip(usize::from(ending && self.spare_first)) {
            if self.live().any(|live| std::ptr::eq(live, replica)) {
                let coordinates =
                    replica.metrics().await.is_ok_and(|metrics| metrics.sum_where("skyhook_status", ROLLOUT) > 0.0);
                if coordinates { coordinators.push(index) } else { others.push(index) }
            }
        }
        let other = self.rng.choice(others.iter().copied());
        match target {
            Target::All => [coordinators, others].concat(),
            Target::Coordinator => coordinators.first().copied().or(other).into_iter().collect(),
            Target::Worker => other.or(coordinators.first().copied()).into_iter().collect(),
        }
    }

    async fn disturb(&mut self, target: Target, fault: fn(&mut Faults)) -> Undo {
        let picked = self.pick(target, false).await;
        picked.iter().for_each(|index| self.replicas[*index].proxy().set(fault));
        Undo::Network(picked.iter().map(|index| self.replicas[*index].process.id()).collect())
    }

    /// An ended replica keeps its place, with no address, until it is restarted.
    fn signal(&mut self, index: usize, signal: Signal) -> Result<String> {
        let replica = &mut self.replicas[index];
        replica.address.clear();
        replica.process.signal(signal).map(|()| replica.identity.clone())
    }

    async fn end(&mut self, target: Target, signal: Signal, bound: Option<Time>) -> Result<Undo> {
        if bound.is_some() {
            self.settled_owners().await?;
        }
        let (picked, start) = (self.pick(target, true).await, Instant::now());
        let ended = picked.iter().map(|index| self.signal(*index, signal)).collect::<Result<Vec<_>>>()?;
        if let Some(Time(bound)) = bound.filter(|_| self.live().next().is_some()) {
            eventually("the shards to work again", async || {
                let (mut working, mut count) = (BTreeSet::new(), 0);
                for replica in self.live() {
                    let metrics = replica.metrics().await?;
                    working.extend(metrics.working());
                    count = metrics.sum("shoal_shards") as usize;
                }
                ensure!(working.len() == count);
                Ok(())
            })
            .await?;
            let took = start.elapsed();
            self.say(format_args!("every shard works again, {took:.2?} after {signal}"));
            ensure!(took <= bound, "that is more than {bound:?}");
        }
        for index in picked {
            eventually("a replica to exit", async || self.replicas[index].process.exited().context("it runs")).await?;
        }
        Ok(Undo::Restart(ended))
    }

    /// Keeps the next such write from landing, and kills the replica that sent it.
    async fn hold(&mut self, kind: WriteKind) -> Result<Undo> {
        let picked = self.pick(Target::All, true).await;
        let traps = picked.iter().map(|index| {
            self.replicas[*index].proxy().hold(move |method, path, body| kind.matches(method, path, body))
        });
        let (mut caught, start) = (select_all(traps.collect::<Vec<_>>()), Instant::now());
        let (held, by, _) = loop {
            if let Ok(caught) = tokio::time::timeout(Duration::from_millis(500), &mut caught).await {
                break caught;
            }
            if self.spare_first && start.elapsed() > Duration::from_secs(5) {
                self.say("only the spared replica makes that write just now");
                return Ok(Undo::Nothing);
            }
            ensure!(start.elapsed() < Duration::from_secs(120), "no replica made that write");
            self.ensure_work().await?;
        };
        self.held.push(held?);
        Ok(Undo::Restart(vec![self.signal(picked[by], Signal::SIGKILL)?]))
    }

    /// Restarts replicas with their wall clocks an hour ahead or behind, for as long as they live.
    async fn skew(&mut self, target: Target) -> Result<Undo> {
        let (source, library) = (self.lab.cluster.sandbox.path("skew.c"), self.lab.cluster.sandbox.path("skew.so"));
        if !library.exists() {
            std::fs::write(&source, include_str!("skew.c"))?;
            ensure!(
                Command::new("cc")
                    .args(["-shared", "-fPIC", "-o"])
                    .args([&library, &source])
                    .arg("-ldl")
                    .status()?
                    .success(),
                "cc failed"
            );
        }
        for index in self.pick(target, true).await {
            self.replicas[index].stop().await?;
            let seconds = if self.rng.bool() { "3600" } else { "-3600" };
            let skewed = |command: &mut Command| _ = command.env("LD_PRELOAD", &library).env("SKEW_SECONDS", seconds);
            self.replicas[index] = self.lab.spawn(&self.replicas[index].identity, skewed).await?;
            self.replicas[index].ready().await?;
            let line: serde_json::Value =
                serde_json::from_str(self.replicas[index].process.log().lines().next().unwrap_or_default())?;
            let off = api::text(&line["timestamp"])
                .parse::<k8s_openapi::jiff::Timestamp>()?
                .duration_until(k8s_openapi::jiff::Timestamp::now());
            ensure!(off.abs().as_mins() > 50, "its clock is not skewed");
        }
        Ok(Undo::Nothing)
    }
}
