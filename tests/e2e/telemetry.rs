//! Traces, logs and metrics, as their consumers get them.

use std::{collections::BTreeSet, fs, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shoal_lab::{
    Lab, Options,
    api::{self, items, text},
    assets::Sources,
    collector::{Collector, Span},
    eventually,
    fleet::{Behaviour, node_name},
    process::run,
    replica::Replica,
    workspace,
};
use shoal_runtime::Ring;

use crate::{SHORT_LEASE, apply, commands::json_of, lab};

const SECRET: &str = "hunter2";

async fn traced(lab: &Lab, identity: &str, endpoint: &str, protocol: &str) -> Result<Replica> {
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
        ("OTEL_BSP_SCHEDULE_DELAY", "50"),
        ("LOG_LEVEL", "debug"),
    ];
    let mut replica = lab.spawn(identity, |command| _ = command.envs(variables)).await?;
    replica.ready().await.map(|()| replica)
}

#[tokio::test]
async fn one_nodes_journey_is_one_trace_across_two_replicas_and_a_kill() -> Result<()> {
    let (lab, collector) = (lab(Options::nodes(1).flags(&[SHORT_LEASE])).await?, Collector::start().await?);
    let mut replicas = vec![
        traced(&lab, "a", &collector.url, "grpc").await?,
        traced(&lab, "b", &collector.url, "http/protobuf").await?,
    ];
    let (held, node) = (Lab::balanced(&replicas).await?, node_name(0));
    let worker =
        held.iter().position(|shards| shards.contains(&Ring::new(Default::default()).shard_of(&node).0)).unwrap();
    lab.fleet.script(|pod| if pod.stage == "config" { Behaviour::Hang } else { Behaviour::Succeed });
    let package = format!(
        "version: '1', image: example.com/k, interrupt: {{type: reboot}}, env: [{{name: A, value: {SECRET}}}], configMap: {{a: {SECRET}}}"
    );
    let path = apply(&lab, "r", &format!("packages: {{kernel: {{{package}}}}}")).await?;
    let journey = async |last: &str| {
        eventually(last, async || {
            let explained = json_of(&lab, &["explain", &node]).await?;
            let mut spans = collector.spans();
            spans.retain(|span| span.trace == explained["rollouts"][0]["traceId"]);
            ensure!(["admit to r", last].iter().all(|name| spans.iter().any(|span| span.name == *name)), "{spans:#?}");
            Ok(spans)
        })
        .await
    };
    journey("running kernel config").await?;
    replicas[worker].kill()?;
    lab.fleet.script(|_| Behaviour::Succeed);
    lab.complete(&path).await?;

    let spans = journey("complete, uncordon").await?;
    let roots: Vec<_> = spans.iter().filter(|span| span.parent.is_empty()).collect();
    assert_eq!(
        roots.iter().map(|root| (&*root.name, &root.attributes["about"])).collect::<Vec<_>>(),
        [("admit to r", &node)]
    );
    let (writes, steps): (Vec<_>, Vec<_>) =
        spans.iter().filter(|span| !span.parent.is_empty()).partition(|span| span.name == "write");
    assert!(steps.iter().all(|step| step.parent == roots[0].id));
    assert_eq!(
        writes.iter().filter(|write| write.attributes.get("subresource").is_some_and(|one| one == "binding")).count(),
        4
    );
    let senders: BTreeSet<_> =
        steps.iter().map(|span| (&*span.attributes["service.instance.id"], span.by_grpc)).collect();
    assert_eq!(senders, [("a", true), ("b", false)].into());

    // The API server quotes the value that it refuses.
    let refused = format!("packages: {{bad: {{version: '1', image: i, env: [{{name: 'A=B', value: {SECRET}}}]}}}}");
    let refused = apply(&lab, "refused", &refused).await?;
    lab.api.until(&refused, "the refusal", |one| !api::condition(one, "PodRejected").is_null()).await?;
    replicas[1 - worker].stop().await?;
    let (all, log) = (collector.spans(), replicas[1 - worker].process.log());
    assert!(!log.contains(SECRET) && all.iter().all(|span| !span.dump.contains(SECRET)));

    let children =
        |parent: &Span| all.iter().filter(|span| span.parent == parent.id).map(|span| &*span.name).collect::<Vec<_>>();
    let pass =
        all.iter().rfind(|span| span.attributes.get("trigger").is_some_and(|trigger| trigger == "whole")).unwrap();
    assert!(
        ["shard", "epoch", "events", "objects", "writes"]
            .iter()
            .all(|key| pass.attributes[*key].parse::<u64>().is_ok())
    );
    assert_eq!(children(pass), ["observe", "plan", "execute"]);
    let lines = log.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    let revoked = lines.iter().find(|line| line["message"] == "revoked a silent member").context("no such line")?;
    let span = all
        .iter()
        .find(|span| span.trace == revoked["trace_id"] && span.id == revoked["span_id"])
        .context("no such span")?;
    assert_eq!((&*span.name, &*span.attributes["change"]), ("lease", "revoke"));
    Ok(())
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_nothing_up_and_promtool_accepts_the_metrics() -> Result<()> {
    let (lab, silent) =
        (lab(Options::nodes(10).flags(&[SHORT_LEASE])).await?, std::net::TcpListener::bind("127.0.0.1:0")?);
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*format!("http://{}", silent.local_addr()?)),
        // Longer than the test's patience, and with a queue that fills at once.
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "8"),
    ];
    let mut replica = lab.spawn("a", |command| _ = command.envs(variables)).await?;
    lab.complete(&apply(&lab, "r", crate::PLAIN).await?).await?;
    silent.set_nonblocking(true)?;
    let _attempt = silent.accept().context("it never tried to export")?;

    let metrics = replica.metrics().await?;
    assert!(!metrics.0.contains("node-0"), "a label names a node");
    let (promtool, scrape) = (Sources::from_env()?.promtool()?, lab.cluster.sandbox.path("metrics"));
    fs::write(&scrape, &metrics.0)?;
    let checked = Command::new(&promtool).args(["check", "metrics"]).stdin(fs::File::open(scrape)?).output()?;
    // It dislikes gauges that end in `_count`, but the peer's names are a contract.
    let is_peers = |line: &&str| {
        (line.starts_with("nodewright_") || line.starts_with("skyhook_")) && line.contains(r#""_count" suffix"#)
    };
    let remarks = String::from_utf8(checked.stderr)?;
    assert_eq!(remarks.lines().filter(|line| !is_peers(line)).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(checked.status.code(), Some(3), "that is its code for lints alone");

    let read = |file: &str| fs::read_to_string(workspace().join("deploy/chart/monitoring").join(file));
    let (dashboard, alerts) = (read("dashboard.json")?, read("alerts.yaml")?);
    let words =
        [&dashboard, &alerts].into_iter().flat_map(|text| text.split(|c: char| !c.is_ascii_lowercase() && c != '_'));
    let named: BTreeSet<_> = words.filter(|word| word.starts_with("shoal_")).collect();
    assert!(named.len() > 10);
    assert_eq!(named.into_iter().filter(|name| metrics.samples(name).next().is_none()).collect::<Vec<_>>(), [""; 0]);

    let dashboard: Value = serde_json::from_str(&dashboard)?;
    let queries = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    let rules = queries.enumerate().map(
        |(n, query)| json!({"record": format!("q{n}"), "expr": text(&query["expr"]).replace("$__rate_interval", "1m")}),
    );
    let file = lab.cluster.sandbox.path("queries.json");
    fs::write(&file, json!({"groups": [{"name": "dashboard", "rules": rules.collect::<Value>()}]}).to_string())?;
    run(Command::new(&promtool).args(["check", "rules"]).arg(file))?;
    replica.stop().await
}

#[test]
fn the_alerts_pass_their_unit_tests() -> Result<()> {
    let mut promtool = Command::new(Sources::from_env()?.promtool()?);
    let verdict = run(promtool.args(["test", "rules", "alerts.yaml"]).current_dir(workspace().join("tests")))?;
    assert!(verdict.contains("SUCCESS"));
    Ok(())
}
