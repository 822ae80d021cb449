//! `cargo demo`.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use shoal_lab::{Lab, Options, api, build_shoal, checker::Rules, fleet::Timing, replica::Replica};

const NODES: usize = 120;
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Args {
    /// Leave the cluster up until Ctrl-C, and print how to reach it
    #[arg(long)]
    keep: bool,
}

pub async fn run(args: Args) -> Result<()> {
    println!("Building shoal, and starting etcd, kube-apiserver and kube-controller-manager");
    let timing = Timing { stage: Duration::from_millis(200), reboot: Duration::from_secs(1) };
    let lab = Lab::start(&build_shoal()?, Options { timing, ..Options::nodes(NODES) }).await?;
    lab.fleet.add_workloads(0..NODES).await?;
    println!(
        "Starting 3 replicas over {NODES} nodes. A new ring waits one Lease duration (8 s) before it takes shards"
    );
    let mut replicas = lab.replicas(3).await?;

    println!("Applying examples/kernel-tuning.yaml: 3 packages, a reboot, a budget of 10%");
    let manifest = std::fs::read_to_string(shoal_lab::workspace().join("examples/kernel-tuning.yaml"))?;
    let rollout = lab.api.apply(&api::documents(&manifest)?[0]).await?;
    let style = ProgressStyle::with_template("{bar:40.green} {pos}/{len} nodes  {elapsed}\n{msg}")?;
    let bar = ProgressBar::new(NODES as u64).with_style(style);
    let (start, mut told) = (Instant::now(), (usize::MAX, String::new()));
    while bar.position() < NODES as u64 {
        ensure!(
            start.elapsed() < PATIENCE,
            "the rollout did not finish; logs are in {}",
            lab.cluster.sandbox.keep_logs().display()
        );
        let complete = lab.checker.complete(api::name(&rollout));
        if complete >= NODES / 2 && replicas[1].process.exited().is_none() {
            replicas[1].kill()?;
            bar.suspend(|| println!("SIGKILL to {}; its shards move once its Lease has expired", replicas[1].identity));
        }
        let owners = owners(&replicas).await;
        bar.set_position(complete as u64);
        bar.set_message(format!("  {} cordoned\n{owners}", lab.checker.cordoned()));
        // Without a terminal there is no bar, so say the same in lines.
        if bar.is_hidden() && (complete / 12, &owners) != (told.0, &told.1) {
            println!("[{:>3} s] {complete}/{NODES} nodes complete", start.elapsed().as_secs());
            (owners != told.1).then(|| println!("{owners}"));
            told = (complete / 12, owners);
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    bar.finish();

    lab.complete(&api::path(&rollout)).await?;
    let verdict = lab.checker.verdict(&Rules { cordon_first: true, ..Rules::budget(NODES / 10) }).await?;
    println!("\nComplete in {} s. The checker's verdict:\n{verdict}", start.elapsed().as_secs());
    if args.keep {
        println!(
            "\nThe cluster stays up until Ctrl-C. In another terminal:\n  export KUBECONFIG={}",
            lab.kubeconfig()?.display()
        );
        println!("  kubectl get nodewrights\n  kubectl get leases -n skyhook");
        tokio::signal::ctrl_c().await?;
    }
    verdict.ok().map(drop)
}

async fn owners(replicas: &[Replica]) -> String {
    let mut lines = Vec::new();
    for replica in replicas {
        let shards = replica
            .metrics()
            .await
            .map(|metrics| metrics.owned().iter().map(u16::to_string).collect::<Vec<_>>().join(" "));
        lines.push(format!(
            "  {}  {}",
            replica.identity,
            shards.map_or("dead".into(), |shards| format!("shards {shards}"))
        ));
    }
    lines.join("\n")
}
