//! Taking over from the peer operator in mid-rollout. The test plays the peer, from the formats that
//! it documents. Its Jobs are run by Kubernetes' own Job controller.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::{
    api::{
        batch::v1::{Job, JobSpec},
        coordination::v1::{Lease, LeaseSpec},
        core::v1::{Container, EnvVar, Pod, PodSpec, PodTemplateSpec},
    },
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::Timestamp,
};
use serde_json::{Value, json};
use shoal_lab::{
    Lab, NAMESPACE, Options,
    api::{self, condition, uid},
    checker::{Rules, Verdict},
    eventually,
    fleet::{self, Behaviour, node_name, node_path, variable},
    replica::Replica,
};

use crate::{
    REBOOTING, SHORT_LEASE,
    cases::{Case, Script, is_cordoned, package_pods, pod_path, until_pod},
    lab,
};

const JOBS: &str = "/apis/batch/v1/namespaces/skyhook/jobs";
const LEASE_DURATION: Duration = Duration::from_secs(6);
const RENEWAL_PERIOD: Duration = Duration::from_millis(250);
/// What the peer gave its pods. An interrupt with another ID or directory would reboot again.
const RESOURCE_ID: &str = "peer-uid-7_kernel_1";
const DIRECTORY: &str = "/var/lib/skyhook/peer";

#[tokio::test]
async fn shoal_waits_for_the_peer_to_stop_and_then_finishes_its_work() -> Result<()> {
    let lab = lab(Options::nodes(0).flags(&[SHORT_LEASE])).await?;
    let _job_controller = lab.cluster.start_job_controller()?;
    let script = Script::new(&lab);
    let left =
        |kind, name, nodes, prefix| Left { case: Case { lab: &lab, kind, name, nodes }, prefix, script: &script };
    let old_pods = left("Skyhook", "old-pods", 0..5, "skyhook.nvidia.com");
    let renamed = left("NodeWright", "renamed", 5..10, "skyhook.nvidia.com");
    let jobs = left("NodeWright", "jobs", 10..14, "nodewright.nvidia.com");
    tokio::try_join!(old_pods.leave_pods(), renamed.leave_pods(), jobs.leave_jobs())?;

    let _replicas = replace_the_peer(&lab).await?;
    tokio::try_join!(old_pods.pods_go_on(), renamed.pods_go_on(), jobs.jobs_go_on())?;

    // The peer left up to four nodes of a rollout at work, whatever its budget.
    let verdict = lab.checker.verdict(&Rules { cordon_first: true, ..Rules::budget(4) }).await?.ok()?;
    old_pods.assert_pods_ran_once(&verdict);
    renamed.assert_pods_ran_once(&verdict);
    jobs.assert_jobs_ran_once(&verdict);
    assert_eq!(verdict.still_cordoned, [""; 0]);

    for node in renamed.case.nodes.clone() {
        let metadata = lab.api.get(&node_path(node)).await?["metadata"].take();
        let keys = json!([metadata["labels"], metadata["annotations"]]).to_string();
        assert!(!keys.contains(renamed.prefix), "state must live under one prefix: {keys}");
    }
    Ok(())
}

/// Starts replicas beside a live peer, stops the peer, and waits until they have its leader Lease.
async fn replace_the_peer(lab: &Lab) -> Result<Vec<Replica>> {
    let audit = lab.audit();
    let lease = api::path(&renew_as_the_peer(lab).await?);
    let standing_by = async {
        let replicas = [lab.replica("shoal-0").await?, lab.replica("shoal-1").await?];
        until_peer_active_is(&replicas, 1.0).await?;
        anyhow::Ok(Vec::from(replicas))
    };
    let replicas = tokio::select! {
        replicas = standing_by => replicas?,
        failure = keep_renewing(lab, u32::MAX) => return Err(failure.expect_err("it has no end")),
    };

    // More than a duration goes by, and it is the renewals that keep shoal out.
    let renewals = LEASE_DURATION.div_duration_f32(RENEWAL_PERIOD) as u32 + 8;
    let last_renewal = keep_renewing(lab, renewals).await?;
    let writes: Vec<_> = audit.requests()?.into_iter().filter(|one| one.is_work() || one.verb == "update").collect();
    assert!(writes.is_empty(), "{writes:?}");

    let taken = lab.api.until(&lease, "shoal to take it", |lease| lease["spec"]["holderIdentity"] == "shoal").await?;
    assert!(last_renewal.elapsed() >= LEASE_DURATION, "it was taken from a peer that may still work");
    until_peer_active_is(&replicas, 0.0).await?;
    let is_kept = |lease: &Value| lease["spec"]["renewTime"] != taken["spec"]["renewTime"];
    assert_eq!(lab.api.until(&lease, "shoal to renew it", is_kept).await?["spec"]["holderIdentity"], "shoal");
    Ok(replicas)
}

