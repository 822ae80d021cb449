//! The task that owns one shard for one term.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use kube::Client;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, timeout},
};
use tracing::{Instrument, debug, error, field::Empty, info_span};

use crate::{
    Config, Plan,
    cache::{feed::Feed, store::Lane},
    clock::ServerClock,
    lease::permit::Permit,
    pass::{Worker, backoff},
    replica::RingCache,
    transport::{Fenced, Throttle},
};

/// A plan that takes longer no longer keeps other shards from planning.
const PLANNING_TURN: Duration = Duration::from_millis(100);

/// What a replica's shards share under one shard count.
pub(crate) struct Running {
    pub replica: Arc<RingCache>,
    client: Client,
    config: Config,
    clock: Arc<ServerClock>,
    throttle: Arc<Throttle>,
    feeds: Vec<Feed>,
    /// Shards that wake together plan in turn, since each thread costs memory.
    planning: Semaphore,
}

impl Running {
    pub fn new(replica: RingCache, client: Client, config: Config, clock: Arc<ServerClock>) -> Self {
        let replica = Arc::new(replica);
        let feeds = replica.feeds(None).map(|id| Feed::spawn(client.clone(), &replica, id, config.watch_timeout));
        let (feeds, throttle) = (feeds.collect(), Arc::new(Throttle::new(&config)));
        let planning =
            Semaphore::new(std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2).min(4)));
        Self { replica, client, config, clock, throttle, feeds, planning }
    }

    /// Ends when the permit closes and nothing is in flight.
    pub async fn serve(&self, permit: &Arc<Permit>) {
        let shard = self.replica.open(permit.shard);
        let spawn = |id| Feed::spawn(self.client.clone(), &self.replica, id, self.config.watch_timeout);
        let own: Vec<_> = self.replica.feeds(Some(permit.shard)).map(spawn).collect();
        // Shared caches list again too, since they must include the last owner's writes. Strays are
        // listed before and after, so an object that gains or loses its label meanwhile is in some list.
        let synced = async {
            join_all(self.feeds.iter().map(Feed::refresh)).await;
            join_all(own.iter().map(Feed::refresh)).await;
            let strays =
                self.replica.feeds(None).zip(&self.feeds).filter(|(id, _)| self.replica.lane(*id) == Lane::Strays);
            join_all(strays.map(|(_, feed)| feed.refresh())).await;
        };
        let synced = tokio::select! {
            synced = self.unless_stalled(permit, synced) => synced.is_some(),
            () = permit.closed() => false,
        };
        if synced {
            self.replica.metrics.opened(&shard, &self.replica);
            shard.coalescer.lock().whole_at(Instant::now());
            self.work(Worker::new(self.replica.clone(), shard, self.config.join_trace), permit).await;
        }
        self.replica.close(permit.shard);
    }

    async fn work(&self, mut worker: Worker, permit: &Arc<Permit>) {
        let transport = Fenced { client: self.client.clone(), permit: permit.clone(), throttle: self.throttle.clone() };
        let shard = worker.shard.clone();
        loop {
            let due = async {
                loop {
                    let due = shard.coalescer.lock().due();
                    match due {
                        Some(due) if due <= Instant::now() => return permit.valid().await,
                        Some(due) => drop(tokio::time::timeout_at(due, shard.woken.notified()).await),
                        None => shard.woken.notified().await,
                    }
                }
            };
            tokio::select! {
                biased;
                () = permit.closed() => return,
                () = due => {}
            }
            match self.unless_stalled(permit, self.pass(worker, &transport)).await.flatten() {
                Some(next) => worker = next,
                None => return,
            }
        }
    }

    /// Lets the shard go if `work` makes no progress. Time without a valid permit does not count,
    /// because in an outage no other replica would do better.
    async fn unless_stalled<T>(&self, permit: &Permit, work: impl Future<Output = T>) -> Option<T> {
        let stalled = async {
            let mut strikes = 0;
            while strikes < 8 {
                sleep(self.config.stall_timeout / 8).await;
                // A pass whose writes are landing is slow, not stuck.
                let progressed = permit.take_progress();
                strikes = if permit.is_valid() && !progressed { strikes + 1 } else { 0 };
            }
        };
        let abandoned = async {
            permit.closed().await;
            sleep(self.config.lease_duration / 2).await;
        };
        tokio::select! {
            biased;
            done = work => Some(done),
            () = abandoned => None,
            () = stalled => {
                error!(shard = %permit.shard, "no pass finished in {:?}; letting the shard go", self.config.stall_timeout);
                permit.stall();
                None
            }
        }
    }

    /// `None` if the shard's term ended meanwhile.
    async fn pass(&self, mut worker: Worker, transport: &Fenced) -> Option<Worker> {
        let permit = &transport.permit;
        let span = info_span!(
            parent: None,
            "pass",
            controller = self.replica.world.name,
            shard = i64::from(permit.shard.0),
            epoch = permit.epoch,
            trigger = Empty,
            events = Empty,
            objects = Empty,
            writes = Empty,
        );
        let observing = info_span!(parent: &span, "observe");
        for strikes in 0.. {
            let Err(failure) = worker.observe(transport).instrument(observing.clone()).await else { break };
            debug!(shard = %permit.shard, error = failure.message, "cannot confirm the last writes; retrying");
            if timeout(backoff(strikes).min(Duration::from_secs(2)), permit.closed()).await.is_ok() {
                return None;
            }
        }
        drop(observing);
        let turn = self.planning.acquire().await;
        let (started, wall) = (Instant::now(), self.clock.now());
        let trigger = Arc::new(worker.trigger(started));
        span.record("trigger", trigger.name()).record("events", trigger.events as i64);
        span.record("objects", worker.shard.stores.iter().map(|store| store.snapshot().len() as i64).sum::<i64>());
        let execute = async |worker: &mut Worker, plan| {
            let writes =
                worker.execute(&trigger, plan, wall, transport).instrument(info_span!(parent: &span, "execute"));
            span.record("writes", writes.await as i64);
        };
        if !trigger.whole && trigger.keys.is_empty() {
            drop(turn);
            execute(&mut worker, Plan::default()).await;
            return Some(worker);
        }
        if trigger.whole {
            let resync =
                Duration::try_from_secs_f64(self.replica.world.resync.as_secs_f64() * (0.9 + fastrand::f64() / 5.0));
            resync
                .ok()
                .and_then(|resync| started.checked_add(resync))
                .into_iter()
                .for_each(|at| worker.shard.coalescer.lock().whole_at(at));
        }

        // On its own thread, so that a heavy plan delays neither the watches nor other shards.
        let (planning, cause) = (info_span!(parent: &span, "plan"), trigger.clone());
        let mut planned = tokio::task::spawn_blocking(move || {
            let plan = planning.in_scope(|| worker.plan(&cause, started, wall));
            (worker, plan)
        });
        let promptly = timeout(PLANNING_TURN, &mut planned).await;
        drop(turn);
        let (mut worker, plan) = if let Ok(done) = promptly { done } else { planned.await }.ok()?;
        if let Some(plan) = plan {
            execute(&mut worker, plan).await;
        }
        if std::mem::take(&mut worker.gauges_changed) {
            self.replica.metrics.publish(permit.shard, worker.gauges.values().flatten().cloned().collect());
        }
        self.replica.metrics.passed(permit.shard, &trigger, started);
        Some(worker)
    }
}
