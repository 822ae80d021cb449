//! Runs the Lease protocol against the API server.
//!
//! It has its own thread and connections, so a renewal never waits behind controller work.

use std::{collections::BTreeMap, future::Future, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
    runtime::{WatchStreamExt, watcher},
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, debug, info, info_span, warn};

use super::{
    permit::{Grant, Permit, Validity},
    protocol::{Action, Phase, Protocol, Tick},
    records::{self, DECLINES, Holder, Layout, Listing, Role, Seen, State},
};
use crate::{Config, Error, ShardId, clock::ServerClock, metrics::RingMetrics};

const RETRY: Duration = Duration::from_millis(250);
/// How long a shard that stalled here is left to other replicas.
const DECLINE_FOR: Duration = Duration::from_secs(60);
const CONCURRENT_CHANGES: usize = 16;

pub(crate) struct Setup {
    pub kube: kube::Config,
    pub ring: String,
    pub namespace: String,
    pub config: Config,
    pub metrics: Arc<RingMetrics>,
    pub clock: Arc<ServerClock>,
    pub leave: CancellationToken,
}

/// Joins the ring. The channel yields each shard won, and closes once the member has left.
pub(crate) async fn spawn(setup: Setup) -> Result<mpsc::UnboundedReceiver<Grant>, Error> {
    let (grants, receiver) = mpsc::unbounded_channel();
    let (started, outcome) = tokio::sync::oneshot::channel();
    let thread = move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Err(error) => drop(started.send(Err(Error::Thread(error)))),
        Ok(runtime) => runtime.block_on(async {
            match crate::transport::client(setup.kube.clone()) {
                Err(error) => drop(started.send(Err(error))),
                Ok(client) => {
                    let _ = started.send(Ok(()));
                    Driver::run(client, setup, grants).await;
                }
            }
        }),
    };
    std::thread::Builder::new().name("shoal-leases".into()).spawn(thread).map_err(Error::Thread)?;
    outcome.await.map_err(|error| Error::Thread(std::io::Error::other(error)))??;
    Ok(receiver)
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("{}", crate::transport::describe(.0))]
    Api(Box<kube::Error>),
    #[error("no answer in time")]
    Timeout,
}

impl Fault {
    fn code(&self) -> Option<u16> {
        match self {
            Self::Api(error) => crate::transport::status(error).map(|status| status.code),
            Self::Timeout => None,
        }
    }
}

struct Driver {
    api: Api<Lease>,
    layout: Layout,
    setup: Setup,
    origin: Instant,
    state: Mutex<Local>,
    grants: mpsc::UnboundedSender<Grant>,
    done: mpsc::UnboundedSender<Arc<Permit>>,
    step_now: Notify,
    renew_now: Notify,
}

struct Local {
    protocol: Protocol,
    member: String,
    /// The UID that `member` was created with.
    uid: Option<String>,
    /// The name and UID of the last member Lease that was lost.
    former: Option<(String, String)>,
    permits: BTreeMap<ShardId, Arc<Permit>>,
    declined: BTreeMap<ShardId, Tick>,
    /// When a listing was last answered.
    listed: Tick,
    count_told: Option<crate::ShardCount>,
}

impl Driver {
    async fn run(client: kube::Client, setup: Setup, grants: mpsc::UnboundedSender<Grant>) {
        let layout = Layout { ring: setup.ring.clone() };
        let (done, finished) = mpsc::unbounded_channel();
        let state = Mutex::new(Local {
            protocol: Protocol::new(setup.config.lease_duration, setup.config.shards),
            member: layout.new_member_name(),
            uid: None,
            former: None,
            permits: BTreeMap::new(),
            declined: BTreeMap::new(),
            listed: Tick::ZERO,
            count_told: None,
        });
        let api = Api::namespaced(client.clone(), &setup.namespace);
        let (step_now, renew_now) = (Notify::new(), Notify::new());
        let driver = Self { api, layout, setup, origin: Instant::now(), state, grants, done, step_now, renew_now };
        tokio::select! {
            () = driver.renew_forever(&client) => {}
            () = driver.step_forever() => {}
            () = driver.watch_forever() => {}
            () = driver.collect(finished) => {}
            () = driver.hand_over() => {}
        }
        driver.resign().await;
    }

    fn now(&self) -> Tick {
        self.origin.elapsed()
    }

    fn duration(&self) -> Duration {
        self.setup.config.lease_duration
    }

