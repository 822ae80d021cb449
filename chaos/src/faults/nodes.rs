//! Faults of the fleet: nodes come, go and are damaged.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shoal_lab::{api, eventually, fleet};

use super::{choose, undo::Undo};
use crate::{
    rounds::{NODES, index_of},
    run::Run,
};

/// A machine takes a while to come back. A pod that is bound in that instant is not guarded against.
const ABSENCE: Duration = Duration::from_millis(500);

pub async fn add(run: &mut Run) -> Result<Undo> {
    let index = run.next_node;
    run.next_node += 1;
    run.lab.fleet.add_nodes(index..index + 1).await?;
    Ok(Undo::Nothing)
}

pub async fn delete(run: &mut Run) -> Result<Undo> {
    delete_one(run).await?;
    Ok(Undo::Nothing)
}

pub async fn recreate(run: &mut Run) -> Result<Undo> {
    let index = delete_one(run).await?;
    run.lab.fleet.add_nodes(index..index + 1).await?;
    Ok(Undo::Nothing)
}

/// Returns its index.
async fn delete_one(run: &mut Run) -> Result<usize> {
    let index = index_of(&choose::any(run, NODES).await?)?;
    run.lab.api.delete(&fleet::node_path(index)).await?;
    tokio::time::sleep(ABSENCE).await;
    Ok(index)
}

/// Makes an idle node's state unreadable until every other node has finished (I10).
pub async fn corrupt(run: &Run) -> Result<Undo> {
    let key = &run.rounds.node_key("nodeState");
    let intact = eventually("an idle node", async || {
        let node = run.lab.api.list(NODES).await?.into_iter().rfind(is_idle).context("there is none")?;
        // With its version, in case it has been admitted since.
        let metadata = json!({"resourceVersion": node["metadata"]["resourceVersion"], "annotations": {key: "{"}});
        run.lab.api.merge(&path(&node), json!({"metadata": metadata})).await?;
        Ok(node)
    })
    .await?;

    eventually("the other nodes to finish", async || {
        let unfinished = run.rounds.unfinished(&run.lab).await?;
        ensure!(unfinished.iter().all(|name| name == api::name(&intact)), "{unfinished:?} have not");
        Ok(())
    })
    .await?;

    let repair = json!({"metadata": {"annotations": {key: intact["metadata"]["annotations"][key]}}});
    run.lab.api.merge(&path(&intact), repair).await?;
    Ok(Undo::Nothing)
}

/// It has no open ticket.
fn is_idle(node: &Value) -> bool {
    !node["metadata"]["annotations"].to_string().contains("open")
}

fn path(node: &Value) -> String {
    format!("{NODES}/{}", api::name(node))
}
