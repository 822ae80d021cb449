//! The commands for people who operate rollouts.

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use shoal_lab::{
    Lab, Options,
    api::{self, items, text},
    checker::Rules,
    cluster::User,
    eventually,
    fleet::{Behaviour, RACK_LABEL, WORKLOAD_LABEL, node_name, node_path},
    process::run,
    workspace,
};

use crate::{SHOAL, SHORT_LEASE, apply, lab, rollout};

/// The exit code, and all that it printed.
async fn shoal(lab: &Lab, arguments: &[&str]) -> Result<(i32, String)> {
    let output = lab.cli(arguments).await?;
    Ok((output.status.code().unwrap_or(-1), String::from_utf8([output.stdout, output.stderr].concat())?))
}

pub async fn json_of(lab: &Lab, arguments: &[&str]) -> Result<Value> {
    let (code, printed) = shoal(lab, &[arguments, &["-o", "json"]].concat()).await?;
    ensure!(code == 0, "{printed}");
    Ok(serde_json::from_str(&printed)?)
}

/// Waits until a command exits with this code and prints all of these.
async fn says(lab: &Lab, command: &str, code: i32, parts: &[&str]) -> Result<()> {
    eventually(command, async || {
        let (got, printed) = shoal(lab, &command.split(' ').collect::<Vec<_>>()).await?;
        ensure!(got == code && parts.iter().all(|part| printed.contains(part)), "it exits with {got}:\n{printed}");
        assert!(!printed.contains('\x1b'), "colour in a pipe");
        Ok(())
    })
    .await
}

/// Runs `plan -f -` as a user who can only read.
async fn plan(lab: &Lab, objects: &[&Value]) -> Result<Value> {
    let file = lab.cluster.sandbox.path("plan.yaml");
    fs::write(&file, serde_saphyr::to_string(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))?)?;
    let mut command = lab.command(&lab.cluster.kubeconfig("guest", &lab.server().url, User::Guest)?);
    command.args(["plan", "-f", "-", "-o", "json"]).stdin(fs::File::open(file)?);
    Ok(serde_json::from_str::<Value>(&tokio::task::spawn_blocking(move || run(&mut command)).await??)?[0].take())
}

async fn let_the_guest_read(lab: &Lab) -> Result<()> {
    let role = json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]});
    let binding =
        json!({"roleRef": {"kind": "ClusterRole", "name": "reader"}, "subjects": [{"kind": "User", "name": "guest"}]});
    for (kind, mut object) in [("ClusterRole", role), ("ClusterRoleBinding", binding)] {
        (object["apiVersion"], object["kind"], object["metadata"]) =
            (json!("rbac.authorization.k8s.io/v1"), json!(kind), json!({"name": "reader"}));
        lab.api.create(&object).await?;
    }
    Ok(())
}

fn policy(spec: Value) -> Value {
    json!({"apiVersion": "nodewright.nvidia.com/v1alpha1", "kind": "DeploymentPolicy", "metadata": {"name": "p"}, "spec": spec})
}