    fn holder(&self) -> Holder {
        let member = self.state.lock().member.clone();
        Holder { identity: self.setup.config.identity.clone(), member, duration: self.duration() }
    }

    async fn call<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T, Fault> {
        timeout(self.duration() / 2, request).await.map_err(|_| Fault::Timeout)?.map_err(|e| Fault::Api(e.into()))
    }

    /// Changes the protocol's state, then makes the permits say the same.
    fn update<T>(&self, change: impl FnOnce(&mut Local) -> T) -> T {
        let mut local = self.state.lock();
        let result = change(&mut local);
        if local.protocol.member_uid().is_none()
            && let Some(uid) = local.uid.take()
        {
            warn!(ring = self.layout.ring, "lost the member Lease; dropping all shards and rejoining");
            local.former = Some((std::mem::replace(&mut local.member, self.layout.new_member_name()), uid));
            self.renew_now.notify_one();
        }
        let Local { protocol, permits, .. } = &mut *local;
        for (&shard, hold) in protocol.holds().iter().filter(|(_, hold)| hold.phase != Phase::Drained) {
            let validity = protocol.deadline(shard).map_or(Validity::Void, |at| Validity::Until(self.origin + at));
            let permit = permits.entry(shard).or_insert_with(|| {
                info!(ring = self.layout.ring, %shard, epoch = hold.epoch, "took a shard");
                let permit = Permit::new(shard, hold.count, hold.epoch, validity);
                self.setup.metrics.took(&permit);
                let _ = self.grants.send(Grant { permit: permit.clone(), done: self.done.clone() });
                permit
            });
            permit.extend(validity);
            if hold.phase == Phase::Draining {
                permit.close();
            }
        }
        result
    }

    async fn renew_forever(&self, client: &kube::Client) {
        let mut failing = false;
        for round in 0_u64.. {
            let sent = self.now();
            // A member that can write but not hear must fall silent, or nobody could revoke it.
            let doubtful = failing || sent.saturating_sub(self.state.lock().listed) > self.duration();
            let renewal = async {
                if doubtful {
                    self.list().await?;
                }
                self.renew().await
            };
            let pause = match renewal.await {
                Ok(uid) => {
                    let now = self.now();
                    self.update(|local| {
                        local.protocol.renewed(&uid, sent, now);
                        local.uid = Some(uid);
                    });
                    if std::mem::take(&mut failing) {
                        info!(ring = self.layout.ring, "renewals work again");
                    }
                    self.step_now.notify_one();
                    if round == 0 || !self.setup.clock.is_set() || round % 64 == 0 {
                        let _ = timeout(self.duration() / 8, self.read_clock(client)).await;
                    }
                    self.duration() / 4
                }
                Err(error) => {
                    if !std::mem::replace(&mut failing, true) {
                        warn!(ring = self.layout.ring, %error, "cannot renew the member Lease; retrying");
                    }
                    RETRY
                }
            };
            tokio::select! {
                () = sleep_until(self.origin + sent + pause) => {}
                () = self.renew_now.notified() => {}
            }
        }
    }

    /// Any reply carries the server's date; reading a Lease needs no further permission.
    async fn read_clock(&self, client: &kube::Client) {
        let url = format!("{}/{}", self.api.resource_url(), self.layout.ring_name());
        let Ok(request) = http::Request::get(url).body(kube::client::Body::empty()) else { return };
        if let Ok(response) = client.send(request).await {
            self.setup.clock.observe(response.headers());
            let _ = response.into_body().collect_bytes().await;
        }
    }

