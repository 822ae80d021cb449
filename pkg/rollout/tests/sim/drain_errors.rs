//! A drain's requests that fail for another reason than a PodDisruptionBudget.

use serde_json::Value;
use shoal_runtime::Fate;

use crate::bench::*;

fn record(bench: &Bench) -> String {
    text(&bench.node("n0")["metadata"]["annotations"]["shoal.dev/rollout_r"]).into()
}

fn reported_reasons(bench: &Bench) -> Vec<String> {
    let reports = bench.sim.list(&own("ShardReport", "shardreports"));
    let reasons = |report: &Value| report["spec"]["reasons"].as_object().cloned().unwrap_or_default();
    reports.iter().flat_map(reasons).map(|(code, _)| code).collect()
}

#[test]
fn a_failed_eviction_or_deletion_is_shown_until_the_pod_has_gone() {
    for (config, code) in [("{}", 403), ("{}", 500), ("{disableEviction: true}", 400)] {
        let mut bench = Bench::new(NODEWRIGHT, 1);
        bench.workload("guarded", "n0", "{}");
        bench.sim.intercept(move |write| match write.object().name() {
            "guarded" => Fate::Refuse(code, "admission webhook denied the request".into()),
            _ => Fate::Land,
        });
        bench.apply(&format!("drainConfig: {config}")).apply(REBOOTING).wait(60);
        assert_eq!(reported_reasons(&bench), ["DrainError"], "{code}");
        assert!(record(&bench).contains("default/guarded: admission webhook denied the request"), "{}", record(&bench));
        assert_eq!(bench.events().iter().filter(|event| *event == "Warning Drain Node").count(), 1);

        bench.sim.intercept(|_| Fate::Land);
        // One look evicts the pod, and the next finds it gone.
        assert_eq!(bench.wait(11).running(), ["n0 aa:apply"]);
        assert!(!record(&bench).contains("denied"));
    }
}

#[test]
fn a_busy_api_server_or_a_pod_that_has_gone_is_no_error() {
    for code in [404, 409, 429] {
        let mut bench = Bench::new(NODEWRIGHT, 1);
        bench.workload("web", "n0", "{}");
        bench.sim.intercept(move |write| match write.object().name() {
            "web" => Fate::Refuse(code, "not now".into()),
            _ => Fate::Land,
        });
        bench.apply(REBOOTING).wait(10);
        assert_eq!(reported_reasons(&bench), ["Draining"], "{code}");
    }
}
