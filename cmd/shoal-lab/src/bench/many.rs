//! Many rollouts at once, each on its own pool, among ordinary pods that come and go.

use std::{
    convert::Infallible,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde_json::{Value, json};
use shoal_lab::{
    Lab, Options, api,
    checker::Rules,
    fleet::{self, POOL_LABEL},
    replica::Replica,
};
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::{
    job::Job,
    results::{Measure, Measures, Run},
    trial::{TIMING, until_quiet, until_quiet_for},
    usage,
};

const NODES: usize = 2000;
const ROLLOUTS: usize = 50;
/// Only this one drains and reboots. An old etcd reads every pod of the cluster for each look at a node's pods.
const REBOOTING_POOL: usize = 0;
/// So often, a pod is made and the one before it is deleted.
const CHURN_PERIOD: Duration = Duration::from_millis(200);
/// Longer than the last report or status is put off.
const LONGEST_LULL: Duration = Duration::from_secs(6);
/// Longer than a watch's timeout, so that its cost shows too.
const REST: Duration = Duration::from_secs(90);

pub async fn run(shoal: &Path, pods_a_node: usize) -> Result<Run> {
    let lab = Lab::start(shoal, Options { timing: TIMING, ..Options::nodes(0) }).await?;
    lab.api.create_all((0..NODES).map(node_in_its_pool)).await?;
    lab.api.create_all((0..NODES * pods_a_node).map(|pod| fleet::workload(&format!("app-{pod}"), pod % NODES))).await?;

    let replicas = lab.replicas(1).await?;
    let mut measures = tokio::select! {
        measures = roll_out_and_rest(&lab, &replicas) => measures?,
        Err(error) = churn(&lab), if pods_a_node > 0 => return Err(error),
    };
    let violations = lab.checker.verdict(&Rules::default()).await?.violations.len();
    measures.insert(Measure::Violations, violations as f64);
    Ok(Run { measures, progress: Vec::new() })
}

fn pool_name(index: usize) -> String {
    format!("pool-{index}")
}

fn node_in_its_pool(index: usize) -> Value {
    let mut node = fleet::node(index);
    node["metadata"]["labels"][POOL_LABEL] = json!(pool_name(index % ROLLOUTS));
    node
}

fn job_of(pool: usize) -> Job {
    if pool == REBOOTING_POOL { Job::Rebooting } else { Job::Plain }
}

async fn roll_out_and_rest(lab: &Lab, replicas: &[Replica]) -> Result<Measures> {
    until_quiet(lab).await?;
    let start = Instant::now();
    let mut paths = Vec::new();
    for pool in 0..ROLLOUTS {
        let name = pool_name(pool);
        paths.push(api::path(&lab.api.apply(&job_of(pool).for_pool(&name, &name)).await?));
    }
    for path in paths {
        lab.complete(&path).await?;
    }
    let time = start.elapsed();

    until_quiet_for(lab, LONGEST_LULL).await?;
    let cpu = usage::cpu_seconds(replicas)?;
    let audit = lab.audit();
    sleep(REST).await;
    Ok(Measures::from([
        (Measure::Time, time.as_secs_f64()),
        (Measure::Cpu, cpu),
        (Measure::Memory, usage::peak_memory_mib(replicas)?),
        (Measure::WritesAtRest, audit.writes()?.values().sum::<usize>() as f64),
    ]))
}

/// A scheduler would pass cordoned nodes over, so these pods keep to the pools that never are.
async fn churn(lab: &Lab) -> Result<Infallible> {
    let mut ticks = interval(CHURN_PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut previous = None;
    loop {
        for node in (0..NODES).filter(|node| matches!(job_of(node % ROLLOUTS), Job::Plain)) {
            ticks.tick().await;
            let pod = lab.api.create(&fleet::workload(&format!("brief-{node}"), node)).await?;
            if let Some(path) = previous.replace(api::path(&pod)) {
                lab.api.delete(&path).await?;
            }
        }
    }
}
