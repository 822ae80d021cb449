//! Faults that a person makes: deleting and editing shoal's objects, and changing the fleet.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shoal_lab::{api, eventually, fleet};

use crate::{
    run::{LEASES, Run, SHARD_LABEL},
    scenario::Thing,
};

const OWN: &str = "/apis/shoal.dev/v1alpha1/namespaces/skyhook";

impl Run {
    /// One object at random; a cordoned node if there is one.
    async fn choose(&mut self, collection: &str, part: &str) -> Result<Value> {
        let (api, rng) = (&self.lab.api, &mut self.rng);
        eventually("something to meddle with", async || {
            let mut all = api.list(collection).await?;
            all.retain(|one| api::name(one).contains(part));
            rng.shuffle(&mut all);
            all.into_iter().max_by_key(|one| one["spec"]["unschedulable"] == true).context("there is none")
        })
        .await
    }

    pub async fn meddle(&mut self, thing: Thing, delete: bool) -> Result<()> {
        let (collection, part) = match thing {
            Thing::MemberLease => (LEASES.into(), "-member-"),
            Thing::ShardLease => (LEASES.into(), "-shard-"),
            Thing::RingLease => (LEASES.into(), "-ring"),
            Thing::Ledger => (format!("{OWN}/rollouts"), ""),
            Thing::Report => (format!("{OWN}/shardreports"), ""),
            Thing::ShardLabel => ("/api/v1/nodes".into(), ""),
        };
        let object = self.choose(&collection, part).await?;
        let path = format!("{collection}/{}", api::name(&object));
        let patch = match thing {
            Thing::ShardLabel => {
                let count = api::text(&object["metadata"]["labels"][SHARD_LABEL])
                    .rsplit('-')
                    .next()
                    .and_then(|n| n.parse().ok())
                    .unwrap_or(1);
                let wrong = (!delete).then(|| format!("{}-of-{count}", self.rng.u16(..count)));
                json!({"metadata": {"labels": {SHARD_LABEL: wrong}}})
            }
            _ if delete => Value::Null,
            Thing::MemberLease => json!({"metadata": {"labels": null}}),
            Thing::ShardLease => json!({"spec": {"holderIdentity": null}}),
            Thing::RingLease => json!({"metadata": {"annotations": {"shoal.dev/shards": "many"}}}),
            // Both say that the budget is free.
            Thing::Ledger => {
                json!({"spec": {"tickets": [], "lastTicket": 0, "compartments": {"__default__": {"target": 99, "admitted": 0}}}})
            }
            Thing::Report => {
                json!({"spec": {"compartments": {"__default__": {"active": 0, "working": 0, "members": 999}}}})
            }
        };
        let done =
            if patch.is_null() { self.lab.api.delete(&path).await } else { self.lab.api.merge(&path, patch).await };
        // shoal may have deleted it first.
        done.map(drop).or_else(|error| if api::code(&error) == Some(404) { Ok(()) } else { Err(error) })
    }

    /// Makes an idle node's state unreadable until every other node has finished (I10).
    pub async fn corrupt_node(&self) -> Result<()> {
        let (api, key) = (&self.lab.api, &self.key("nodeState"));
        let node = eventually("an idle node", async || {
            let mut nodes = api.list("/api/v1/nodes").await?.into_iter();
            let node = nodes
                .rfind(|node| !node["metadata"]["annotations"].to_string().contains("open"))
                .context("there is none")?;
            let metadata = json!({"resourceVersion": node["metadata"]["resourceVersion"], "annotations": {key: "{"}});
            api.merge(&format!("/api/v1/nodes/{}", api::name(&node)), json!({"metadata": metadata})).await.map(|_| node)
        })
        .await?;
        eventually("the other nodes to finish", async || {
            let unfinished = self.unfinished().await?;
            ensure!(unfinished.iter().all(|name| name == api::name(&node)), "{unfinished:?} have not");
            Ok(())
        })
        .await?;
        let repair = json!({"metadata": {"annotations": {key: node["metadata"]["annotations"][key]}}});
        api.merge(&format!("/api/v1/nodes/{}", api::name(&node)), repair).await.map(drop)
    }

    pub async fn change_fleet(&mut self, delete: bool, create: bool) -> Result<()> {
        let mut index = self.next_node;
        if delete {
            index = api::name(&self.choose("/api/v1/nodes", "").await?)["node-".len()..].parse()?;
            self.lab.api.delete(&fleet::node_path(index)).await?;
            // A machine takes a while to come back. A pod that is bound in that instant is not guarded against.
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        }
        if create {
            self.next_node = self.next_node.max(index + 1);
            self.lab.fleet.add_nodes(index..index + 1).await?;
        }
        Ok(())
    }
}
