//! A write that lands long after its sender has died (I6).

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::select_all;
use http::Method;
use shoal_lab::process::Signal;
use tokio::time::timeout;

use super::undo::Undo;
use crate::{
    replicas::{Harm, Spared},
    rounds::ROLLOUT,
    run::Run,
    scenario::{Target, WriteKind},
};

const PATIENCE: Duration = Duration::from_secs(120);
/// The spared replica's writes are never held, and it may be the only one to make such a write.
const PATIENCE_BESIDE_THE_SPARED: Duration = Duration::from_secs(5);
/// How often to see that the rollout still has work, without which no write comes.
const WORK_CHECK_PERIOD: Duration = Duration::from_millis(500);

/// Keeps the next such write from landing, and kills the replica that sent it.
pub async fn hold(run: &mut Run, kind: WriteKind) -> Result<Undo> {
    let picked = run.replicas.pick(Target::All, Harm::Ends, &mut run.rng).await;
    let proxies = picked.iter().map(|index| run.replicas.all()[*index].proxy());
    let traps = proxies.map(|proxy| proxy.hold(move |method, path, body| is_of_kind(kind, method, path, body)));
    let mut first_catch = select_all(traps);

    let start = Instant::now();
    loop {
        if let Ok((write, position, _other_traps)) = timeout(WORK_CHECK_PERIOD, &mut first_catch).await {
            let sender = picked[position];
            run.rounds.land_after_this_round(write?);
            run.replicas.end(sender, Signal::SIGKILL)?;
            return Ok(Undo::Restart(vec![run.replicas.id(sender)]));
        }
        if run.replicas.spared == Spared::First && start.elapsed() > PATIENCE_BESIDE_THE_SPARED {
            run.say("only the spared replica makes that write just now");
            return Ok(Undo::Nothing);
        }
        ensure!(start.elapsed() < PATIENCE, "no replica made that write");
        run.rounds.ensure_work(&run.lab).await?;
    }
}

fn is_of_kind(kind: WriteKind, method: &Method, path: &str, body: &str) -> bool {
    let patches = |part: &str| method == Method::PATCH && path.contains(part);
    match kind {
        // The node's ticket is JSON within an annotation, so its quotes are escaped.
        WriteKind::NodeStart => patches("/nodes/") && body.contains(r#"\"open\":true"#) && !body.contains("started"),
        WriteKind::NodeProgress => patches("/nodes/") && body.contains("nodeState_") && body.contains("started"),
        WriteKind::Cordon => patches("/nodes/") && body.contains(r#""unschedulable":true"#),
        WriteKind::Uncordon => patches("/nodes/") && body.contains(r#""unschedulable":null"#),
        WriteKind::PodCreate => method == Method::POST && path.ends_with("/pods") && body.contains("interrupt"),
        WriteKind::PodBind => path.ends_with("/binding"),
        WriteKind::PodDelete => method == Method::DELETE && path.contains("/pods/"),
        WriteKind::Eviction => path.ends_with("/eviction"),
        WriteKind::ConfigMap => method != Method::GET && path.contains("/configmaps"),
        // Only a write with a ticket in it has a trace.
        WriteKind::Ledger => patches("/rollouts/") && body.contains("traceparent"),
        WriteKind::Report => patches("/shardreports/"),
        WriteKind::Status => patches(&format!("/{ROLLOUT}/status")),
        WriteKind::MemberLease => patches("-member-"),
    }
}
