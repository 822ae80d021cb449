//! Keeps shoal and the peer operator from ever working at once, through the peer's leader Lease.

mod keeper;
mod protocol;
mod standing;

use std::time::Duration;

use shoal_runtime::{Gauge, Replica};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tracing::{debug, info, warn};

use self::{
    keeper::Keeper,
    protocol::{Holder, PEER_LEASE},
    standing::{Failure, News, Standing},
};

/// The gauge that is 1 while the peer keeps shoal from working.
pub const PEER_ACTIVE: &str = "shoal_peer_active";

const POLL: Duration = Duration::from_secs(1);
/// No work starts before the holder is known.
const POLL_WHILE_UNKNOWN: Duration = Duration::from_millis(250);
const ROUND_TIMEOUT: Duration = Duration::from_secs(4);

/// Takes and keeps the Lease whenever the peer does not hold it, and says in `may_work` whether
/// shoal has it. Never returns.
pub(crate) async fn guard(replica: &Replica, namespace: String, may_work: watch::Sender<bool>) {
    let mut keeper = Keeper::new(replica.client(), &namespace);
    let mut standing = Standing::default();
    loop {
        match round(&mut keeper).await {
            Ok(holder) => {
                let gauge = peer_active(&holder);
                if let Some(news) = standing.note_holder(holder) {
                    log(news);
                }
                replica.metrics().set(gauge);
            }
            Err(failure) => {
                debug!(error = failure.cause, "a check of the peer's leader Lease failed");
                if let Some(news) = standing.note_failure(failure, Instant::now()) {
                    log(news);
                }
            }
        }
        if *may_work.borrow() != standing.may_work() {
            may_work.send_replace(standing.may_work());
        }
        sleep(if standing.knows_holder() { POLL } else { POLL_WHILE_UNKNOWN }).await;
    }
}

async fn round(keeper: &mut Keeper) -> Result<Holder, Failure> {
    match timeout(ROUND_TIMEOUT, keeper.round()).await {
        Ok(answer) => answer.map_err(|error| Failure::of(&error)),
        Err(_) => Err(Failure::timed_out(ROUND_TIMEOUT)),
    }
}

fn peer_active(holder: &Holder) -> Gauge {
    let help = "1 while the peer operator's leader Lease keeps shoal from working";
    Gauge::new(PEER_ACTIVE, help, matches!(holder, Holder::Peer(_)).into())
}

fn log(news: News) {
    match news {
        News::HeldBy(Holder::Shoal) => info!("holding the peer operator's leader Lease {PEER_LEASE}"),
        News::HeldBy(Holder::Peer(identity)) => warn!(
            "refusing to work: the NodeWright or Skyhook operator ({identity}) holds its leader Lease \
             {PEER_LEASE}; scale that operator to zero"
        ),
        News::Failing { cause } => warn!(error = cause, "cannot check or renew the peer's leader Lease {PEER_LEASE}"),
        News::ShutOut { cause } => {
            warn!(error = cause, "refusing to work: cannot keep the peer's leader Lease {PEER_LEASE}");
        }
        News::Recovered => info!("checks of the peer's leader Lease {PEER_LEASE} succeed again"),
    }
}