    /// Returns the UID of the member Lease that this call created or renewed.
    async fn renew(&self) -> Result<String, Fault> {
        let me = self.holder();
        let (uid, declines) = {
            let mut local = self.state.lock();
            local.declined.retain(|_, until| *until > self.now());
            (local.uid.clone(), local.declined.keys().map(ToString::to_string).collect::<Vec<_>>().join(","))
        };
        let former = self.state.lock().former.take();
        if let Some((name, uid)) = former {
            // If it only lost its label, no listing shows it, and nobody else would ever delete it.
            let _ = self.delete(&name, uid, None).await;
        }
        if uid.is_none() {
            match self.call(self.api.create(&PostParams::default(), &self.layout.member_lease(&me))).await {
                // An earlier create landed and its reply was lost. The name is random, so it is ours.
                Err(fault) if fault.code() == Some(409) => {}
                created => return Ok(created?.uid().unwrap_or_default()),
            }
        }
        let mut patch = json!({
            "metadata": {
                "labels": self.layout.member_lease(&me).labels(),
                "annotations": {DECLINES: (!declines.is_empty()).then_some(declines)},
            },
            "spec": {
                "holderIdentity": me.identity,
                "leaseDurationSeconds": me.duration.as_secs(),
                "renewTime": MicroTime(Timestamp::now()),
            },
        });
        if let Some(uid) = &uid {
            patch["metadata"]["uid"] = json!(uid);
        }
        let renewed = self.call(self.api.patch(&me.member, &PatchParams::default(), &Patch::Merge(patch))).await;
        if renewed.as_ref().is_err_and(|fault| matches!(fault.code(), Some(404 | 422))) {
            self.update(|local| local.protocol.lost());
        }
        let uid = renewed?.uid().unwrap_or_default();
        // A listing may have ended this membership while the renewal was in flight.
        if self.state.lock().member == me.member { Ok(uid) } else { Err(Fault::Timeout) }
    }

    async fn step_forever(&self) {
        loop {
            let wake = self.step().await.unwrap_or_else(|error| {
                debug!(ring = self.layout.ring, %error, "cannot list the Leases");
                Some(self.now() + RETRY)
            });
            tokio::select! {
                () = sleep_until(self.origin + wake.unwrap_or(self.now() + self.duration())) => {}
                () = self.step_now.notified() => {}
            }
        }
    }

    async fn list(&self) -> Result<Listing, Fault> {
        let leases = self.call(self.api.list(&ListParams::default().labels(&self.layout.selector()))).await?;
        self.state.lock().listed = self.now();
        Ok(self.layout.read(&leases.items))
    }

    /// One round. Returns when the next is due, if sooner than the next renewal.
    async fn step(&self) -> Result<Option<Tick>, Fault> {
        let sent = self.now();
        let listing = self.list().await?;
        let round = self.update(|local| local.protocol.step(&listing, sent, self.now()));
        self.report(&listing);
        if round.actions.is_empty() {
            return Ok(round.wake);
        }
        let changes = stream::iter(round.actions).map(|action| self.apply(action)).buffer_unordered(CONCURRENT_CHANGES);
        // Cut short, so that a long list of changes cannot keep holds from being confirmed.
        let landed = timeout(self.duration() / 4, changes.fold(false, async |any, landed| any || landed)).await;
        Ok(Some(self.now() + if landed == Ok(false) { RETRY } else { Duration::ZERO }))
    }

    fn report(&self, listing: &Listing) {
        let Some(count) = listing.count() else { return };
        let unowned = count.shards().filter(|shard| listing.owner(*shard).is_none()).count();
        self.setup.metrics.listed(count, listing.members.len(), unowned);
        let wanted = self.setup.config.shards;
        if self.state.lock().count_told.replace(count) != Some(count) && count != wanted {
            warn!(
                ring = self.layout.ring,
                "this replica is set to {wanted} shards, but {count} are in force; following the count in force"
            );
        }
    }

    /// Whether the change is known to have landed. Losing a race is an outcome, not an error.
    async fn apply(&self, action: Action) -> bool {
        let (name, change) = match &action {
            Action::SeedRing { .. } => (self.layout.ring_name(), "seed"),
            Action::Revoke { name, .. } => (name.clone(), "revoke"),
            Action::Remove { shard, .. } => (self.layout.shard_name(*shard), "remove"),
            Action::Set { shard, to, .. } => (
                self.layout.shard_name(*shard),
                match to {
                    State::Held { .. } => "claim",
                    State::Free { .. } => "free",
                    State::Tombstone => "tombstone",
                },
            ),
        };
        let request = async {
            match action {
                Action::SeedRing { seen, count } => self.put(self.layout.ring_lease(count, seen.as_ref())).await,
                Action::Set { shard, from, to } => {
                    self.put(self.layout.shard_lease(shard, from.as_ref(), &to, &self.holder())).await
                }
                Action::Remove { seen, .. } => self.delete(&name, seen.uid, Some(seen.version)).await,
                Action::Revoke { seen: Seen { uid, version }, .. } => {
                    self.delete(&name, uid, Some(version)).await?;
                    info!(ring = self.layout.ring, member = name, "revoked a silent member");
                    Ok(())
                }
            }
        };
        let result = request.instrument(info_span!("lease", lease = name, change)).await;
        if let Err(error) = &result
            && !matches!(error.code(), Some(404 | 409))
        {
            warn!(lease = name, change, %error, "cannot change a Lease");
        }
        result.is_ok()
    }

