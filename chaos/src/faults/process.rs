//! Faults of the replicas' processes.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use shoal_lab::{Lab, eventually, process::Signal};

use super::undo::Undo;
use crate::{replicas::Harm, ring, run::Run, scenario::Target, time::Time};

/// `bound` is how soon the others must work on every shard again.
pub async fn end(run: &mut Run, target: Target, signal: Signal, bound: Option<Time>) -> Result<Undo> {
    if bound.is_some() {
        ring::settled_owners(&run.lab, &run.replicas).await?;
    }
    let picked = run.replicas.pick(target, Harm::Ends, &mut run.rng).await;
    let start = Instant::now();
    for index in &picked {
        run.replicas.end(*index, signal)?;
    }

    let has_survivors = run.replicas.running().next().is_some();
    if has_survivors && let Some(Time(bound)) = bound {
        ring::until_every_shard_works(&run.replicas).await?;
        let took = start.elapsed();
        run.say(format_args!("every shard works again, {took:.2?} after {signal}"));
        ensure!(took <= bound, "that is more than {bound:?}");
    }

    for index in &picked {
        let process = &mut run.replicas.get_mut(*index).process;
        eventually("a replica to exit", async || process.exited().context("it runs")).await?;
    }
    Ok(Undo::Restart(run.replicas.ids(&picked)))
}

pub async fn freeze(run: &mut Run, target: Target) -> Result<Undo> {
    let picked = run.replicas.pick(target, Harm::Disturbs, &mut run.rng).await;
    for index in &picked {
        run.replicas.freeze(*index)?;
    }
    Ok(Undo::Thaw(run.replicas.ids(&picked)))
}

pub async fn restart_in_turn(run: &mut Run) -> Result<Undo> {
    for index in run.replicas.pick(Target::All, Harm::Ends, &mut run.rng).await {
        run.replicas.get_mut(index).stop().await?;
        run.replicas.restart(&run.lab, index).await?;
    }
    Ok(Undo::Nothing)
}

pub async fn scale(run: &mut Run, count: usize) -> Result<Undo> {
    while run.replicas.all().len() > count {
        run.replicas.remove(count).await?;
    }
    for index in run.replicas.all().len()..count {
        run.replicas.add(run.lab.replica(&format!("shoal-{index}")).await?);
    }
    Lab::balanced(run.replicas.all()).await?;
    Ok(Undo::Nothing)
}

/// Starts a second process under the first replica's identity.
pub async fn add_twin(run: &mut Run) -> Result<Undo> {
    let twin = run.lab.replica(&run.replicas.all()[0].identity).await?;
    Ok(Undo::RemoveTwin(run.replicas.add(twin)))
}
