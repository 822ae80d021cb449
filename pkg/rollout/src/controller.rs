//! Runs the rollout controller in a replica.

use shoal_runtime::{Error, Shards};
use tokio::sync::watch;

use crate::{handover::leader_lease::guard, settings::Settings, shard::pass::world};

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