    async fn put(&self, lease: Lease) -> Result<(), Fault> {
        let (name, params) = (lease.name_any(), PostParams::default());
        if lease.metadata.uid.is_some() {
            return self.call(self.api.replace(&name, &params, &lease)).await.map(drop);
        }
        match self.call(self.api.create(&params, &lease)).await {
            // It exists but was not listed: someone may have removed its label.
            Err(fault) if fault.code() == Some(409) => {
                let patch = Patch::Merge(json!({"metadata": {"labels": lease.labels()}}));
                self.call(self.api.patch(&name, &PatchParams::default(), &patch)).await.map(drop)
            }
            created => created.map(drop),
        }
    }

    async fn delete(&self, name: &str, uid: String, resource_version: Option<String>) -> Result<(), Fault> {
        let params = DeleteParams::default().preconditions(Preconditions { uid: Some(uid), resource_version });
        self.call(self.api.delete(name, &params)).await.map(drop)
    }

    /// The watch only makes rounds prompt; every decision rests on a listing.
    async fn watch_forever(&self) {
        let config = watcher::Config::default().labels(&self.layout.selector());
        let mut events = watcher(self.api.clone(), config).default_backoff().boxed();
        let mut declines = BTreeMap::new();
        while let Some(event) = events.next().await {
            let (lease, deleted) = match event {
                Ok(watcher::Event::Apply(lease)) => (lease, false),
                Ok(watcher::Event::Delete(lease)) => (lease, true),
                Ok(watcher::Event::Init) => {
                    declines.clear();
                    continue;
                }
                Ok(watcher::Event::InitApply(_) | watcher::Event::InitDone) | Err(_) => continue,
            };
            if let (Some(Role::Member), Some(uid)) = (self.layout.role(&lease), lease.uid()) {
                let member = records::member(&lease);
                if !deleted {
                    self.state.lock().protocol.saw_beat(&uid, member.beat, self.now());
                    if declines.insert(uid, member.declines.clone()) == Some(member.declines) {
                        continue;
                    }
                } else if self.is_deleted(&member.name).await {
                    declines.remove(&uid);
                    self.state.lock().protocol.saw_deleted(&uid, member.beat, self.now());
                }
            }
            self.step_now.notify_one();
        }
    }

    /// Losing its label looks the same on the watch, and then renewals may have followed.
    async fn is_deleted(&self, name: &str) -> bool {
        matches!(self.call(self.api.get_opt(name)).await, Ok(None))
    }

    async fn collect(&self, mut finished: mpsc::UnboundedReceiver<Arc<Permit>>) {
        while let Some(permit) = finished.recv().await {
            info!(ring = self.layout.ring, shard = %permit.shard, epoch = permit.epoch, "let go of a shard");
            self.setup.metrics.released(permit.shard);
            if permit.has_stalled() {
                // Others must see the refusal before the free Lease, or it would come straight back.
                self.state.lock().declined.insert(permit.shard, self.now() + DECLINE_FOR);
                self.renew_now.notify_one();
                sleep(RETRY).await;
            }
            self.update(|local| {
                local.permits.remove(&permit.shard);
                local.protocol.drained(permit.shard);
            });
            self.step_now.notify_one();
        }
    }

    /// Ends once asked to leave and every shard is freed, or waiting longer would gain nothing.
    async fn hand_over(&self) {
        tokio::select! {
            () = self.setup.leave.cancelled() => {}
            () = self.grants.closed() => {}
        }
        self.update(|local| local.protocol.leave());
        self.step_now.notify_one();
        let end = Instant::now() + self.duration();
        while !self.state.lock().protocol.holds().is_empty() && Instant::now() < end {
            sleep(Duration::from_millis(5)).await;
        }
    }

    async fn resign(&self) {
        let (name, uid) = {
            let local = self.state.lock();
            local.permits.values().for_each(|permit| permit.extend(Validity::Void));
            (local.member.clone(), local.uid.clone())
        };
        if let Some(uid) = uid
            && let Err(error) = self.delete(&name, uid, None).await
        {
            warn!(ring = self.layout.ring, %error, "cannot delete the member Lease; it will expire");
        }
        self.setup.metrics.left();
    }
}
