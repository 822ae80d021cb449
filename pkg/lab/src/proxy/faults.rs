//! What goes wrong on the network between a replica and the API server.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;

const POLL: Duration = Duration::from_millis(20);

/// What goes wrong. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Faults {
    /// Requests vanish, and so does all that comes back.
    pub cut_off: bool,
    /// Requests arrive, and all that comes back vanishes.
    pub deaf: bool,
    pub latency: Duration,
    /// The share of requests that get a 429 or 500 instead.
    pub errors: f64,
    /// The share of writes whose reply is lost after they commit.
    pub lost_replies: f64,
    /// Watch events, those of Leases aside, arrive this much later.
    pub watch_lag: Duration,
}

/// The faults in force, and the dice for those that strike by chance.
pub(super) struct Network {
    faults: Mutex<Faults>,
    rng: Mutex<fastrand::Rng>,
}

impl Network {
    pub fn new(seed: u64) -> Self {
        Self { faults: Mutex::default(), rng: Mutex::new(fastrand::Rng::with_seed(seed)) }
    }

    pub fn faults(&self) -> Faults {
        self.faults.lock().clone()
    }

    pub fn change(&self, change: impl FnOnce(&mut Faults)) {
        change(&mut self.faults.lock());
    }

    pub fn strikes(&self, share: f64) -> bool {
        share > 0.0 && self.rng.lock().f64() < share
    }

    pub async fn until_requests_pass(&self) {
        self.wait_while(|faults| faults.cut_off).await;
    }

    pub async fn until_replies_pass(&self) {
        self.wait_while(|faults| faults.cut_off || faults.deaf).await;
    }

    /// What is blocked arrives once traffic flows again, as TCP's retransmissions would have it.
    async fn wait_while(&self, is_blocked: fn(&Faults) -> bool) {
        while is_blocked(&self.faults()) {
            sleep(POLL).await;
        }
    }
}
