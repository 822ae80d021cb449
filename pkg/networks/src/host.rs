//! Carries a job out on the node.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};

use crate::{
    Settings,
    annotation::Change,
    cri,
    multus::{Command, Delegate},
    planner::{Done, Job},
};

const CALL_TIMEOUT: Duration = Duration::from_secs(20);

async fn in_time<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(CALL_TIMEOUT, call).await.context("no answer in time")?
}

/// Stops at the first failure. If that is an addition's, the job's additions are undone.
pub(crate) async fn perform(settings: Arc<Settings>, job: Job) -> Done {
    let mut done = Done::default();
    let sandbox = match in_time(cri::sandbox(&settings.cri_socket, &job.uid)).await {
        Ok(sandbox) => sandbox,
        Err(error) => {
            let why = format!("cannot find the pod's sandbox through {}: {error:#}", settings.cri_socket.display());
            return Done { failure: job.changes.first().map(|(change, _)| (change.clone(), why)), ..done };
        }
    };
    let delegate = Delegate { socket: &settings.multus_socket, sandbox: &sandbox, pod: &job.pod, uid: &job.uid };
    let mut tried = Vec::new();
    for (change, config) in &job.changes {
        let result = match change {
            Change::Add(request) => {
                tried.push((request, config));
                in_time(delegate.add(request, config))
                    .await
                    .map(|added| done.added.push(added))
                    .with_context(|| format!("cannot add {} of {}", request.interface, request.network()))
            }
            Change::Remove(one) => in_time(delegate.call(Command::Del, &one.interface, config, None))
                .await
                .map(|_| done.removed.push(one.clone()))
                .with_context(|| format!("cannot remove {} of {}", one.interface, one.name)),
        };
        if let Err(error) = result {
            let why = format!("{error:#}");
            // A plugin deletes by name, and an interface that was there before is not ours.
            tried.pop_if(|_| matches!(change, Change::Add(_)) && why.contains("exists"));
            done.failure = Some((change.clone(), why));
            break;
        }
    }
    // The failed one too: a plugin may leave part of its work.
    for (request, config) in tried.into_iter().rev().filter(|_| matches!(done.failure, Some((Change::Add(_), _)))) {
        if in_time(delegate.call(Command::Del, &request.interface, config, None)).await.is_ok() {
            done.added.retain(|one| one.interface != request.interface);
        }
    }
    done
}