/// Returns when the last renewal was sent.
async fn keep_renewing(lab: &Lab, renewals: u32) -> Result<Instant> {
    let mut ticks = tokio::time::interval(RENEWAL_PERIOD);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut sent = Instant::now();
    for _ in 0..renewals {
        ticks.tick().await;
        sent = Instant::now();
        renew_as_the_peer(lab).await?;
    }
    Ok(sent)
}

async fn renew_as_the_peer(lab: &Lab) -> Result<Value> {
    let spec = LeaseSpec {
        holder_identity: Some("the-peer".into()),
        lease_duration_seconds: Some(LEASE_DURATION.as_secs().try_into()?),
        renew_time: Some(MicroTime(Timestamp::now())),
        ..LeaseSpec::default()
    };
    lab.api.apply(&json!(Lease { metadata: named("3c22c1ae.nvidia.com"), spec: Some(spec) })).await
}

async fn until_peer_active_is(replicas: &[Replica], value: f64) -> Result<()> {
    for replica in replicas {
        eventually(&format!("shoal_peer_active to be {value}"), async || {
            let metrics = replica.metrics().await?;
            ensure!(metrics.samples("shoal_peer_active").any(|(_, sample)| sample == value));
            Ok(())
        })
        .await?;
    }
    Ok(())
}

/// A rollout that the peer left unfinished.
struct Left<'a> {
    case: Case<'a>,
    /// Of the peer's keys, which need not be that of the rollout's kind.
    prefix: &'static str,
    script: &'a Script<'a>,
}

/// How far the peer got on a node.
#[derive(Clone, Copy)]
enum Progress {
    Untouched,
    /// It is cordoned, and at this stage.
    At(&'static str),
    Finished,
}

/// The peer of v0.15 runs a stage as a pod.
impl Left<'_> {
    /// The nodes that are finished, configuring, about to reboot, rebooted and untouched.
    fn pod_nodes(&self) -> [usize; 5] {
        std::array::from_fn(|offset| self.case.nodes.start + offset)
    }

    async fn leave_pods(&self) -> Result<()> {
        let [finished, configuring, rebooting, rebooted, untouched] = self.pod_nodes();
        self.add_node(finished, Progress::Finished).await?;
        self.add_node(untouched, Progress::Untouched).await?;
        self.script.set(configuring, "config", Behaviour::Hang);
        self.script.set(rebooting, "interrupt", Behaviour::Hang);
        for (node, stage) in [(configuring, "config"), (rebooting, "interrupt"), (rebooted, "interrupt")] {
            self.add_node(node, Progress::At(stage)).await?;
            let PodTemplateSpec { metadata, spec } = self.template(node, stage, "OnFailure");
            let metadata = ObjectMeta { name: Some(peers_name(node)), ..metadata.unwrap_or_default() };
            self.case.lab.api.create(&json!(Pod { metadata, spec, status: None })).await?;
        }
        // Nobody has recorded this result.
        until_pod(self.case.lab, rebooted, "interrupt", |pod| pod["status"]["phase"] == "Running").await?;
        self.case.create(&format!("{{interruptionBudget: {{count: 1}}, {REBOOTING}}}")).await
    }

    async fn pods_go_on(&self) -> Result<()> {
        let Self { case, script, .. } = self;
        let [_, configuring, rebooting, rebooted, untouched] = self.pod_nodes();

        // Nodes in mid-work go on, though they exceed the budget. The others queue.
        case.until_status(rebooted, "complete").await?;
        let standing = case.until_explained(untouched, "waiting for the budget").await?;
        assert_eq!(standing["cordoned"], false);
        for node in [configuring, rebooting] {
            case.until_status(node, "in_progress").await?;
            let pods = package_pods(case.lab, node).await?;
            assert_eq!(pods.iter().map(api::name).collect::<Vec<_>>(), [peers_name(node)]);
        }

        // A reboot may lose its pod.
        case.until_explained(rebooting, "running kernel interrupt").await?;
        let lost = until_pod(case.lab, rebooting, "interrupt", |_| true).await?;
        case.lab.api.delete(&pod_path(&lost)).await?;
        let again = until_pod(case.lab, rebooting, "interrupt", |pod| uid(pod) != uid(&lost)).await?;
        assert_eq!(variable(&again, "SKYHOOK_RESOURCE_ID"), RESOURCE_ID);
        assert_eq!(variable(&again, "SKYHOOK_NODE_ORDER"), rebooting.to_string());
        assert_eq!(again["spec"]["initContainers"][0]["args"][2], DIRECTORY);

        script.set(configuring, "config", Behaviour::Succeed);
        script.set(rebooting, "interrupt", Behaviour::Succeed);
        assert_eq!(case.complete().await?["status"]["completeNodes"], "5/5");
        Ok(())
    }

