//! What 600 TLSRoutes cost a proxy that starts.

use std::{
    fs,
    net::SocketAddr,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::Value;
use shoal_lab::{Lab, api, eventually, process::free_port, replica::Replica};

use crate::{
    routes::{self, route},
    say,
    traffic::passed_to,
};

const ROUTES: usize = 600;

fn numbered(index: usize) -> Value {
    route(&format!("r{index}"), &[&format!("r{index}.test")], &[(["a", "b"][index % 2], 1)])
}

/// A proxy outside any pod, and its TLS address.
fn spawn(lab: &Lab, flags: &[&str]) -> Result<(Replica, SocketAddr)> {
    let [http, tls, address] = [free_port()?, free_port()?, free_port()?].map(|port| format!("127.0.0.1:{port}"));
    let mut command = lab.command(&lab.kubeconfig()?);
    command
        .args(["proxy", "--ingress-class", "shoal", "--http", &http, "--tls", &tls, "--listen", &address])
        .args(flags);
    let process = lab.cluster.sandbox.spawn("proxy", &mut command)?;
    Ok((Replica { identity: "proxy".into(), address, process, proxy: None }, tls.parse()?))
}

pub async fn six_hundred_routes(lab: &Lab) -> Result<()> {
    lab.api.create_all((0..ROUTES).map(numbered)).await?;
    let (mut proxy, tls) = spawn(lab, &[])?;
    proxy.ready().await?;
    assert_eq!([passed_to(tls, "r0.test")?, passed_to(tls, "r599.test")?], ["a", "b"]);
    // Their statuses, which the controller is writing meanwhile, must cost it nothing either.
    lab.api
        .until(&format!("/apis/{}/namespaces/default/gateways/gate", routes::GATEWAYS), "the count", |one| {
            one["status"]["listeners"][0]["attachedRoutes"] == ROUTES
        })
        .await?;
    eventually("every status", async || {
        ensure!(
            lab.api.list(&api::collection(&numbered(0))).await?.iter().all(|one| one["status"]["parents"].is_array())
        );
        Ok(())
    })
    .await?;
    let metrics = proxy.metrics().await?;
    let (passes, loads) = (metrics.sum("shoal_passes_total"), metrics.sum("shoal_proxy_reloads_total"));
    assert!(passes <= 3.0 && loads == 1.0, "{passes} passes, {loads} loads");
    say(format_args!("{ROUTES} TLSRoutes cost a new proxy {passes} passes and {loads} load"));
    proxy.stop().await?;
    assert!(passed_to(tls, "r0.test").is_err(), "NGINX outlives the proxy");
    Ok(())
}

/// The CPU seconds and the proportional MiB of a process and all under it, those that ended included.
fn usage(pid: u32) -> (f64, f64) {
    let read = |path: String| fs::read_to_string(path).unwrap_or_default();
    let (stat, memory) = (read(format!("/proc/{pid}/stat")), read(format!("/proc/{pid}/smaps_rollup")));
    let ticks: f64 =
        stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(4).flat_map(str::parse::<f64>).sum();
    let kib: f64 = memory
        .lines()
        .filter_map(|line| line.strip_prefix("Pss:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok())
        .sum();
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let children: String = threads.map(|thread| read(format!("{}/children", thread.path().display()))).collect();
    children
        .split_whitespace()
        .flat_map(str::parse)
        .map(usage)
        .fold((ticks / 100.0, kib / 1024.0), |sum, one| (sum.0 + one.0, sum.1 + one.1))
}

/// Samples the proxy while `work` runs, and prints its cost.
async fn measure(what: &str, proxy: &Replica, work: impl Future<Output = Result<()>>) -> Result<()> {
    let (start, mut samples, mut work) = (Instant::now(), vec![(Duration::ZERO, (0.0, 0.0))], std::pin::pin!(work));
    loop {
        let done = tokio::time::timeout(Duration::from_millis(20), &mut work).await;
        samples.push((start.elapsed(), usage(proxy.process.id())));
        if done.is_ok() {
            break done??;
        }
    }
    let in_a_second = samples.iter().filter_map(|(from, (cpu, _))| {
        Some(samples.iter().rfind(|(to, _)| *to <= *from + Duration::from_secs(1))?.1.0 - cpu)
    });
    let (peak, memory) =
        (in_a_second.fold(0.0, f64::max), samples.iter().map(|(_, (_, mib))| *mib).fold(0.0, f64::max));
    let (loads, cpu) = (proxy.metrics().await?.sum("shoal_proxy_reloads_total"), usage(proxy.process.id()).0);
    say(format_args!(
        "{what}: {loads} loads in {:.1?}, {cpu:.2} s of CPU, {peak:.2} cores in the busiest second, {memory:.0} MiB at the peak",
        start.elapsed()
    ));
    Ok(())
}

/// The baseline is the same proxy with no minimum interval, and given each route only once it has loaded the last.
pub async fn beside_a_baseline(lab: &Lab) -> Result<()> {
    let loaded = async |proxy: &Replica, loads: usize| {
        eventually("a load", async || {
            ensure!(proxy.metrics().await?.sum("shoal_proxy_reloads_total") == loads as f64);
            Ok(())
        })
        .await
    };
    routes::prepare(lab).await?;
    let (mut eager, _) = spawn(lab, &["--min-interval=0"])?;
    let one_by_one = async {
        for index in 0..ROUTES {
            loaded(&eager, index + 1).await?;
            lab.api.create(&numbered(index)).await?;
        }
        loaded(&eager, ROUTES + 1).await
    };
    measure("a rebuild for every route", &eager, one_by_one).await?;
    eager.stop().await?;
    let (mut proxy, _) = spawn(lab, &[])?;
    measure("coalesced", &proxy, loaded(&proxy, 1)).await?;
    proxy.stop().await
}
