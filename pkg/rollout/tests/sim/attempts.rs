//! Failures, time limits and pauses, where the two kinds differ most.

use serde_json::json;
use shoal_runtime::Fate;

use crate::bench::*;

const PLAIN: &str = "packages: {aa: {}}";

#[test]
fn a_skyhooks_pod_stays_and_retries_without_limit() {
    let mut bench = Bench::new(SKYHOOK, 1);
    let pod = bench.apply(PLAIN).pod("n0 aa:apply");
    for _ in 0..9 {
        bench.fail("n0 aa:apply");
    }
    assert_eq!(
        (bench.status(), &bench.pod("n0 aa:apply")["metadata"]["uid"]),
        ("erroring".into(), &pod["metadata"]["uid"])
    );
    assert_eq!(bench.gauge("skyhook_package_restarts_count", "aa"), Some(9));
    assert_eq!(bench.run().status(), "complete");
}

#[test]
fn a_nodewright_gets_four_attempts_and_keeps_the_last_pod() {
    let mut bench = Bench::new(NODEWRIGHT, 1);
    bench.apply(PLAIN);
    for pause in [10, 20, 40] {
        bench.fail("n0 aa:apply");
        assert_eq!(
            (bench.entries("n0"), bench.node_status("n0")),
            (vec!["aa|1 apply/erroring".into()], "in_progress".into())
        );
        assert_eq!((bench.wait(pause - 4).running().len(), bench.wait(3).running().len()), (0, 1));
    }
    bench.fail("n0 aa:apply").wait(3600);
    let kept = bench.sim.list(&pods());
    assert_eq!((bench.node_status("n0"), kept.len(), bench.running().len()), ("erroring".into(), 1, 0));
    bench.sim.delete(&pods(), &id(&kept[0]));
    assert_eq!(bench.settle().run().status(), "complete");
}

#[test]
fn spent_attempts_come_back_after_an_edit_or_the_ttl() {
    let mut bench = Bench::with(NODEWRIGHT, 1, |settings| settings.backoff_limit = 0);
    assert_eq!(bench.apply(PLAIN).fail("n0 aa:apply").wait(80_000).running().len(), 0);
    assert_eq!(bench.wait(7000).running().len(), 1);
    assert_eq!(bench.fail("n0 aa:apply").apply("packages: {aa: {env: [{name: A, value: b}]}}").running().len(), 1);
}

#[test]
fn a_stage_timeout_ends_an_attempt_and_a_whole_interrupt() {
    let mut bench = Bench::new(NODEWRIGHT, 1);
    bench.apply("packages: {aa: {stageTimeout: 1m, interrupt: {type: reboot}}}");
    assert_eq!(bench.wait(50).entries("n0"), ["aa|1 apply/in_progress"]);
    assert_eq!(bench.wait(12).entries("n0"), ["aa|1 apply/erroring"]);
    bench.wait(10).run_except("interrupt");
    for _ in 0..9 {
        bench.fail("n0 aa:interrupt");
    }
    assert_eq!(bench.node_status("n0"), "in_progress", "a reboot has no attempt limit");
    assert_eq!((bench.wait(60).node_status("n0"), bench.is_cordoned("n0")), ("erroring".into(), true));
    assert_eq!(bench.pod("n0 aa:interrupt")["spec"]["activeDeadlineSeconds"], 1);
}

#[test]
fn failing_pulls_and_failed_pods_are_noticed() {
    let pulling = json!({"state": {"waiting": {"reason": "ImagePullBackOff", "message": "not found"}}});
    for (kind, state) in [(SKYHOOK, "erroring"), (NODEWRIGHT, "in_progress")] {
        let mut bench = Bench::new(kind, 1);
        let pod = bench.apply(PLAIN).pod("n0 aa:apply");
        bench.report(&pod, "Pending", pulling.clone());
        assert_eq!(bench.wait(55).node_status("n0"), "in_progress");
        assert_eq!(bench.wait(10).entries("n0"), [format!("aa|1 apply/{state}")]);
        assert_eq!(bench.wait(60).condition("ImagePullFailed")["status"], "True");

        bench.sim.patch(&pods(), &id(&pod), &json!({"status": {"phase": "Failed", "reason": "Evicted"}}));
        assert_eq!((bench.wait(1).running().len(), bench.wait(5).running().len()), (0, 1));
        assert_eq!(bench.run().status(), "complete");
    }
}

#[test]
fn a_pause_stops_a_nodewrights_pods_and_lets_a_skyhooks_finish() {
    let mut bench = Bench::new(NODEWRIGHT, 1);
    assert_eq!(bench.apply(PLAIN).switch("disable", true).running().len(), 1);
    assert_eq!(
        (bench.switch("pause", true).running().len(), bench.entries("n0")),
        (0, vec!["aa|1 apply/in_progress".into()])
    );
    assert_eq!((bench.switch("pause", false).running().len(), bench.status()), (0, "disabled".into()));
    assert_eq!(bench.switch("disable", false).running().len(), 1);

    let mut bench = Bench::new(SKYHOOK, 1);
    bench.apply(PLAIN).switch("pause", true).run();
    assert_eq!((bench.entries("n0"), bench.status()), (vec!["aa|1 apply/complete".into()], "paused".into()));
}

#[test]
fn a_pod_that_the_api_server_refuses_is_reported_without_its_values() {
    let mut bench = Bench::new(SKYHOOK, 1);
    let refusal = Fate::Refuse(422, r#"Invalid value: "hunter2": too secret"#.into());
    bench.sim.intercept(move |write| if write.resource().kind == "Pod" { refusal.clone() } else { Fate::Land });
    bench.apply("packages: {aa: {env: [{name: A, value: hunter2}]}}").wait(5);
    assert_eq!(bench.condition("PodRejected")["status"], "True");
    assert!(bench.node("n0").to_string().contains("too secret") && !bench.node("n0").to_string().contains("hunter2"));
    bench.sim.intercept(|_| Fate::Land);
    assert!(bench.wait(31).run().condition("PodRejected").is_null());
}
