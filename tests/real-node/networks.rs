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
    audit::Audit,
    eventually,
    node::{CNI_PLUGINS, NODE, images},
    process,
};

use crate::{
    gateway::object,
    progress::say,
    release::{self, IMAGE},
};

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

/// Stands in for the Multus daemon.
struct Multus {
    /// The CNI variables of each call.
    calls: Arc<Mutex<Vec<Value>>>,
}

impl Multus {
    fn start() -> Result<Self> {
        let calls = Arc::new(Mutex::new(Vec::new()));
        let noted = calls.clone();
        let handler = post(async move |body: String| {
            let request: Value = serde_json::from_str(&body).unwrap();
            noted.lock().unwrap().push(request["env"].clone());
            delegate(&request).map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))
        });
        std::fs::create_dir_all("/run/multus")?;
        let socket = tokio::net::UnixListener::bind("/run/multus/multus.sock")?;
        tokio::spawn(axum::serve(socket, Router::new().route("/delegate", handler)).into_future());
        Ok(Self { calls })
    }

    /// Each as its command and its interface.
    fn calls(&self) -> Vec<String> {
        let calls = self.calls.lock().unwrap();
        calls.iter().map(|call| format!("{} {}", text(&call["CNI_COMMAND"]), text(&call["CNI_IFNAME"]))).collect()
    }

    /// What `ip` lists in the pod that the first call was for.
    fn interfaces(&self) -> Result<String> {
        let netns = format!("--net={}", text(&self.calls.lock().unwrap()[0]["CNI_NETNS"]));
        process::run(Command::new("nsenter").args([&netns, "ip", "-brief", "address"]))
    }
}

fn bridge_definition(name: &str, subnet: &str) -> Value {
    let addresses = json!({"type": "host-local", "subnet": subnet});
    let config = json!({"cniVersion": "1.0.0", "type": "bridge", "bridge": "extra", "ipam": addresses});
    object(VERSION, "NetworkAttachmentDefinition", name, json!({"config": config.to_string()}))
}

fn network_status(pod: &Value) -> Value {
    serde_json::from_str(text(&pod["metadata"]["annotations"]["k8s.v1.cni.cncf.io/network-status"])).unwrap_or_default()
}

pub async fn run(lab: &Lab) -> Result<()> {
    let multus = Multus::start()?;
    lab.api.apply_all(&[api::open_crd(VERSION, "NetworkAttachmentDefinition", true)]).await?;
    let good = bridge_definition("storage", "10.245.0.0/24");
    lab.api.apply_all(&[good.clone(), bridge_definition("broken", "none")]).await?;

    let audit = lab.audit();
    let app = json!({"name": "app", "image": images::PAUSE});
    let spec = json!({"nodeName": NODE, "terminationGracePeriodSeconds": 0, "containers": [app]});
    let path = api::path(&lab.api.create(&object("v1", "Pod", "dynamic", spec)).await?);
    release::deploy(lab, "install", IMAGE, &["controllers.rollout=false,controllers.networks=true"])?;
    release::address_of(lab, "networks").await?;
    let running = lab.api.until(&path, "the pod to run", |pod| pod["status"]["phase"] == "Running").await?;
    let ask =
        async |networks: &str| lab.api.merge(&path, json!({"metadata": {"annotations": {REQUESTS: networks}}})).await;

    ask("storage@data").await?;
    let attached = lab.api.until(&path, "the attachment", |pod| network_status(pod)[0]["interface"] == "data").await?;
    let attachment = &network_status(&attached)[0];
    let listed = multus.interfaces()?;
    let has = |name: &str, ip: &Value| {
        listed.lines().any(|line| line.starts_with(name) && line.contains(&format!(" {}/24", text(ip))))
    };
    assert!(has("data", &attachment["ips"][0]), "{listed}");
    assert!(has("eth0", &running["status"]["podIP"]), "{listed}");
    assert_eq!(attachment["name"], "default/storage");
    assert!(attachment["mac"].is_string());
    say("an interface appeared in a running pod");

    ask("storage@data, storage@more, broken").await?;
    let undone = ["ADD data", "ADD more", "ADD net1", "DEL net1", "DEL more"].map(String::from);
    eventually("a failure to undo its pass", async || {
        let calls = multus.calls();
        ensure!(calls.starts_with(&undone), "{calls:?}");
        Ok(())
    })
    .await?;

    lab.api.delete(&api::path(&good)).await?;
    ask("").await?;
    lab.api.until(&path, "the detachment", |pod| network_status(pod) == json!([])).await?;
    assert_eq!(multus.interfaces()?.lines().map(|line| &line[..2]).collect::<Vec<_>>(), ["lo", "et"]);
    say("it went again, though its definition was gone");

    it_reads_only_its_own_node_and_uses_no_lease(&audit)?;
    lab.api.delete(&path).await?;
    release::uninstall(lab).await
}

fn it_reads_only_its_own_node_and_uses_no_lease(audit: &Audit) -> Result<()> {
    let mut own = audit.requests()?;
    own.retain(|request| request.user.ends_with(":shoal-networks"));
    assert!(own.iter().all(|request| !request.is_lease()));

    let reads: Vec<_> = own.iter().filter(|request| request.resource == "pods" && request.verb != "patch").collect();
    let own_node = format!("fieldSelector=spec.nodeName%3D{NODE}%2C");
    assert!(reads.len() >= 2, "{reads:?}");
    assert!(reads.iter().all(|read| read.uri.contains(&own_node)), "{reads:?}");
    say(format_args!("all {} of its reads of pods name its own node, and it uses no Lease", reads.len()));
    Ok(())
}