    fn assert_pods_ran_once(&self, verdict: &Verdict) {
        let [finished, configuring, rebooting, rebooted, untouched] = self.pod_nodes();
        assert_ran(verdict, finished, "", 0);
        assert_ran(verdict, configuring, "config interrupt post-interrupt", 1);
        assert_ran(verdict, rebooting, "interrupt interrupt post-interrupt", 1);
        assert_ran(verdict, rebooted, "interrupt post-interrupt", 1);
        assert_ran(verdict, untouched, "apply config interrupt post-interrupt", 1);

        let runs_on = |node| verdict.runs.iter().filter(move |run| run.pod.node == node_name(node));
        let adopted = [configuring, rebooting, rebooted].into_iter().flat_map(runs_on);
        let adopted_ended = adopted.filter_map(|run| run.succeeded).max();
        assert!(adopted_ended < runs_on(untouched).map(|run| run.bound).min(), "a node began over the budget");
    }
}

/// Later versions of the peer run a stage as a Job.
impl Left<'_> {
    /// The nodes whose Jobs are running, suspended, complete and failed.
    fn job_nodes(&self) -> [usize; 4] {
        std::array::from_fn(|offset| self.case.nodes.start + offset)
    }

    async fn leave_jobs(&self) -> Result<()> {
        let [running, suspended, complete, failed] = self.job_nodes();
        self.script.set(running, "apply", Behaviour::Hang);
        self.script.set(failed, "apply", Behaviour::Fail);
        for node in self.job_nodes() {
            self.add_node(node, Progress::At("apply")).await?;
            let template = self.template(node, "apply", "Never");
            let metadata = ObjectMeta { name: Some(peers_name(node)), ..template.metadata.clone().unwrap_or_default() };
            let spec =
                JobSpec { template, suspend: Some(node == suspended), backoff_limit: Some(0), ..JobSpec::default() };
            self.case.lab.api.create(&json!(Job { metadata, spec: Some(spec), status: None })).await?;
        }

        until_pod(self.case.lab, running, "apply", |_| true).await?;
        self.end_the_jobs_pod(complete).await?;
        for (node, outcome) in [(complete, "Complete"), (failed, "Failed")] {
            self.case
                .lab
                .api
                .until(&job_path(node), outcome, |job| condition(job, outcome)["status"] == "True")
                .await?;
        }
        self.case.create(REBOOTING).await
    }

    async fn jobs_go_on(&self) -> Result<()> {
        let Self { case, script, .. } = self;
        let [running, suspended, complete, failed] = self.job_nodes();

        // A suspended Job is dropped, and a finished one recorded. A failure has spent all attempts.
        case.until_status(suspended, "complete").await?;
        case.until_status(complete, "complete").await?;
        let node = case.until_status(failed, "erroring").await?;
        assert_eq!(case.entry(&node), "apply/erroring");
        assert!(is_cordoned(&node));
        for node in [suspended, complete, failed] {
            case.lab.api.until_gone(&job_path(node)).await?;
        }

        // A running Job is waited for.
        assert!(case.lab.api.get(&job_path(running)).await?["metadata"]["deletionTimestamp"].is_null());
        let pods = package_pods(case.lab, running).await?;
        assert_eq!(pods.iter().map(|pod| &pod["metadata"]["ownerReferences"][0]["kind"]).collect::<Vec<_>>(), ["Job"]);
        script.set(running, "apply", Behaviour::Succeed);
        self.end_the_jobs_pod(running).await?;
        case.lab.api.until_gone(&job_path(running)).await?;

        script.set(failed, "apply", Behaviour::Succeed);
        assert_eq!(case.retry().await?, json!([node_name(failed)]));
        assert_eq!(case.complete().await?["status"]["completeNodes"], "4/4");
        Ok(())
    }

    /// The simulated kubelet plays only init containers, and a Job waits for its whole pod.
    async fn end_the_jobs_pod(&self, node: usize) -> Result<()> {
        let pod = until_pod(self.case.lab, node, "apply", |pod| pod["status"]["phase"] == "Running").await?;
        let ended = json!({"status": {"phase": "Succeeded"}});
        self.case.lab.api.merge(&format!("{}/status", pod_path(&pod)), ended).await?;
        Ok(())
    }

    fn assert_jobs_ran_once(&self, verdict: &Verdict) {
        let [running, suspended, complete, failed] = self.job_nodes();
        for node in [running, suspended, complete] {
            assert_ran(verdict, node, "apply config interrupt post-interrupt", 1);
        }
        assert_ran(verdict, failed, "apply apply config interrupt post-interrupt", 1);
    }
}

