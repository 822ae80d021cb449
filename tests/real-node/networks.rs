//! The chart's DaemonSet gives a running pod an interface, through the real CRI and real CNI plugins.

use std::{
    io::Write,
    process::{Command, Stdio},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, ensure};
use axum::{Router, http::StatusCode, routing::post};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use shoal_lab::{
    Lab,
    api::{self, text},
    eventually,
    node::{CNI_PLUGINS, NODE, images},
    process,
};

use crate::{IMAGE, chart, say};

const REQUESTS: &str = "k8s.v1.cni.cncf.io/networks";
const VERSION: &str = "k8s.cni.cncf.io/v1";

/// What the Multus daemon does for `/delegate`: it runs the plugin that the configuration names.
fn delegate(request: &Value) -> Result<String> {
    let config = BASE64_STANDARD.decode(text(&request["config"]))?;
    let mut plugin =
        Command::new(format!("{CNI_PLUGINS}/{}", text(&serde_json::from_slice::<Value>(&config)?["type"])));
    plugin.envs(request["env"].as_object().context("no env")?.iter().map(|(name, value)| (name, text(value))));
    plugin
        .env("CNI_PATH", CNI_PLUGINS)
        .env("CNI_ARGS", format!("IgnoreUnknown=true;{}", text(&request["env"]["CNI_ARGS"])));
    let mut running = plugin.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    running.stdin.take().context("no input")?.write_all(&config)?;
    let output = running.wait_with_output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    Ok(json!({"Result": serde_json::from_slice::<Value>(&output.stdout).ok()}).to_string())
}

fn definition(name: &str, config: Value) -> Value {
    let (metadata, spec) = (json!({"name": name, "namespace": "default"}), json!({"config": config.to_string()}));
    json!({"apiVersion": VERSION, "kind": "NetworkAttachmentDefinition", "metadata": metadata, "spec": spec})
}

pub async fn run(lab: &Lab) -> Result<()> {
    let calls = Arc::new(Mutex::new(Vec::<Value>::new()));
    let noted = calls.clone();
    let multus = post(async move |body: String| {
        let request: Value = serde_json::from_str(&body).unwrap();
        noted.lock().unwrap().push(request["env"].clone());
        delegate(&request).map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))
    });
    std::fs::create_dir_all("/run/multus")?;
    let socket = tokio::net::UnixListener::bind("/run/multus/multus.sock")?;
    tokio::spawn(axum::serve(socket, Router::new().route("/delegate", multus)).into_future());

    lab.api.apply_all(&[api::open_crd(VERSION, "NetworkAttachmentDefinition", true)]).await?;
    let bridge = |subnet: &str| json!({"cniVersion": "1.0.0", "type": "bridge", "bridge": "extra", "ipam": {"type": "host-local", "subnet": subnet}});
    let good = definition("storage", bridge("10.245.0.0/24"));
    lab.api.apply_all(&[good.clone(), definition("broken", bridge("none"))]).await?;
    let pod = |name: &str, node: &str| {
        let spec = json!({"nodeName": node, "terminationGracePeriodSeconds": 0, "containers": [{"name": "app", "image": images::PAUSE}]});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"}, "spec": spec})
    };
    let (audit, path) = (lab.audit(), api::path(&lab.api.create(&pod("dynamic", NODE)).await?));
    chart::deploy(lab, "install", IMAGE, &["controllers.rollout=false,controllers.networks=true"])?;
    chart::address_of(lab, "networks").await?;
    let running = lab.api.until(&path, "the pod to run", |pod| pod["status"]["phase"] == "Running").await?;

    let status = |pod: &Value| {
        serde_json::from_str::<Value>(text(&pod["metadata"]["annotations"]["k8s.v1.cni.cncf.io/network-status"]))
            .unwrap_or_default()
    };
    let ask =
        async |networks: &str| lab.api.merge(&path, json!({"metadata": {"annotations": {REQUESTS: networks}}})).await;
    let interfaces = || {
        let netns = format!("--net={}", text(&calls.lock().unwrap()[0]["CNI_NETNS"]));
        process::run(Command::new("nsenter").args([&netns, "ip", "-brief", "address"]))
    };
    ask("storage@data").await?;
    let attached = status(&lab.api.until(&path, "the attachment", |pod| status(pod)[0]["interface"] == "data").await?);
    let listed = interfaces()?;
    let has = |name: &str, ip: &Value| {
        listed.lines().any(|line| line.starts_with(name) && line.contains(&format!(" {}/24", text(ip))))
    };
    assert!(has("data", &attached[0]["ips"][0]) && has("eth0", &running["status"]["podIP"]), "{listed}");
    assert!(attached[0]["name"] == "default/storage" && attached[0]["mac"].is_string());
    say("an interface appeared in a running pod");

    ask("storage@data, storage@more, broken").await?;
    eventually("a failure to undo its pass", async || {
        let calls: Vec<_> = calls
            .lock()
            .unwrap()
            .iter()
            .map(|one| format!("{} {}", text(&one["CNI_COMMAND"]), text(&one["CNI_IFNAME"])))
            .collect();
        ensure!(
            calls.starts_with(&["ADD data", "ADD more", "ADD net1", "DEL net1", "DEL more"].map(String::from)),
            "{calls:?}"
        );
        Ok(())
    })
    .await?;
    lab.api.delete(&api::path(&good)).await?;
    ask("").await?;
    lab.api.until(&path, "the detachment", |pod| status(pod) == json!([])).await?;
    assert_eq!(interfaces()?.lines().map(|line| &line[..2]).collect::<Vec<_>>(), ["lo", "et"]);
    say("it went again, though its definition was gone");

    let requests = audit.requests()?;
    let own = || requests.iter().filter(|one| one.user.ends_with(":shoal-networks"));
    let reads: Vec<_> = own().filter(|one| one.resource == "pods" && one.verb != "patch").collect();
    assert!(
        reads.len() >= 2
            && reads.iter().all(|one| one.uri.contains(&format!("fieldSelector=spec.nodeName%3D{NODE}%2C"))),
        "{reads:?}"
    );
    assert!(own().all(|one| !one.is_lease()));
    say(format_args!("all {} of its reads of pods name its own node, and it uses no Lease", reads.len()));
    lab.api.delete(&path).await?;
    chart::uninstall(lab).await
}