/// Applies the rollout, and compares what happens with what was predicted.
async fn comes_true(lab: &Lab, preview: &Value, rollout: &Value) -> Result<()> {
    let (rules, workloads) = (Rules { reruns: true, ..Rules::default() }, "/api/v1/namespaces/default/pods");
    let (before, pods) = (lab.checker.verdict(&rules).await?, lab.api.list(workloads).await?);
    lab.complete(&api::path(&lab.api.apply(rollout).await?)).await?;
    let (after, left) = (lab.checker.verdict(&rules).await?.ok()?, lab.api.list(workloads).await?);
    let runs = &after.runs[before.runs.len()..];

    let (mut ran, mut predicted) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    runs.iter().for_each(|run| {
        ran.entry(run.pod.node.as_str()).or_default().push(format!("{}:{}", run.pod.package, run.pod.stage))
    });
    for route in items(&preview["routes"]) {
        let stages: Vec<_> = items(&route["stages"])
            .iter()
            .filter_map(|stage| text(stage).split(' ').next())
            .map(String::from)
            .collect();
        predicted.extend(items(&route["nodes"]).iter().map(|node| (text(node), stages.clone())));
    }
    // Independent packages run side by side.
    ran.values_mut().chain(predicted.values_mut()).for_each(|stages| stages.sort());
    assert_eq!(ran, predicted);
    assert_eq!(preview["reboots"], after.reboots.values().sum::<usize>() - before.reboots.values().sum::<usize>());
    let evicted = pods.iter().map(api::name).filter(|pod| left.iter().all(|one| api::name(one) != *pod));
    assert_eq!(preview["evictions"], evicted.map(|pod| format!("default/{pod}")).collect::<Value>());

    // Each batch is at work all at once, and only once the last of its compartment has finished.
    let mut ends = BTreeMap::new();
    for batch in items(&preview["batches"]) {
        let own = || runs.iter().filter(|run| items(&batch["nodes"]).contains(&json!(run.pod.node)));
        let end = own().filter_map(|run| run.succeeded).max();
        assert!(ends.insert(text(&batch["compartment"]), end).flatten() < own().map(|run| run.bound).min(), "{batch}");
    }
    assert_eq!(items(&preview["batches"]).iter().map(|batch| items(&batch["nodes"]).len()).sum::<usize>(), ran.len());
    Ok(())
}

#[tokio::test]
async fn plan_predicts_the_rollout_that_follows() -> Result<()> {
    let lab = lab(Options::nodes(12).flags(&[SHORT_LEASE])).await?;
    lab.fleet.add_workloads(0..5).await?;
    let_the_guest_read(&lab).await?;
    let _replicas = lab.replicas(2).await?;
    let rack = json!({"name": "rack", "selector": {"matchLabels": {RACK_LABEL: "rack-0"}}, "budget": {"count": 1}});
    let policy =
        policy(json!({"default": {"budget": {"count": 4}, "strategy": {"exponential": {}}}, "compartments": [rack]}));
    let mut object = api::documents(&fs::read_to_string(workspace().join("examples/kernel-tuning.yaml"))?)?.remove(0);
    object["spec"].as_object_mut().unwrap().remove("interruptionBudget");
    object["spec"]["deploymentPolicy"] = json!("p");

    let preview = plan(&lab, &[&policy, &object]).await?;
    let sizes = |name: &str| -> Vec<_> {
        let own = items(&preview["batches"]).iter().filter(|batch| batch["compartment"] == name);
        own.map(|batch| items(&batch["nodes"]).len()).collect()
    };
    assert_eq!((sizes("rack"), sizes("__default__")), (vec![1, 1, 1], vec![1, 2, 4, 2]));
    assert_eq!(
        (&preview["new"], &preview["reboots"], items(&preview["evictions"]).len()),
        (&json!(true), &json!(12), 5)
    );
    lab.api.apply(&policy).await?;
    comes_true(&lab, &preview, &object).await?;

    let mut stored = lab.api.get(&api::path(&object)).await?;
    assert_eq!(plan(&lab, &[&stored]).await?["routes"], json!([]));
    for edited in [&mut stored, &mut object] {
        edited["spec"]["packages"]["sysctls"]["configMap"]["sysctl.conf"] = json!("vm.swappiness = 2");
        edited["spec"]["packages"]["driver"]["version"] = json!("571.0.0");
    }
    let preview = plan(&lab, &[&stored]).await?;
    assert_eq!(
        (&preview["new"], &preview["reboots"], items(&preview["routes"][0]["stages"]).len()),
        (&json!(false), &json!(0), 3)
    );
    comes_true(&lab, &preview, &object).await
}

