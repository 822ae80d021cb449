//! Today's commands and replicas, on a real API server whose etcd holds what a release left there.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    time::Instant,
};

use anyhow::{Result, ensure};
use serde_json::Value;
use shoal_lab::{
    Lab, api,
    checker::{Rules, Verdict},
    eventually,
    fleet::{self, POOL_LABEL},
    replica::Replica,
};
use shoal_release::{
    interface,
    release::Release,
    scene::{self, HALTING, HOOK, Node, POOLS, Pool, Role, WRIGHT},
    snapshot::{Moment, Snapshot},
};

const STAGES: [&str; 6] =
    ["kernel:apply", "kernel:config", "kernel:interrupt", "kernel:post-interrupt", "tuning:apply", "tuning:config"];

struct Restored {
    release: Release,
    moment: Moment,
    snapshot: Snapshot,
    lab: Lab,
}

impl Restored {
    async fn new(release: Release, moment: Moment) -> Result<Self> {
        let lab = scene::empty_lab(Path::new(env!("CARGO_BIN_EXE_shoal"))).await?;
        let snapshot = Snapshot::read(&release, moment)?;
        snapshot.restore(&lab).await?;
        Ok(Self { release, moment, snapshot, lab })
    }

    fn said(&self, command: &str) -> Result<Value> {
        self.release.read_json(&self.moment.file(&format!("said/{command}")))
    }

    /// Today's commands read from ledgers, reports, Leases and nodes all that the release's did.
    async fn assert_says_the_same(&self, command: &str) -> Result<()> {
        assert_includes(&scene::ask(&self.lab, &[command]).await?, &self.said(command)?, command);
        Ok(())
    }

    /// Starts two replicas, and waits until every shard has made a pass and every rollout has been summed up.
    async fn take_over(&self) -> Result<Vec<Replica>> {
        let replicas = vec![self.lab.replica("today-0").await?, self.lab.replica("today-1").await?];
        eventually("the replicas to take over", async || {
            let scrapes = [replicas[0].metrics().await?, replicas[1].metrics().await?];
            let shows = |metric, label: String| scrapes.iter().any(|one| one.sum_where(metric, &label) > 0.0);
            for (controller, count) in [("rollout", 4), ("scaler", 5)] {
                for shard in 0..count {
                    let label = format!(r#"controller="{controller}",shard="{shard}""#);
                    ensure!(shows("shoal_passes_total", label), "shard {shard} of {controller} has made no pass");
                }
            }
            for Pool { name, .. } in POOLS {
                ensure!(shows("shoal_rollout_nodes", format!(r#"rollout="{name}""#)), "{name} is not summed up");
            }
            Ok(())
        })
        .await?;
        Ok(replicas)
    }

    /// What a replica cannot read, it deletes and makes anew.
    async fn assert_none_replaced(&self, collection: &str) -> Result<()> {
        for stored in self.snapshot.objects(collection) {
            let path = api::path(stored);
            assert_eq!(self.lab.api.get(&path).await?["metadata"]["uid"], stored["metadata"]["uid"], "{path}");
        }
        Ok(())
    }

    async fn verdict(&self) -> Result<Verdict> {
        self.lab.checker.verdict(&Rules::budget(WRIGHT.budget)).await?.ok()
    }
}

/// Objects may have gained fields.
fn assert_includes(today: &Value, released: &Value, at: &str) {
    match (today, released) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, field) in fields {
                assert_includes(&today[name], field, &format!("{at}.{name}"));
            }
        }
        (Value::Array(today), Value::Array(released)) if today.len() == released.len() => {
            for (index, (today, released)) in today.iter().zip(released).enumerate() {
                assert_includes(today, released, &format!("{at}[{index}]"));
            }
        }
        _ => assert_eq!(today, released, "{at}"),
    }
}

/// The stages whose pods a node has from the middle of the rollout on. The pod that it has then is the first.
fn stages_left(node: Node) -> Vec<&'static str> {
    match (node.role, node.pool) {
        (Role::Finished, _) => Vec::new(),
        // A NodeWright keeps the pod that failed, and a retry makes another.
        (Role::Failing, HALTING) => vec!["driver:config"; 2],
        (Role::Failing, WRIGHT) => [&STAGES[1..2], &STAGES[1..]].concat(),
        (Role::Failing, _) => STAGES[1..].to_vec(),
        (_, HALTING) => vec!["driver:apply", "driver:config"],
        (Role::Rebooted, _) => STAGES[3..].to_vec(),
        (Role::Rebooting, _) => STAGES[2..].to_vec(),
        (Role::DrainBlocked | Role::Limited | Role::Queued | Role::Ignored | Role::Tainted, _) => STAGES.to_vec(),
    }
}

