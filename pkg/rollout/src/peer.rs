//! Keeps shoal and the peer operator from ever working at once, through the peer's leader Lease.

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::Timestamp,
};
use kube::{
    Api, Client,
    api::{DeleteParams, DynamicObject, ListParams, PostParams},
};
use shoal_runtime::{Error, Gauge, Shards};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tracing::{debug, info, warn};

use crate::{Settings, api::ledger, world};

/// The name of the peer's leader Lease.
pub(crate) const PEER_LEASE: &str = "3c22c1ae.nvidia.com";
/// The gauge that is 1 while the peer keeps shoal from working.
pub const PEER_ACTIVE: &str = "shoal_peer_active";
/// All replicas hold it under one name.
pub(crate) const HOLDER: &str = "shoal";
/// The peer's own duration, after which it takes the Lease from a silent holder.
const DURATION: Duration = Duration::from_secs(15);
const RENEW_AFTER: Duration = Duration::from_secs(4);
const POLL: Duration = Duration::from_secs(1);

/// Runs the rollout controller until the replica leaves, except while the peer is at work.
pub async fn run(shards: &Shards, settings: Settings) -> Result<(), Error> {
    let (ours, mut is_ours) = watch::channel(false);
    let guard = guard(shards, settings.namespace.clone(), ours);
    let work = async {
        loop {
            tokio::select! {
                _ = is_ours.wait_for(|ours| *ours) => {}
                () = shards.left() => return Ok(()),
            }
            let term = shards.child();
            let stop = async {
                let _ = is_ours.wait_for(|ours| !ours).await;
                term.leave();
                std::future::pending::<()>().await;
            };
            tokio::select! {
                result = term.run(world(settings.clone())) => result?,
                () = stop => {}
            }
            if shards.is_leaving() {
                return Ok(());
            }
        }
    };
    tokio::select! {
        result = work => result,
        () = guard => Ok(()),
    }
}

#[derive(Debug, PartialEq, Eq)]
enum Step {
    Keep,
    Renew,
    /// Someone else had it, so the ledgers may describe a past that the peer has since changed.
    TakeOver,
    Yield,
}

/// `unchanged` is for how long this process has seen the Lease at its present version.
fn decide(spec: &LeaseSpec, unchanged: Duration) -> Step {
    let duration =
        spec.lease_duration_seconds.map_or(DURATION, |seconds| Duration::from_secs(seconds.unsigned_abs().into()));
    match spec.holder_identity.as_deref().unwrap_or_default() {
        HOLDER if unchanged < RENEW_AFTER => Step::Keep,
        HOLDER => Step::Renew,
        "" => Step::TakeOver,
        _ if unchanged >= duration => Step::TakeOver,
        _ => Step::Yield,
    }
}

async fn guard(shards: &Shards, namespace: String, ours: watch::Sender<bool>) {
    let mut state = Guard { client: shards.client(), namespace, seen: None };
    let mut told = None;
    loop {
        match timeout(RENEW_AFTER * 2, state.round()).await {
            Ok(Ok(rival)) if told.as_ref() != Some(&rival) => {
                match &rival {
                    Some(holder) => warn!(
                        "refusing to work: the NodeWright or Skyhook operator ({holder}) holds its leader Lease \
                         {PEER_LEASE}; scale that operator to zero"
                    ),
                    None => info!("holding the peer operator's leader Lease {PEER_LEASE}"),
                }
                let help = "1 while the peer operator's leader Lease keeps shoal from working";
                shards.metrics().set(Gauge::new(PEER_ACTIVE, help, rival.is_some().into()));
                ours.send_replace(rival.is_none());
                told = Some(rival);
            }
            Ok(Ok(_)) | Err(_) => {}
            Ok(Err(error)) => debug!(%error, "cannot check the peer's leader Lease"),
        }
        sleep(if told.is_some() { POLL } else { POLL / 10 }).await;
    }
}

struct Guard {
    client: Client,
    namespace: String,
    seen: Option<(Option<String>, Instant)>,
}

impl Guard {
    /// The other holder, if there is a live one.
    async fn round(&mut self) -> kube::Result<Option<String>> {
        let api = Api::<Lease>::namespaced(self.client.clone(), &self.namespace);
        let Some(lease) = api.get_opt(PEER_LEASE).await? else {
            let metadata = ObjectMeta { name: Some(PEER_LEASE.into()), ..ObjectMeta::default() };
            return api.create(&PostParams::default(), &held(Lease { metadata, spec: None })).await.map(|_| None);
        };
        let version = lease.metadata.resource_version.clone();
        let seen = self.seen.take().filter(|(known, _)| *known == version).unwrap_or((version, Instant::now()));
        let spec = lease.spec.clone().unwrap_or_default();
        let step = decide(&spec, self.seen.insert(seen).1.elapsed());
        match step {
            Step::Keep => return Ok(None),
            Step::Yield => return Ok(spec.holder_identity),
            Step::Renew => {}
            Step::TakeOver => {
                let ledgers =
                    Api::<DynamicObject>::namespaced_with(self.client.clone(), &self.namespace, &ledger::resource());
                ledgers.delete_collection(&DeleteParams::default(), &ListParams::default()).await?;
            }
        }
        api.replace(PEER_LEASE, &PostParams::default(), &held(lease)).await.map(|_| None)
    }
}

fn held(mut lease: Lease) -> Lease {
    let (spec, now) = (lease.spec.get_or_insert_default(), MicroTime(Timestamp::now()));
    if spec.holder_identity.replace(HOLDER.into()).as_deref() != Some(HOLDER) {
        spec.acquire_time = Some(now.clone());
        spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
    }
    (spec.renew_time, spec.lease_duration_seconds) = (Some(now), Some(DURATION.as_secs() as i32));
    lease
}