#[tokio::test]
async fn plan_foresees_blockers_and_explain_and_status_name_them() -> Result<()> {
    let lab = lab(Options::nodes(0).flags(&[SHORT_LEASE])).await?;
    for index in 0..4 {
        lab.fleet.add_nodes(index..index + 1).await?;
    }
    lab.fleet.add_workloads(0..2).await?;
    let_the_guest_read(&lab).await?;
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {WORKLOAD_LABEL: "app-0"}}});
    let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "keep", "namespace": "default"}, "spec": spec});
    lab.api
        .until(&api::path(&lab.api.create(&budget).await?), "the budget", |one| one["status"]["currentHealthy"] == 1)
        .await?;
    lab.api.merge(&node_path(3), json!({"spec": {"taints": [{"key": "repair", "effect": "NoSchedule"}]}})).await?;
    says(&lab, "shards", 1, &["no replica has ever run in namespace skyhook"]).await?;
    says(&lab, "explain node-00000", 0, &["is schedulable", "No rollout selects it"]).await?;

    let mut object = rollout(
        "Skyhook",
        "first",
        &format!("{{podNonInterruptLabels: {{matchLabels: {{{WORKLOAD_LABEL}: app-1}}}}, {}}}", crate::REBOOTING),
    );
    let warnings = plan(&lab, &[&object]).await?["warnings"].to_string();
    assert!(warnings.contains("nodeSelectors is empty") && warnings.contains("no interruptionBudget"), "{warnings}");
    object["spec"]["interruptionBudget"] = json!({"count": 2});
    let preview = plan(&lab, &[&object]).await?;
    assert_eq!((items(&preview["blocked"]).len(), &preview["complete"]), (4, &json!(0)), "{preview:#}");

    lab.api.apply(&object).await?;
    says(&lab, "status", 0, &["pending", "No shard has reported"]).await?;
    let _replicas = lab.replicas(2).await?;
    apply(&lab, "second", crate::PLAIN).await?;
    eventually("status to show what plan foresaw", async || {
        let status = json_of(&lab, &["status", "skyhook/first"]).await?;
        ensure!(status[0]["unfinished"] == preview["blocked"], "{status:#}");
        Ok(())
    })
    .await?;
    says(
        &lab,
        "status",
        0,
        &["Skyhook first", "0/4", "2 at work", "NodeWright second", "waiting for earlier rollout first"],
    )
    .await?;
    says(
        &lab,
        "explain node-00000",
        0,
        &["cordoned by first", "pod default/app-0", "disruption budget keep", "Since", "Trace"],
    )
    .await?;
    says(&lab, "explain node-00001", 0, &["podNonInterruptLabels: default/app-1", "waiting for earlier rollout first"])
        .await?;
    says(&lab, "explain node/node-00002", 0, &["waiting for the budget", "Held by  node-00000, node-00001", "Since"])
        .await?;
    says(&lab, "explain node-00003 -o yaml", 0, &["taint repair is not tolerated"]).await?;
    says(&lab, "explain nowhere", 1, &["there is no node named nowhere"]).await?;
    says(&lab, "status nodewright/first", 1, &["there is no NodeWright named first"]).await?;
    says(&lab, "wait first --timeout 1s", 4, &["drain blocked", "not complete after 1s"]).await?;
    says(&lab, "retry first", 1, &["nothing will run", "1 node(s): drain blocked"]).await?;
    says(&lab, "-n skyhook shards", 0, &["16 shards, 2 members", "EPOCH", "shoal-1"]).await?;
    let rings = json_of(&lab, &["shards"]).await?;
    assert!(
        items(&rings[0]["shards"])
            .iter()
            .all(|one| one["owner"].is_string() && one["epoch"] != 0 && one["since"].is_string())
    );
    Ok(())
}

