//! One replica: joins rings, and runs a task for each shard that it wins.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use kube::Client;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::{
    Config, Error, Metrics, ShardCount, ShardId, World,
    clock::ServerClock,
    input::Placement,
    lease::{
        driver::{self, Setup},
        permit::{Permit, Validity},
    },
    metrics::RingMetrics,
    replica::RingCache,
    task::Running,
    transport,
};

/// What is left of a label's 63 characters for `<operator>-<controller>`.
const LONGEST_RING_NAME: usize = 57;

/// One replica of an operator. Clones are cheap and share everything.
#[derive(Clone)]
pub struct Replica {
    client: Client,
    pub(crate) config: Config,
    kube: kube::Config,
    operator: String,
    metrics: Metrics,
    clock: Arc<ServerClock>,
    leave: CancellationToken,
    /// The rings that this replica is in. A name is free again once its last `Arc` is gone.
    joined: Arc<Mutex<BTreeMap<String, Weak<()>>>>,
}

impl Replica {
    /// Prepares a replica of `operator`. Nothing is sent until a controller runs.
    ///
    /// It takes a configuration rather than a client because it needs two: Leases must not share
    /// a connection, a thread or a rate limit with controller work. Call it inside a Tokio runtime.
    pub fn new(kube: kube::Config, operator: impl Into<String>, config: Config) -> Result<Self, Error> {
        config.check()?;
        let client = transport::client(kube.clone())?;
        let (metrics, leave) = (Metrics::new(), CancellationToken::new());
        Ok(Self {
            client,
            config,
            kube,
            operator: operator.into(),
            metrics,
            clock: Arc::default(),
            leave,
            joined: Arc::default(),
        })
    }

    /// The namespace of the Leases.
    pub fn namespace(&self) -> &str {
        self.config.namespace.as_deref().unwrap_or(&self.kube.default_namespace)
    }

    /// A client that belongs to no shard, and so is not fenced.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The metrics of all controllers of this replica.
    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// Makes every controller finish its writes in flight, hand its shards over, and return.
    pub fn leave(&self) {
        self.leave.cancel();
    }

    /// The same replica, but [`Replica::leave`] on it stops only the controllers run through it.
    pub fn child(&self) -> Self {
        Self { leave: self.leave.child_token(), ..self.clone() }
    }

    /// Whether [`Replica::leave`] was called.
    pub fn is_leaving(&self) -> bool {
        self.leave.is_cancelled()
    }

    /// Ends once [`Replica::leave`] was called.
    pub async fn left(&self) {
        self.leave.cancelled().await;
    }

    /// Calls [`Replica::leave`] on SIGTERM or Ctrl-C.
    pub fn leave_on_signal(&self) -> std::io::Result<()> {
        #[cfg(unix)]
        let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
        let leave = self.leave.clone();
        tokio::spawn(async move {
            #[cfg(unix)]
            tokio::select! {
                _ = terminate.recv() => {}
                _ = tokio::signal::ctrl_c() => {}
            }
            #[cfg(not(unix))]
            let _ = tokio::signal::ctrl_c().await;
            leave.cancel();
        });
        Ok(())
    }

    /// Joins the ring `<operator>-<world>` and runs passes for the shards that this replica wins,
    /// until it leaves. Faults of the API server are retried, and never end it.
    pub async fn run(&self, world: World) -> Result<(), Error> {
        self.run_with(world, |_| async {}).await
    }

    /// Like [`Replica::run`], with `beside` running for each term. The term lasts until that ends too.
    pub(crate) async fn run_with<F>(&self, world: World, beside: impl Fn(Arc<Permit>) -> F) -> Result<(), Error>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        if world.has(Placement::NodeLocal) {
            return Err(Error::Setting("a world with a node-local input must be run with run_local".into()));
        }
        let ring = self.ring_name(&world.name)?;
        let _membership = self.join(&ring)?;
        let metrics = self.metrics.ring(&world.name);
        let mut grants = driver::spawn(Setup {
            kube: self.kube.clone(),
            ring: ring.clone(),
            namespace: self.namespace().into(),
            config: self.config.clone(),
            metrics: metrics.clone(),
            clock: self.clock.clone(),
            leave: self.leave.child_token(),
        })
        .await?;

        // The shared caches live only while some shard needs them.
        let (mut current, mut tasks) = (Weak::<Running>::new(), JoinSet::new());
        while let Some(grant) = grants.recv().await {
            while tasks.try_join_next().is_some() {}
            let count = grant.permit.count;
            let running = current.upgrade().filter(|running| running.replica.ring.count() == count);
            let running = running.unwrap_or_else(|| self.start(&world, &ring, count, &metrics).into());
            current = Arc::downgrade(&running);
            let beside = beside(grant.permit.clone());
            tasks.spawn(async move {
                let grant = grant;
                let serve = async {
                    running.serve(&grant.permit).await;
                    grant.permit.close();
                };
                tokio::join!(serve, beside);
            });
        }
        Ok(())
    }

    /// Runs passes over the whole world in this process, as one shard with no Lease, until it leaves.
    ///
    /// It is for work that belongs to an instance: a DaemonSet's node, or a proxy's own configuration.
    pub async fn run_local(&self, world: World) -> Result<(), Error> {
        if world.has(Placement::Labelled) {
            return Err(Error::Setting("a world that runs without Leases cannot have a labelled input".into()));
        }
        let metrics = self.metrics.ring(&world.name);
        let running = self.start(&world, &self.ring_name(&world.name)?, ShardCount::ONE, &metrics);
        // A term that stalls has nobody to hand over to, so the next begins here.
        while !self.is_leaving() {
            let permit = Permit::new(ShardId(0), ShardCount::ONE, 0, Validity::Always);
            metrics.took(&permit);
            let close = async {
                self.left().await;
                permit.close();
                std::future::pending::<()>().await;
            };
            tokio::select! {
                () = running.serve(&permit) => metrics.released(permit.shard),
                () = close => {}
            }
        }
        Ok(())
    }

    /// Two controllers in one ring would each get half of its shards, and miss the other half's objects.
    fn join(&self, ring: &str) -> Result<Arc<()>, Error> {
        let (mut joined, membership) = (self.joined.lock(), Arc::new(()));
        if joined.get(ring).is_some_and(|other| other.strong_count() > 0) {
            return Err(Error::Setting(format!(
                "a controller of ring {ring} is running already; give this one another name"
            )));
        }
        joined.insert(ring.into(), Arc::downgrade(&membership));
        Ok(membership)
    }

    fn start(&self, world: &World, ring: &str, count: ShardCount, metrics: &Arc<RingMetrics>) -> Running {
        let replica = RingCache::new(world.clone(), ring, count, metrics.clone());
        Running::new(replica, self.client.clone(), self.config.clone(), self.clock.clone())
    }

    fn ring_name(&self, controller: &str) -> Result<String, Error> {
        let name = format!("{}-{controller}", self.operator);
        let valid = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
        if valid && name.len() <= LONGEST_RING_NAME && !name.starts_with('-') && !name.ends_with('-') {
            return Ok(name);
        }
        Err(Error::Setting(format!(
            "the ring name {name:?} must be at most {LONGEST_RING_NAME} lower-case letters, digits and inner dashes"
        )))
    }
}
