//! A rollout's metrics, served by its coordinator. Most are the peer's.

use shoal_runtime::Gauge;

use super::{Findings, status, totals::Totals};
use crate::{
    api::own::wait::WaitReason,
    api::peer::{
        kind::Kind,
        policy::Strategy,
        state::{Stage, State, Status, entry_key},
    },
    observe::rollout::RolloutView,
    settings::Settings,
};

pub(super) fn all(
    settings: &Settings,
    rollout: &RolloutView<'_>,
    findings: &Findings<'_>,
    status: Status,
) -> Vec<Gauge> {
    let gauge = |name: &str, help, value: u32| Gauge::new(name, help, value.into());
    let by_status = Status::ALL.iter().map(|one| {
        gauge("status", "1 for the rollout's status", (*one == status).into()).label("status", one.as_str())
    });
    let mut gauges: Vec<_> = by_status.collect();
    if let Some(totals) = findings.totals {
        gauges.push(gauge("node_target_count", "Selected nodes", totals.all.members));
        gauges.extend(Status::ALL.iter().map(|one| {
            gauge("node_status_count", "Nodes by status", totals.with_status(*one)).label("status", one.as_str())
        }));
        packages(rollout, totals, &mut gauges);
        compartments(rollout, findings, totals, &mut gauges);
    }
    let twin = (rollout.kind == Kind::NodeWright && settings.legacy_metrics).then_some(Kind::Skyhook);
    let named = |kind: Kind| {
        let label = if kind == Kind::Skyhook { "skyhook_name" } else { "nodewright_name" };
        gauges.iter().cloned().map(move |mut gauge| {
            gauge.name = format!("{}_{}", kind.dialect().word, gauge.name);
            gauge = gauge.label(label, rollout.name);
            // The peer's client sorts them, and some scrapers of it match whole lines.
            gauge.labels.sort();
            gauge
        })
    };
    [rollout.kind].into_iter().chain(twin).flat_map(named).chain(own(rollout, findings)).collect()
}

/// Under one name for both kinds, for dashboards and alerts.
fn own(rollout: &RolloutView<'_>, findings: &Findings<'_>) -> Vec<Gauge> {
    let nodes = findings.totals.into_iter().flat_map(|totals| {
        Status::ALL.iter().map(|one| {
            Gauge::new("shoal_rollout_nodes", "A rollout's nodes by status", totals.with_status(*one).into())
                .label("status", one.as_str())
        })
    });
    let halted = findings.ledger.halted().next().is_some();
    let halted = Gauge::new("shoal_rollout_halted", "1 if failed batches have halted a rollout", halted.into());
    let queued = findings.totals.map(|totals| {
        let behind = totals
            .reasons
            .iter()
            .filter(|(reason, _)| matches!(reason.reason(), Some(WaitReason::EarlierRollout { .. })));
        Gauge::new(
            "shoal_rollout_nodes_queued",
            "Nodes that wait for an earlier rollout",
            behind.map(|(_, tally)| i64::from(tally.count)).sum(),
        )
    });
    nodes.chain(queued).chain([halted]).map(|gauge| gauge.label("rollout", rollout.name)).collect()
}

fn packages(rollout: &RolloutView<'_>, totals: &Totals<'_>, gauges: &mut Vec<Gauge>) {
    for (name, package) in &rollout.spec.packages {
        let count = totals.packages.get(entry_key(name, &package.version).as_str()).cloned().unwrap_or_default();
        let gauge = |metric: &str, help, value: u32| {
            Gauge::new(metric, help, value.into())
                .label("package_name", name)
                .label("package_version", &package.version)
        };
        gauges.push(gauge("package_restarts_count", "Restarts of a package, over all nodes", count.restarts));
        gauges.extend(State::ALL.iter().map(|one| {
            gauge("package_state_count", "Nodes by a package's state", count.count(|_, state| state == *one))
                .label("state", one.as_str())
        }));
        gauges.extend(Stage::ALL.iter().map(|one| {
            gauge("package_stage_count", "Nodes by a package's stage", count.count(|stage, _| stage == *one))
                .label("stage", one.as_str())
        }));
    }
}

fn compartments(rollout: &RolloutView<'_>, findings: &Findings<'_>, totals: &Totals<'_>, gauges: &mut Vec<Gauge>) {
    let Ok(policy) = rollout.policy else { return };
    let statuses = status::compartments(rollout, findings, totals);
    for (name, limits) in rollout.compartments() {
        let (status, batch) = (&statuses[name], statuses[name].batch_state.unwrap_or_default());
        let (policy, strategy) = match policy {
            Some(_) => (rollout.spec.deployment_policy.as_str(), Strategy::rank(limits.strategy).1),
            None => ("legacy", "fixed"),
        };
        let values = [
            ("matched_nodes", "Nodes in a compartment", status.matched),
            ("ceiling", "The most nodes of a compartment at work at once", status.ceiling),
            ("in_progress", "Nodes of a compartment in progress", status.in_progress),
            ("completed", "Complete nodes of a compartment", status.completed),
            ("progress_percent", "Complete nodes of a compartment, in percent", status.progress_percent),
            ("current_batch", "The number of a compartment's batch", batch.current_batch),
            ("consecutive_failures", "Failed batches in a row", batch.consecutive_failures),
            ("should_stop", "1 if failed batches have halted a compartment", batch.should_stop.into()),
        ];
        gauges.extend(values.map(|(metric, help, value)| {
            let gauge = Gauge::new(format!("rollout_{metric}"), help, value.into());
            gauge.label("policy_name", policy).label("compartment_name", name).label("strategy", strategy)
        }));
    }
}