#[tokio::test]
async fn a_halt_is_reported_explained_and_cleared() -> Result<()> {
    let lab = lab(Options::nodes(0).flags(&[SHORT_LEASE, "--backoff-limit=0"])).await?;
    for index in 0..4 {
        lab.fleet.add_nodes(index..index + 1).await?;
    }
    let _replicas = lab.replicas(1).await?;
    lab.api
        .apply(&policy(json!({"default": {"budget": {"count": 2}, "strategy": {"fixed": {"failureThreshold": 1}}}})))
        .await?;
    let mut watch = lab.command(&lab.kubeconfig()?).args(["status", "--watch"]).stdout(Stdio::piped()).spawn()?;
    for kind in ["NodeWright", "Skyhook"] {
        let (name, node) = (kind.to_lowercase(), node_name(0));
        lab.fleet.script(|_| Behaviour::Fail);
        lab.api.apply(&rollout(kind, &name, &format!("{{deploymentPolicy: p, {}}}", crate::PLAIN))).await?;
        says(&lab, &format!("wait {name} --timeout 2m"), 3, &["halted", &format!("run `shoal retry {name}`")]).await?;
        eventually("a Warning Event", async || {
            let selector = format!("reason=Stopped,type=Warning,involvedObject.name={name}");
            ensure!(!lab.api.list(&format!("/api/v1/events?fieldSelector={selector}")).await?.is_empty());
            Ok(())
        })
        .await?;
        says(&lab, &format!("retry {name} --node node-00003"), 1, &["nothing will run: node-00003 has no stage"])
            .await?;
        says(&lab, &format!("retry {name} --node {node}"), 0, &["Starting over on 1 node", "stays halted"]).await?;

        says(&lab, &format!("explain {node}"), 0, &[&format!("{kind} {name}: erroring")]).await?;
        says(&lab, &format!("pause {name}"), 0, &["is paused"]).await?;
        says(&lab, &format!("status {name}"), 0, &["4  paused"]).await?;
        lab.api.delete("/api/v1/namespaces/skyhook/pods").await?;
        eventually("the pods to go", async || {
            ensure!(lab.api.list("/api/v1/namespaces/skyhook/pods").await?.is_empty());
            Ok(())
        })
        .await?;
        says(
            &lab,
            &format!("explain {node}"),
            0,
            &["container tuning-apply, exit code 7", "> the step failed, as scripted"],
        )
        .await?;
        says(&lab, &format!("retry {name}"), 1, &["nothing will run", "is paused"]).await?;

        lab.fleet.script(|_| Behaviour::Succeed);
        says(&lab, &format!("resume {name}"), 0, &["is resumed. It is halted"]).await?;
        assert_eq!(json_of(&lab, &["retry", &name]).await?["cleared"], json!(["__default__"]));
        assert_eq!(shoal(&lab, &["wait", &name, "--timeout=2m"]).await?.0, 0);
        says(&lab, &format!("retry {name}"), 1, &["nothing will run", "is complete"]).await?;
    }
    let lines = BufReader::new(watch.stdout.take().unwrap()).lines().map_while(Result::ok);
    let ended = tokio::task::spawn_blocking(|| {
        lines.take(10_000).any(|line| line.starts_with("Skyhook") && line.ends_with("complete"))
    });
    let ended = tokio::time::timeout(std::time::Duration::from_secs(120), ended).await;
    watch.kill().and_then(|()| watch.wait())?;
    assert!(ended??);
    lab.checker.verdict(&Rules::budget(2)).await?.ok().map(drop)
}

#[test]
fn it_is_a_kubectl_plugin_with_completions() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let plugin = scratch.path().join("kubectl-shoal");
    std::os::unix::fs::symlink(SHOAL, &plugin)?;
    assert!(run(Command::new(plugin).args(["status", "--help"]))?.contains("Usage: kubectl shoal status"));
    let complete = r#"source <("$0" completion bash); COMP_WORDS=(shoal ex); COMP_CWORD=1; _shoal shoal ex shoal; echo "${COMPREPLY[@]}""#;
    assert_eq!(run(Command::new("bash").args(["-c", complete, SHOAL]))?, "explain\n");
    Ok(())
}
