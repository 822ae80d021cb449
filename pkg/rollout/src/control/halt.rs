//! Clears the halt that failed batches have caused.

use std::time::Duration;

use kube::{
    Client,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    api::peer::status::BatchState,
    lookup::{
        error::{Error, failed},
        progress::{Compartment, Progress},
        target::StoredRollout,
    },
};

const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(200);

/// The compartments whose halt keeps the rollout from finishing.
pub(super) fn halted_compartments(progress: &Progress) -> Vec<String> {
    if progress.finished {
        return Vec::new();
    }
    let halted = progress.compartments.iter().filter(|compartment| compartment.halted);
    halted.map(|compartment| compartment.name.clone()).collect()
}

/// Asks for a reset of these compartments, until the status has stopped calling them halted.
pub(super) async fn clear(
    client: &Client,
    rollout: &StoredRollout,
    compartments: &[String],
    read_progress: impl AsyncFn() -> Result<Progress, Error>,
) -> Result<(), Error> {
    let start = Instant::now();
    loop {
        let mut still_halted = read_progress().await?.compartments;
        still_halted.retain(|compartment| compartment.halted && compartments.contains(&compartment.name));
        if still_halted.is_empty() {
            return Ok(());
        }
        if start.elapsed() > PATIENCE {
            return Err(Error::Refused(format!(
                "the halt is still there after {PATIENCE:?}; see whether replicas run, with `shoal shards`"
            )));
        }
        if !still_halted.iter().all(shows_the_reset) {
            write_reset(client, rollout, compartments).await?;
        }
        sleep(POLL).await;
    }
}

fn shows_the_reset(compartment: &Compartment) -> bool {
    compartment.batch == Some(BatchState::fresh().current_batch)
}

/// The reset that the peer's plugin writes: back to the first batch. The coordinator does the rest.
async fn write_reset(client: &Client, rollout: &StoredRollout, compartments: &[String]) -> Result<(), Error> {
    let reset = json!({"batchState": {"currentBatch": BatchState::fresh().current_batch}});
    let statuses: Value = compartments.iter().map(|name| (name.clone(), reset.clone())).collect();
    let patch = Patch::Merge(json!({"status": {"compartmentStatuses": statuses}}));

    let name = rollout.name();
    let patched = rollout.api(client).patch_status(name, &PatchParams::default(), &patch).await;
    patched.map_err(failed(format!("patch the status of {name}")))?;
    Ok(())
}
