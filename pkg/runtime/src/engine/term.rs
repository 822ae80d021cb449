//! The task that works for one shard, from winning it to losing it.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, sleep, timeout},
};
use tracing::{Instrument, Span, debug, field::Empty, info_span, warn};

use super::{
    backoff,
    ring_cache::RingCache,
    route::Route,
    shard::OwnedShard,
    watchdog::Watchdog,
    worker::{Pass, Worker},
};
use crate::{
    cache::{
        feed::{Feed, FeedContext},
        store::Lane,
    },
    client::{clock::ServerClock, permit::Permit, tally::Tally, throttle::Throttle, transport::Fenced},
    config::Config,
    metrics::recorder::PassSummary,
    ring::ShardCount,
    world::plan::Plan,
};

/// A plan that takes longer no longer keeps other shards from planning.
const PLANNING_TURN: Duration = Duration::from_millis(100);
const MOST_PLANNING_AT_ONCE: usize = 4;
/// How long a pass waits for a watch to show the shard's own delete or binding, before it reads instead.
const WATCH_GRACE: Duration = Duration::from_millis(150);
const LONGEST_OBSERVE_RETRY: Duration = Duration::from_secs(2);
/// This many failures to read back a write, which take about a second, are worth no warning.
const ROUTINE_OBSERVE_FAILURES: u64 = 4;

struct SharedFeed {
    feed: Feed,
    lane: Lane,
}

/// What a replica's terms in one ring share, under one shard count.
pub(super) struct RingContext {
    cache: Arc<RingCache>,
    feed_context: FeedContext,
    feeds: Vec<SharedFeed>,
    config: Config,
    clock: Arc<ServerClock>,
    throttle: Arc<Throttle>,
    /// Shards that wake together plan in turn, since each thread costs memory.
    planning: Semaphore,
}

impl RingContext {
    pub fn new(cache: RingCache, feed_context: FeedContext, config: Config, clock: Arc<ServerClock>) -> Self {
        let cache = Arc::new(cache);
        let shared_feed = |route: Route| SharedFeed { lane: route.lane(), feed: Feed::spawn(&feed_context, route) };
        let feeds = Route::shared(&cache).map(shared_feed).collect();
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let planning = Semaphore::new(cores.div_ceil(2).min(MOST_PLANNING_AT_ONCE));
        let throttle = Arc::new(Throttle::new(&config));
        Self { cache, feed_context, feeds, config, clock, throttle, planning }
    }

    pub fn count(&self) -> ShardCount {
        self.cache.ring.count()
    }

    /// Runs one term. It ends when the permit closes and nothing is in flight.
    pub async fn serve(&self, permit: &Arc<Permit>) {
        let shard = self.cache.open(permit.shard);
        let routes = Route::of_shard(&self.cache, permit.shard);
        let own_feeds = routes.map(|route| Feed::spawn(&self.feed_context, route)).collect();
        let client = self.feed_context.client.clone();
        let transport = Fenced { client, permit: permit.clone(), throttle: self.throttle.clone() };
        let watchdog =
            Watchdog { permit, stall_timeout: self.config.stall_timeout, grace: self.config.lease_duration / 2 };

        TermTask { ring: self, permit, shard, own_feeds, transport, watchdog }.run().await;
        self.cache.close(permit.shard);
    }
}

struct TermTask<'a> {
    ring: &'a RingContext,
    permit: &'a Permit,
    shard: Arc<OwnedShard>,
    own_feeds: Vec<Feed>,
    transport: Fenced,
    watchdog: Watchdog<'a>,
}

