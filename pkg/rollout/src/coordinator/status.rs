//! The status of a NodeWright or Skyhook, as a mirror of its ledger and its reports.

use std::collections::BTreeMap;

use super::{Findings, conditions::Conditions, totals::Totals};
use crate::{
    api::{
        own::ledger::Size,
        peer::{
            spec::Sequencing,
            state::Status,
            status::{BatchState, CompartmentStatus, RolloutStatus},
        },
    },
    observe::{context::Context, rollout::RolloutView},
};

/// `None` while the reports are not in and nothing else needs saying.
pub(super) fn mirror(cx: &Context<'_>, rollout: &RolloutView<'_>, findings: &Findings<'_>) -> Option<RolloutStatus> {
    let Findings { ledger, totals, problem, .. } = findings;
    let complete = ledger.complete == Some(rollout.intent.generation);
    let unconfirmed = totals.is_some_and(|totals| totals.all_complete() && !complete && problem.is_none());
    let config_rejected = findings.config_failure.is_some();
    if totals.is_none() && !rollout.is_invalid() || unconfirmed && !config_rejected && !rollout.intent.paused {
        return None;
    }
    let status = roll_up(cx, rollout, findings, complete);
    let mut conditions = Conditions::new(rollout, cx.now);
    conditions.ready(status, complete && problem.is_none(), problem.as_ref(), *totals);
    problem.iter().for_each(|problem| conditions.problem(problem));
    totals.iter().for_each(|totals| conditions.nodes(totals));
    conditions.own(findings, cx.settings.status_node_limit);

    let mut mirror = RolloutStatus { status: status.to_string(), conditions: conditions.all, ..rollout.status.clone() };
    if mirror.complete_nodes.is_empty() {
        mirror.complete_nodes = "0/0".into();
    }
    if rollout.object.status.is_none() {
        // That generation was the superseded Skyhook's.
        mirror.observed_generation = 0;
    }
    if status == Status::Complete {
        mirror.observed_generation = rollout.intent.generation;
    }
    if let Some(totals) = totals {
        fill(&mut mirror, rollout, findings, totals);
    }
    Some(mirror)
}

fn roll_up(cx: &Context<'_>, rollout: &RolloutView<'_>, findings: &Findings<'_>, complete: bool) -> Status {
    let any = |status| findings.totals.is_some_and(|totals| totals.with_status(status) > 0);
    let earlier = cx.rollouts.iter().take_while(|other| other.name != rollout.name);
    let mut gates = earlier.filter(|other| other.spec.sequencing == Sequencing::All && other.holds_back());
    match () {
        () if rollout.intent.paused => Status::Paused,
        () if complete && findings.problem.is_none() => Status::Complete,
        () if rollout.intent.disabled && !complete => Status::Disabled,
        () if findings.problem.is_some() || findings.config_failure.is_some() => Status::Blocked,
        () if gates.any(|other| !other.is_complete()) => Status::Waiting,
        () if any(Status::InProgress) || !findings.ledger.tickets.is_empty() => Status::InProgress,
        () => [Status::Erroring, Status::Blocked, Status::Waiting]
            .into_iter()
            .find(|status| any(*status))
            .unwrap_or_default(),
    }
}

fn fill(mirror: &mut RolloutStatus, rollout: &RolloutView<'_>, findings: &Findings<'_>, totals: &Totals<'_>) {
    let ledger = findings.ledger;
    mirror.nodes_in_progress = totals.with_status(Status::InProgress) + totals.with_status(Status::Erroring);
    mirror.complete_nodes = format!("{}/{}", totals.all.complete, totals.all.members);
    let packages = rollout.spec.packages.iter().map(|(name, package)| format!("{name}:{}", package.version));
    let mut packages: Vec<_> = packages.collect();
    packages.sort();
    mirror.package_list = packages.join(",");
    mirror.config_updates.clone_from(&findings.configs.changed_keys);

    let admitted =
        totals.reports.iter().flat_map(|report| &report.admitted).map(|(node, since)| (node.clone(), *since));
    mirror.node_priority =
        admitted.chain(ledger.tickets.iter().map(|ticket| (ticket.node.clone(), ticket.at))).collect();
    if ledger.complete.is_some() {
        mirror.node_priority.clear();
    }
    mirror.node_order_offset =
        Some(ledger.next_order.saturating_sub(mirror.node_priority.len() as u64)).filter(|left| *left > 0);

    let detail = || totals.reports.iter().flat_map(|report| &report.detail).filter(|_| ledger.size != Size::Large);
    mirror.node_status = detail().map(|(node, one)| (node.clone(), one.status.to_string())).collect();
    let boot_ids = detail().filter(|(_, one)| !one.boot_id.is_empty());
    mirror.node_boot_ids = boot_ids.map(|(node, one)| (node.clone(), one.boot_id.clone())).collect();
    mirror.node_state =
        detail().filter_map(|(node, one)| Some((node.clone(), serde_json::from_str(&one.state).ok()?))).collect();
    if rollout.policy.is_ok() {
        mirror.compartment_statuses = compartments(rollout, findings, totals);
    }
}

pub(super) fn compartments(
    rollout: &RolloutView<'_>,
    findings: &Findings<'_>,
    totals: &Totals<'_>,
) -> BTreeMap<String, CompartmentStatus> {
    let all = rollout.compartments().into_iter().map(|(name, limits)| {
        let census = totals.census(name);
        let state = findings.ledger.compartments.get(name).map_or(BatchState::fresh(), |batch| batch.state);
        let status = CompartmentStatus {
            matched: census.members,
            ceiling: limits.budget.ceiling(census.members),
            in_progress: census.in_progress,
            completed: census.complete,
            progress_percent: (u64::from(census.complete) * 100 / u64::from(census.members.max(1))) as u32,
            batch_state: (limits.strategy.is_some() || rollout.policy == Ok(None)).then_some(state),
        };
        (name.to_owned(), status)
    });
    all.collect()
}

/// Whether someone may be waiting for this change. Others are written at intervals.
pub(super) fn is_urgent(old: &RolloutStatus, new: &RolloutStatus) -> bool {
    let outline = |status: &RolloutStatus| {
        let conditions =
            status.conditions.iter().map(|one| (one.kind.clone(), one.status.clone(), one.observed_generation));
        let batches = status
            .compartment_statuses
            .values()
            .map(|one| one.batch_state.map(|state| (state.current_batch, state.should_stop)));
        let lists = (conditions.collect::<Vec<_>>(), batches.collect::<Vec<_>>(), status.config_updates.clone());
        (status.status.clone(), status.observed_generation, status.node_order_offset == Some(0), lists)
    };
    outline(old) != outline(new) || new.status == Status::Complete.as_str()
}
