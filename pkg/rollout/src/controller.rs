//! Runs the rollout controller in a replica.

use shoal_runtime::{Error, Replica};
use tokio::sync::watch;

use crate::{handover::leader_lease::guard, settings::Settings, shard::pass::world};

/// Runs the rollout controller until the replica leaves, except while the peer is at work.
pub async fn run(replica: &Replica, settings: Settings) -> Result<(), Error> {
    let (verdict, may_work) = watch::channel(false);
    tokio::select! {
        result = work_whenever_allowed(replica, &settings, may_work) => result,
        () = guard(replica, settings.namespace.clone(), verdict) => Ok(()),
    }
}

async fn work_whenever_allowed(
    replica: &Replica,
    settings: &Settings,
    mut may_work: watch::Receiver<bool>,
) -> Result<(), Error> {
    loop {
        tokio::select! {
            _ = may_work.wait_for(|allowed| *allowed) => {}
            () = replica.left() => return Ok(()),
        }
        work_until_forbidden(replica, settings, &mut may_work).await?;
        if replica.is_leaving() {
            return Ok(());
        }
    }
}

/// Joins the ring, and returns once it has left it in good order.
async fn work_until_forbidden(
    replica: &Replica,
    settings: &Settings,
    may_work: &mut watch::Receiver<bool>,
) -> Result<(), Error> {
    // A child can leave the ring while the replica and its other controllers stay.
    let member = replica.child();
    let mut work = std::pin::pin!(member.run(world(settings.clone())));
    tokio::select! {
        result = &mut work => return result,
        _ = may_work.wait_for(|allowed| !allowed) => member.leave(),
    }
    work.await
}