#[tokio::test]
async fn a_rollout_goes_on_from_where_the_release_left_it() -> Result<()> {
    for release in Release::all()? {
        let restored = Restored::new(release, Moment::MidRollout).await?;
        let lab = &restored.lab;
        restored.assert_says_the_same("shards").await?;
        restored.assert_says_the_same("status").await?;
        for (node, said) in serde_json::from_value::<BTreeMap<String, Value>>(restored.said("explain")?)? {
            assert_includes(&scene::ask(lab, &["explain", &node]).await?, &said, &node);
        }
        let restored_pods = restored.verdict().await?.runs.len();

        let replicas = restored.take_over().await?;
        scene::until_stuck(lab).await?;
        restored.assert_none_replaced("pods").await?;
        assert_same_holders(&restored).await?;
        interface::routes(&replicas[0]).await.check(&restored.release)?;
        eventually("every metric", async || interface::metrics(&replicas).await?.check(&restored.release)).await?;

        let unblocked = Instant::now();
        scene::unblock(lab).await?;
        let verdict = restored.verdict().await?;
        let early = verdict.runs.iter().filter(|run| run.bound < unblocked).count();
        assert_eq!(early, restored_pods, "a stage started in spite of a halt, a failure or a block");
        for node in scene::nodes() {
            let stages = stages_left(node);
            assert_eq!(verdict.stages(&node.name()), stages, "{node:?}");
            assert_eq!(verdict.reboots[&node.name()], usize::from(stages.contains(&"kernel:interrupt")), "{node:?}");
        }
        assert_eq!(verdict.still_cordoned, [""; 0]);
        restored.assert_none_replaced("ledgers").await?;
    }
    Ok(())
}

/// Each node keeps its slot under a DisruptionLimit, by the claim that the release made for it.
async fn assert_same_holders(restored: &Restored) -> Result<()> {
    let holders = |limit: &Value| -> BTreeSet<String> {
        let holders = api::items(&limit["status"]["holders"]).iter();
        holders.map(|holder| format!("{} {} {}", holder["node"], holder["domain"], holder["claims"])).collect()
    };
    for stored in restored.snapshot.objects("limits") {
        assert_eq!(holders(&restored.lab.api.get(&api::path(stored)).await?), holders(stored));
    }
    Ok(())
}

#[tokio::test]
async fn the_tickets_that_the_release_issued_are_taken() -> Result<()> {
    for release in Release::all()? {
        let restored = Restored::new(release, Moment::Admitting).await?;
        let _replicas = restored.take_over().await?;

        let ledgers = restored.snapshot.objects("ledgers");
        let tickets: Vec<_> = ledgers.iter().flat_map(|ledger| api::items(&ledger["spec"]["tickets"])).collect();
        assert!(tickets.len() >= WRIGHT.budget);
        for ticket in tickets {
            // A ticket that was issued anew would begin another trace.
            let trace = eventually("a node to take its ticket", async || {
                let explained = scene::ask(&restored.lab, &["explain", api::text(&ticket["node"])]).await?;
                Ok(serde_json::from_value::<String>(explained["rollouts"][0]["traceId"].clone())?)
            });
            assert!(api::text(&ticket["traceparent"]).contains(&trace.await?), "{ticket}");
        }
        restored.verdict().await?;
        restored.assert_none_replaced("ledgers").await?;
    }
    Ok(())
}

#[tokio::test]
async fn what_the_release_finished_stays_finished() -> Result<()> {
    for release in Release::all()? {
        let restored = Restored::new(release, Moment::AtRest).await?;
        let lab = &restored.lab;
        restored.assert_says_the_same("shards").await?;
        restored.assert_says_the_same("status").await?;
        let _replicas = restored.take_over().await?;

        // A new node in each pool shows that the replicas do work, and makes them conclude anew about all nodes.
        let mut expected = Vec::new();
        for (pool, index) in [(WRIGHT, 30), (HOOK, 31)] {
            let mut node = serde_json::to_value(fleet::node(index))?;
            node["metadata"]["labels"][POOL_LABEL] = pool.name.into();
            lab.api.create(&node).await?;
            lab.api.until(pool.url, "the new node", |one| one["status"]["completeNodes"] == "10/10").await?;
            lab.complete(pool.url).await?;

            let ledger = restored.snapshot.objects("ledgers").iter().find(|one| api::name(one) == pool.name);
            let order = ledger.map(|ledger| ledger["spec"]["nextOrder"].to_string());
            expected.extend(STAGES.map(|_| (fleet::node_name(index), order.clone())));
        }
        let runs = restored.verdict().await?.runs;
        assert_eq!(runs.into_iter().map(|run| (run.pod.node, Some(run.order))).collect::<Vec<_>>(), expected);

        restored.assert_none_replaced("ledgers").await?;
        restored.assert_none_replaced("configmaps").await?;
        for collection in ["configmaps", "skyhooks"] {
            assert_same_annotations(&restored, collection).await?;
        }
    }
    Ok(())
}

/// A package's revision and changed keys, and a Skyhook's mark that it is superseded.
async fn assert_same_annotations(restored: &Restored, collection: &str) -> Result<()> {
    for stored in restored.snapshot.objects(collection) {
        let today = restored.lab.api.get(&api::path(stored)).await?;
        for key in ["shoal.dev/revision", "shoal.dev/changed-keys", "shoal.dev/superseded"] {
            let value = |object: &Value| object["metadata"]["annotations"][key].clone();
            assert_eq!(value(&today), value(stored), "{key} of {}", api::name(stored));
        }
    }
    Ok(())
}
