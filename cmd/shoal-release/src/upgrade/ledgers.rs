//! Notices a rebuilt ledger. One that a replica cannot read is deleted and made anew, so it has another UID.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use shoal_lab::{Lab, api};
use tokio::task::JoinHandle;

const LEDGERS: &str = "/apis/shoal.dev/v1alpha1/namespaces/skyhook/rollouts";

pub struct LedgerWatch {
    uids_by_rollout: Arc<Mutex<BTreeMap<String, BTreeSet<String>>>>,
    watch: JoinHandle<Result<()>>,
}

impl LedgerWatch {
    pub async fn start(lab: &Lab) -> Result<Self> {
        let uids_by_rollout = Arc::new(Mutex::new(BTreeMap::<_, BTreeSet<_>>::new()));
        let seen = uids_by_rollout.clone();
        let watch = lab.api.follow(LEDGERS, move |_, ledger| {
            let uid = api::text(&ledger["metadata"]["uid"]).to_owned();
            seen.lock().entry(api::name(&ledger).to_owned()).or_default().insert(uid);
        });
        Ok(Self { uids_by_rollout, watch: tokio::spawn(watch.await?) })
    }

    pub fn check_never_rebuilt(&self, rollout: &str) -> Result<()> {
        ensure!(!self.watch.is_finished(), "the watch of ledgers lost events");
        let count = self.uids_by_rollout.lock().get(rollout).with_context(|| format!("{rollout} has no ledger"))?.len();
        ensure!(count == 1, "the ledger of {rollout} was rebuilt: it has had {count} UIDs");
        Ok(())
    }
}
