//! Keeps shoal and the peer operator from ever working at once, through the peer's leader Lease.

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::Timestamp,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, DynamicObject, ListParams, PostParams, Preconditions},
};
use shoal_runtime::{Gauge, Shards};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tracing::{debug, info, warn};

use crate::api::own::ledger;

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
/// One a poll, so work stops before the Lease can expire.
const MOST_REFUSALS: u32 = 8;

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

pub(crate) async fn guard(shards: &Shards, namespace: String, ours: watch::Sender<bool>) {
    let mut state = Guard { client: shards.client(), namespace, seen: None, had_rival: false };
    let (mut told, mut refused) = (None, 0);
    loop {
        let result = timeout(RENEW_AFTER, state.round()).await;
        let is_refusal = matches!(&result, Ok(Err(kube::Error::Api(status))) if matches!(status.code, 401 | 403));
        // Counted, because an API server that has just started refuses everyone for a moment.
        refused = if matches!(result, Ok(Ok(_))) { 0 } else { refused + u32::from(is_refusal) };
        match result {
            Ok(Ok(rival)) => {
                match &rival {
                    _ if told.as_ref() == Some(&rival) => {}
                    Some(holder) => warn!(
                        "refusing to work: the NodeWright or Skyhook operator ({holder}) holds its leader Lease \
                         {PEER_LEASE}; scale that operator to zero"
                    ),
                    None => info!("holding the peer operator's leader Lease {PEER_LEASE}"),
                }
                let help = "1 while the peer operator's leader Lease keeps shoal from working";
                shards.metrics().set(Gauge::new(PEER_ACTIVE, help, rival.is_some().into()));
                ours.send_if_modified(|ours| std::mem::replace(ours, rival.is_none()) != rival.is_none());
                told = Some(rival);
            }
            // The API server answers, and refuses. The peer may soon take the Lease unseen. An outage
            // is different: it stops the peer too, and must move no shard.
            Ok(Err(kube::Error::Api(status))) if refused >= MOST_REFUSALS => {
                if told.take().is_some() {
                    warn!(error = status.message, "refusing to work: cannot keep the peer's leader Lease {PEER_LEASE}");
                }
                ours.send_replace(false);
            }
            Ok(Err(error)) => debug!(%error, "cannot check the peer's leader Lease"),
            Err(_) => {}
        }
        sleep(if told.is_some() { POLL } else { POLL / 4 }).await;
    }
}

struct Guard {
    client: Client,
    namespace: String,
    /// The Lease's version, or `None` for its absence, and since when that has been seen.
    seen: Option<(Option<String>, Instant)>,
    had_rival: bool,
}

impl Guard {
    /// The other holder, if there is a live one.
    async fn round(&mut self) -> kube::Result<Option<String>> {
        let api = Api::<Lease>::namespaced(self.client.clone(), &self.namespace);
        let found = api.get_opt(PEER_LEASE).await?;
        let version = found.as_ref().and_then(|lease| lease.metadata.resource_version.clone());
        let seen = self.seen.take().filter(|(known, _)| *known == version).unwrap_or((version, Instant::now()));
        // Deleting the Lease does not stop its holder.
        let holder_identity = Some(if self.had_rival { "whose Lease was deleted" } else { "" }.into());
        let spec = found
            .as_ref()
            .map_or(LeaseSpec { holder_identity, ..LeaseSpec::default() }, |one| one.spec.clone().unwrap_or_default());
        let step = decide(&spec, self.seen.insert(seen).1.elapsed());
        let void = step == Step::TakeOver && (found.is_some() || self.had_rival);
        self.had_rival = step == Step::Yield || void && self.had_rival;
        match step {
            Step::Keep => return Ok(None),
            Step::Yield => return Ok(spec.holder_identity),
            Step::Renew | Step::TakeOver => {}
        }
        if void {
            // By UID, so that a replica that loses this race cannot delete the winner's new ledgers.
            let ledgers =
                Api::<DynamicObject>::namespaced_with(self.client.clone(), &self.namespace, &ledger::resource());
            let old = ledgers.list(&ListParams::default()).await?;
            if api.get_opt(PEER_LEASE).await? != found {
                return Box::pin(self.round()).await;
            }
            for ledger in old {
                let by_uid =
                    DeleteParams::default().preconditions(Preconditions { uid: ledger.uid(), resource_version: None });
                ledgers.delete(&ledger.name_any(), &by_uid).await?;
            }
        }
        let metadata = ObjectMeta { name: Some(PEER_LEASE.into()), ..ObjectMeta::default() };
        match found {
            Some(lease) => api.replace(PEER_LEASE, &PostParams::default(), &held(lease)).await.map(|_| None),
            None => api.create(&PostParams::default(), &held(Lease { metadata, spec: None })).await.map(|_| None),
        }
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
