//! The requests that take and keep the peer's leader Lease.

use std::time::Duration;

use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, DynamicObject, ListParams, PostParams, Preconditions},
};
use tokio::time::Instant;

use super::protocol::{self, Holder, PEER_LEASE, Sighting, Step};
use crate::api::own::ledger;

pub(super) struct Keeper {
    leases: Api<Lease>,
    ledgers: Api<DynamicObject>,
    last_seen: Option<SeenVersion>,
    peer_had_it: bool,
}

struct SeenVersion {
    /// `None` stands for the Lease's absence.
    version: Option<String>,
    since: Instant,
}

impl Keeper {
    pub fn new(client: Client, namespace: &str) -> Self {
        Self {
            leases: Api::namespaced(client.clone(), namespace),
            ledgers: Api::namespaced_with(client, namespace, &ledger::resource()),
            last_seen: None,
            peer_had_it: false,
        }
    }

    /// Reads the Lease, takes or renews it if that is due, and returns who holds it then.
    pub async fn round(&mut self) -> kube::Result<Holder> {
        loop {
            let lease = self.leases.get_opt(PEER_LEASE).await?;
            match self.next_step(lease.as_ref()) {
                Step::Yield { to } => return Ok(Holder::Peer(to)),
                Step::Keep => {}
                Step::Renew | Step::Create => self.hold(lease).await?,
                Step::TakeOver => {
                    let stale = self.ledgers.list(&ListParams::default()).await?.items;
                    // If another replica took over before that list, some of the ledgers are its new ones.
                    if self.leases.get_opt(PEER_LEASE).await? != lease {
                        continue;
                    }
                    self.delete_ledgers(&stale).await?;
                    self.hold(lease).await?;
                }
            }
            return Ok(Holder::Shoal);
        }
    }

    /// Remembers this sight of the Lease, and decides on it.
    fn next_step(&mut self, lease: Option<&Lease>) -> Step {
        let unchanged_for = self.note_version(lease.and_then(ResourceExt::resource_version));
        let step = protocol::next_step(&Sighting { lease, unchanged_for, peer_had_it: self.peer_had_it });
        match step {
            Step::Yield { .. } => self.peer_had_it = true,
            Step::Keep | Step::Renew | Step::Create => self.peer_had_it = false,
            // It may fail, and then the next round must delete the ledgers too.
            Step::TakeOver => {}
        }
        step
    }

    /// Returns for how long the version has been this one.
    fn note_version(&mut self, version: Option<String>) -> Duration {
        match &self.last_seen {
            Some(seen) if seen.version == version => seen.since.elapsed(),
            Some(_) | None => {
                self.last_seen = Some(SeenVersion { version, since: Instant::now() });
                Duration::ZERO
            }
        }
    }

    /// By UID, so that a replica that loses the race to take over cannot delete the winner's new ledgers.
    async fn delete_ledgers(&self, stale: &[DynamicObject]) -> kube::Result<()> {
        for ledger in stale {
            let by_uid = Preconditions { uid: ledger.uid(), resource_version: None };
            self.ledgers.delete(&ledger.name_any(), &DeleteParams::default().preconditions(by_uid)).await?;
        }
        Ok(())
    }

    /// Fails if the Lease is no longer as it was read.
    async fn hold(&self, read: Option<Lease>) -> kube::Result<()> {
        let params = PostParams::default();
        let now = Timestamp::now();
        match read {
            Some(lease) => self.leases.replace(PEER_LEASE, &params, &protocol::held(lease, now)).await?,
            None => self.leases.create(&params, &protocol::held(protocol::blank(), now)).await?,
        };
        Ok(())
    }
}