impl TermTask<'_> {
    async fn run(self) {
        let is_synced = tokio::select! {
            synced = self.watchdog.guard(self.sync()) => synced.is_some(),
            () = self.permit.closed() => false,
        };
        if !is_synced {
            return;
        }
        self.show_objects();
        self.shard.coalescer.lock().whole_at(Instant::now());

        let mut worker = Worker::new(self.ring.cache.clone(), self.shard.clone(), self.ring.config.join_trace);
        loop {
            tokio::select! {
                biased;
                () = self.permit.closed() => return,
                () = self.may_pass() => {}
            }
            match self.watchdog.guard(self.pass(worker)).await.flatten() {
                Some(returned) => worker = returned,
                None => return,
            }
        }
    }

    /// Shared caches list again too, since they must include the last owner's writes. Strays are
    /// listed before and after, so an object that gains or loses its label meanwhile is in some list.
    async fn sync(&self) {
        let shared = || self.ring.feeds.iter();
        self.refresh(shared().map(|shared| &shared.feed)).await;
        self.refresh(self.own_feeds.iter()).await;
        self.refresh(shared().filter(|shared| shared.lane == Lane::Strays).map(|shared| &shared.feed)).await;
    }

    /// Each page counts as progress, so the watchdog lets a long list take its time.
    fn refresh<'f>(&'f self, feeds: impl Iterator<Item = &'f Feed>) -> impl Future + Send + 'f {
        join_all(feeds.map(|feed| feed.refresh(|| self.permit.note_progress())))
    }

    /// The metrics must not keep the caches alive.
    fn show_objects(&self) {
        let cache = Arc::downgrade(&self.ring.cache);
        let shard = Arc::downgrade(&self.shard);
        let count = move || Some(cache.upgrade()?.count_objects(&*shard.upgrade()?));
        self.ring.cache.metrics.term_synced(self.shard.id, move || count().unwrap_or_default());
    }

    async fn may_pass(&self) {
        self.shard.due().await;
        self.permit.valid().await;
    }

    /// Gives the worker back, unless the term ended meanwhile.
    async fn pass(&self, mut worker: Worker) -> Option<Worker> {
        let span = self.pass_span();
        self.observe(&mut worker).instrument(info_span!(parent: &span, "observe")).await?;

        let turn = self.ring.planning.acquire().await.ok()?;
        let pass = Arc::new(worker.begin(Instant::now(), self.ring.clock.now()));
        self.describe(&pass, &span);
        if pass.trigger.is_only_chores() {
            drop(turn);
            self.execute(&mut worker, &pass, Plan::default(), &span).await;
            return Some(worker);
        }
        if pass.trigger.whole {
            self.schedule_resync(pass.started);
        }

        let (mut worker, plan) = if self.ring.cache.world.has_light_plan {
            drop(turn);
            let plan = worker.plan(&pass);
            (worker, plan)
        } else {
            plan_on_own_thread(worker, pass.clone(), turn, &span).await?
        };
        if let Some(plan) = plan {
            self.execute(&mut worker, &pass, plan, &span).await;
        }
        worker.publish_gauges();
        self.count_pass(&pass);
        Some(worker)
    }

    /// Tries until it succeeds. `None` if the term ended first.
    async fn observe(&self, worker: &mut Worker) -> Option<()> {
        let mut retries: u32 = 0;
        let mut tally = Tally::default();
        loop {
            // Whatever the watches have not shown by then is read live.
            timeout(WATCH_GRACE, self.shard.writes_seen()).await.ok();
            let Err(failure) = worker.observe(&self.transport).await else { return Some(()) };
            debug!(shard = %self.shard.id, error = failure.message, "cannot confirm the last writes; retrying");
            if let Some(failures) = tally.add(ROUTINE_OBSERVE_FAILURES, Instant::now()) {
                let (shard, error) = (self.shard.id, failure.redacted());
                warn!(%shard, error, failures, "a shard does no work until it can read back its last writes; retrying");
            }
            let pause = failure.pause(backoff::delay(retries).min(LONGEST_OBSERVE_RETRY));
            tokio::select! {
                () = self.permit.closed() => return None,
                () = sleep(pause) => retries += 1,
            }
        }
    }

    /// Within a tenth either way, so that shards drift apart. A period too long to add up means never.
    fn schedule_resync(&self, now: Instant) {
        let seconds = self.ring.cache.world.resync.as_secs_f64() * (0.9 + fastrand::f64() / 5.0);
        if let Ok(period) = Duration::try_from_secs_f64(seconds)
            && let Some(at) = now.checked_add(period)
        {
            self.shard.coalescer.lock().whole_at(at);
        }
    }

    async fn execute(&self, worker: &mut Worker, pass: &Pass, plan: Plan, span: &Span) {
        let writes = worker.execute(pass, plan, &self.transport).instrument(info_span!(parent: span, "execute")).await;
        span.record("writes", writes as i64);
    }

    fn pass_span(&self) -> Span {
        info_span!(
            parent: None,
            "pass",
            controller = self.ring.cache.world.name,
            shard = i64::from(self.shard.id.0),
            epoch = self.permit.epoch,
            trigger = Empty,
            events = Empty,
            objects = Empty,
            writes = Empty,
        )
    }

    fn describe(&self, pass: &Pass, span: &Span) {
        let objects: usize = self.shard.stores.iter().map(|store| store.snapshot().len()).sum();
        span.record("trigger", pass.trigger.name());
        span.record("events", pass.trigger.events as i64);
        span.record("objects", objects as i64);
    }

    fn count_pass(&self, pass: &Pass) {
        self.ring.cache.metrics.passed(&PassSummary {
            shard: self.shard.id,
            trigger: pass.trigger.name(),
            duration: pass.started.elapsed(),
            events: pass.trigger.events,
            event_delay: pass.trigger.first_event.map(|first| pass.started.duration_since(first)),
        });
    }
}

/// A heavy plan then delays neither the feeds nor other shards. `None` if the thread was lost, and the worker with it.
async fn plan_on_own_thread(
    mut worker: Worker,
    pass: Arc<Pass>,
    turn: SemaphorePermit<'_>,
    span: &Span,
) -> Option<(Worker, Option<Plan>)> {
    let span = info_span!(parent: span, "plan");
    let mut planning = tokio::task::spawn_blocking(move || {
        let plan = span.in_scope(|| worker.plan(&pass));
        (worker, plan)
    });
    let in_its_turn = timeout(PLANNING_TURN, &mut planning).await;
    drop(turn);
    match in_its_turn {
        Ok(planned) => planned.ok(),
        Err(_) => planning.await.ok(),
    }
}
