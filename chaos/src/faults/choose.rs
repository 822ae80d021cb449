//! Choosing an object for a person to harm.

use anyhow::{Context, Result};
use serde_json::Value;
use shoal_lab::{api, eventually};

use crate::run::Run;

/// One of a collection at random; a cordoned node if there is one.
pub async fn any(run: &mut Run, collection: &str) -> Result<Value> {
    among(run, collection, |_| true).await
}

/// Like [`any`], among those whose name `accept` takes.
pub async fn among(run: &mut Run, collection: &str, accept: impl Fn(&str) -> bool) -> Result<Value> {
    eventually("something to meddle with", async || {
        let mut objects = run.lab.api.list(collection).await?;
        objects.retain(|object| accept(api::name(object)));
        run.rng.shuffle(&mut objects);
        objects.into_iter().max_by_key(|object| object["spec"]["unschedulable"] == true).context("there is none")
    })
    .await
}
