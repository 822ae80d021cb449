//! The peer's CLI resets a rollout by editing its status, which shoal otherwise only writes.
//!
//! Status may also just be behind. So the ledger marks what status has been seen to show, and only
//! the loss of something that is marked counts as a reset.

use crate::api::{
    own::ledger::Ledger,
    peer::{spec::Spec, status::RolloutStatus},
};

/// Followed by a compartment: status has shown it past its first batch.
const BATCH_MARK: &str = "batch/";
/// Followed by a package and its version: status has shown the keys of its last config update.
const KEYS_MARK: &str = "keys/";

fn batch_mark(compartment: &str) -> String {
    [BATCH_MARK, compartment].concat()
}

fn keys_mark(package: &str, version: &str) -> String {
    format!("{KEYS_MARK}{package}/{version}")
}

/// Resets each compartment that status shows back at its first batch.
pub(crate) fn fold_in_batches(status: &RolloutStatus, ledger: &mut Ledger) {
    for (name, shown) in &status.compartment_statuses {
        let Some(shown) = shown.batch_state else { continue };
        let Some(compartment) = ledger.compartments.get_mut(name) else { continue };

        if shown.current_batch <= 1 {
            if ledger.mirrored.remove(&batch_mark(name)) {
                compartment.reset();
            }
        } else if compartment.state.current_batch > 1 {
            ledger.mirrored.insert(batch_mark(name));
        }
    }
}

/// Whether status asks for the node order to start again. No ticket may be issued until it has
/// stopped saying so, or two nodes would get 0.
pub(crate) fn resets_order(status: &RolloutStatus) -> bool {
    status.node_order_offset == Some(0)
}

pub(crate) fn fold_in_order(status: &RolloutStatus, ledger: &mut Ledger) {
    if resets_order(status) {
        ledger.next_order = 0;
    }
}

/// The keys of a package's last config update: those `recorded`, or none once the CLI has reset the package.
pub(crate) fn fold_in_changed_keys(
    status: &RolloutStatus,
    ledger: &mut Ledger,
    package: &str,
    version: &str,
    recorded: &[String],
) -> Vec<String> {
    let mark = keys_mark(package, version);
    if recorded.is_empty() {
        ledger.mirrored.remove(&mark);
    } else if status.config_updates.contains_key(package) {
        ledger.mirrored.insert(mark);
    } else if ledger.mirrored.contains(&mark) {
        return Vec::new();
    }
    recorded.to_vec()
}

/// Status drops a package's keys with the package, and that is no reset.
pub(crate) fn forget_dropped_packages(spec: &Spec, ledger: &mut Ledger) {
    let current: Vec<_> = spec.packages.iter().map(|(name, package)| keys_mark(name, &package.version)).collect();
    ledger.mirrored.retain(|mark| !mark.starts_with(KEYS_MARK) || current.contains(mark));
}

/// For a compartment that shoal itself resets or drops, so that status following suit is not taken for a reset.
pub(crate) fn forget_compartment(name: &str, ledger: &mut Ledger) {
    ledger.mirrored.remove(&batch_mark(name));
}