/// The peer's formats.
impl Left<'_> {
    fn key(&self, suffix: &str) -> String {
        format!("{}/{suffix}", self.prefix)
    }

    /// The node has its state from the start, so that the checker asks for no stage from before.
    async fn add_node(&self, index: usize, progress: Progress) -> Result<()> {
        let mut node = fleet::node(index);
        let mut annotate = |what: &str, value: &str| {
            node["metadata"]["annotations"][self.key(&format!("{what}_{}", self.case.name))] = json!(value);
        };
        match progress {
            Progress::Untouched => {}
            Progress::Finished => {
                annotate("nodeState", &node_state("post-interrupt", "complete"));
                annotate("status", "complete");
            }
            Progress::At(stage) => {
                annotate("nodeState", &node_state(stage, "in_progress"));
                annotate("status", "in_progress");
                annotate("cordon", "true");
                node["spec"]["unschedulable"] = json!(true);
            }
        }
        self.case.lab.api.create(&node).await?;
        Ok(())
    }

    fn template(&self, node: usize, stage: &str, restart_policy: &str) -> PodTemplateSpec {
        let rollout = self.case.name;
        let purpose = json!({"name": "kernel", "version": "1", "skyhook": rollout, "stage": stage, "image": "example.com/kernel"});
        let metadata = ObjectMeta {
            namespace: Some(NAMESPACE.into()),
            labels: Some([(self.key("name"), rollout.into()), (self.key("package"), "kernel-1".into())].into()),
            annotations: Some([(self.key("package"), purpose.to_string())].into()),
            ..ObjectMeta::default()
        };
        let spec = PodSpec {
            node_name: Some(node_name(node)),
            restart_policy: Some(restart_policy.into()),
            init_containers: Some(vec![agent(node, stage)]),
            containers: vec![container("pause")],
            ..PodSpec::default()
        };
        PodTemplateSpec { metadata: Some(metadata), spec: Some(spec) }
    }
}

fn node_state(stage: &str, state: &str) -> String {
    let entry =
        json!({"name": "kernel", "version": "1", "image": "example.com/kernel", "stage": stage, "state": state});
    json!({"kernel|1": entry}).to_string()
}

/// The last init container of a stage's pod.
fn agent(node: usize, stage: &str) -> Container {
    let variable = |name: &str, value: String| EnvVar { name: name.into(), value: Some(value), value_from: None };
    let env =
        vec![variable("SKYHOOK_RESOURCE_ID", RESOURCE_ID.into()), variable("SKYHOOK_NODE_ORDER", node.to_string())];
    if stage == "interrupt" {
        let reboot = BASE64_STANDARD.encode(r#"{"type":"node_restart"}"#);
        let args = vec!["interrupt".into(), "/root".into(), DIRECTORY.into(), reboot];
        Container { args: Some(args), env: Some(env), ..container("interrupt") }
    } else {
        let args = vec![format!("{stage}-check"), "/root".into(), DIRECTORY.into()];
        Container { args: Some(args), env: Some(env), ..container(&format!("kernel-{stage}check")) }
    }
}

fn container(name: &str) -> Container {
    Container { name: name.into(), image: Some("example.com/agent".into()), ..Container::default() }
}

fn named(name: &str) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), namespace: Some(NAMESPACE.into()), ..ObjectMeta::default() }
}

/// Of the peer's pod or Job on a node.
fn peers_name(node: usize) -> String {
    format!("peer-{node}")
}

fn job_path(node: usize) -> String {
    format!("{JOBS}/{}", peers_name(node))
}

/// `stages` are those whose pods reached the node, the peer's included.
fn assert_ran(verdict: &Verdict, node: usize, stages: &str, reboots: usize) {
    let name = node_name(node);
    assert_eq!(verdict.stages(&name).join(" ").replace("kernel:", ""), stages, "on {name}");
    assert_eq!(verdict.reboots[&name], reboots, "reboots of {name}");
}
